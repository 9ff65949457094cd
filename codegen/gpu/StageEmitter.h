#pragma once

#include "codegen/gpu/LayoutChoice.h"
#include "codegen/gpu/TensorAccess.h"

#include "mlir/IR/IRMapping.h"

#include <map>

namespace tilec {

/// Writes the code that each thread of a stage runs. A target adds the ops of the buffer level.
///
/// Statements, multiplies and control flow are written in order. Any other tile is written when it is first wanted in
/// some layout, but at the place of its op, which a marker keeps; so it stays outside the loops that it was outside.
class StageEmitter {
public:
  StageEmitter(Machine &machine, StageOp stage, IRMapping scalars);
  virtual ~StageEmitter() = default;

  void run();

protected:
  /// Returns whether it wrote the op. It is asked of every op that is not a tile computed on demand.
  virtual bool emitTargetOp(Operation *op) = 0;
  /// Writes a loop or a branch, and defines its results.
  virtual void emitControl(Operation *op);
  /// Writes a loop's body by calling `trip`, and gives what is carried on.
  virtual Fragment emitTrip(scf::ForOp loop, ValueRange carried, function_ref<Fragment()> trip) { return trip(); }
  /// A tile that is made on demand. A target adds `tile.fetch`, if its description asks for that.
  virtual Fragment compute(Operation *op, const Layout &layout);

  Fragment get(Value tile, const Layout &layout);
  /// With an element for each register of a tile that this one broadcasts to.
  Fragment getBroadcast(Value tile, const Layout &layout);
  void define(Value tile, const Layout &layout, Fragment fragment);
  Number scalar(Value value) const { return {b, scalars.lookup(value)}; }
  ThreadAccess threadAccess(const Access &access, const Layout &layout, bool isStore, ArrayRef<Number> shift = {});
  void emitStore(StoreOp op);
  /// The layout in which a store takes its tile.
  Layout layoutOf(StoreOp op);
  /// In every launch of the kernel, since one may start before the last has ended, and such loads can move up to there.
  bool isReadOnly(Value tensor) const { return !written.contains(rootOf(tensor)); }

  Machine &machine;
  ImplicitLocOpBuilder &b;
  StageOp stage;
  IRMapping scalars;
  LayoutChoice layouts;

private:
  struct TileState {
    Operation *marker = nullptr;
    /// Set if the tile has been computed once and for all, so that any other layout is a conversion.
    std::optional<Layout> fixed;
    std::map<Layout, Fragment> fragments;
  };

  void emitBlock(Block &block);
  void mark(Value tile);
  Fragment computePointwise(Operation *op, const Layout &layout);
  Fragment computeMask(MaskOp op, const Layout &layout);

  std::map<void *, TileState> tiles;
  SmallVector<Operation *> markers;
  llvm::SmallSetVector<Value, 4> written;
};

/// Writes an op on indices, or a declaration that gives one. Returns false for any other op.
bool emitScalarOp(Machine &machine, Operation *op, IRMapping &scalars, bool readOnly);

} // namespace tilec
