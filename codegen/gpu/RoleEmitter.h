#pragma once

#include "codegen/gpu/NarrowIndices.h"
#include "codegen/gpu/TensorAccess.h"

#include "mlir/IR/IRMapping.h"

namespace tilec {

/// Writes the code that each thread of a role runs, op by op. A target adds the ops on buffers and rings.
class RoleEmitter {
public:
  RoleEmitter(Machine &machine, RoleOp role, IRMapping scalars);
  virtual ~RoleEmitter() = default;

  void run() { emitBlock(*role.getBody()); }

protected:
  /// Returns whether it wrote the op. It is asked of every op but those on indices.
  virtual bool emitTargetOp(Operation *op) = 0;
  virtual void startOp(Operation *) {}
  /// Called at the top of each loop's body.
  virtual void startIteration(scf::ForOp) {}

  void emitBlock(Block &block);
  void emitControl(Operation *op);
  const Fragment &fragmentOf(Value tile) const { return fragments.find(tile)->second; }
  /// With an element for each register of a layout that the tile broadcasts to.
  Fragment broadcastOf(Value tile, const Layout &layout) const;
  void define(Value tile, Fragment fragment) { fragments[tile] = std::move(fragment); }
  Number scalar(Value value) const { return {b, scalars.lookup(value)}; }
  ThreadAccess threadAccess(const Access &access, const Layout &layout, bool isStore, ArrayRef<Number> shift = {});
  /// In every launch of the kernel, since one may start before the last has ended, and such loads can move up to there.
  bool isReadOnly(Value tensor) const { return !written.contains(rootOf(tensor)); }

  Machine &machine;
  ImplicitLocOpBuilder &b;
  RoleOp role;
  IRMapping scalars;
  /// Set by a target that wants it.
  std::optional<NarrowIndices> narrowIndices;

private:
  void emitStore(StoreOp op);
  Fragment compute(Operation *op);
  Fragment computePointwise(Operation *op, const Layout &layout);
  Fragment computeMultiplyAdd(BinaryOp sum, BinaryOp product, const Layout &layout);
  Fragment computeTriangle(TriangleOp op, const Layout &layout);
  Fragment computeMask(MaskOp op, const Layout &layout);

  DenseMap<Value, Fragment> fragments;
  llvm::SmallSetVector<Value, 4> written;
};

/// Writes an op on indices, or a declaration that gives one. Returns false for any other op.
bool emitScalarOp(Machine &machine, Operation *op, IRMapping &scalars, bool readOnly);

} // namespace tilec
