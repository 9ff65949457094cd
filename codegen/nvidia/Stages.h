// The stages of a kernel, each of which some warps run. Channels.h says how they signal each other.
#pragma once

#include "codegen/gpu/StageEmitter.h"
#include "codegen/nvidia/Copies.h"
#include "codegen/nvidia/LookAhead.h"
#include "codegen/nvidia/SharedMatrix.h"
#include "codegen/nvidia/Tcgen05.h"

namespace tilec::ptx {

/// Whether a store goes through shared memory and the copy engine, given that its tile is where a multiply left it.
bool canStoreInBulk(StoreOp op);

/// A stage that works on tiles.
class PtxStage : public StageEmitter {
protected:
  PtxStage(PtxMachine &machine, StageOp stage, IRMapping scalars)
      : StageEmitter(machine, stage, std::move(scalars)), gpu(machine), cursors(makeCursors(machine, launch())) {}

  Fragment emitTrip(scf::ForOp loop, ValueRange carried, function_ref<Fragment()> trip) override {
    // LLVM would carry a 64-bit counter for each multiple of the index, which Blackwell's stages have no room for.
    if (Value index = loop.getInductionVar(); gpu.entry.tensorMemory)
      scalars.map(index, gpu.evaluate("mov.b64 $0, $1;", scalars.lookup(index), index.getType())[0]);
    return trip();
  }
  LaunchOp launch() { return cast<LaunchOp>(stage->getParentOp()); }

  PtxMachine &gpu;
  Cursors cursors;
};

class LoadStage final : public PtxStage {
public:
  LoadStage(PtxMachine &machine, StageOp stage, IRMapping scalars, bool looksAhead);

private:
  bool emitTargetOp(Operation *op) override;
  Fragment compute(Operation *op, const Layout &layout) override;
  void acquire(AcquireOp op);
  void commit(CommitOp op);
  /// Null for the default.
  Value cachePolicyOf(WriteOp op);
  void copyInBulk(WriteOp op);
  void copyAsync(WriteOp op);
  void copyPlainly(WriteOp op);
  void gatherInBulk(WriteOp op);
  void copyPadded(WriteOp op);
  void copyScales(WriteOp op);
  void rearrangeScales(WriteOp op);
  /// Makes a copy in one of two ways, as the piece at hand allows.
  void inBulkIf(WriteOp op, Number condition, function_ref<void()> inBulk, function_ref<void()> otherwise);
  Number fullBarrierOf(WriteOp op) const;
  /// Runs `body` in one thread.
  void once(function_ref<void()> body);

  bool threaded;
  /// The kinds of copy into the slot that is being filled.
  SmallVector<CopyKind> kinds;
  DenseMap<Operation *, EarlyLoads> earlyLoads;
};

/// One thread runs it.
class MatrixStage final : public StageEmitter {
public:
  MatrixStage(PtxMachine &machine, StageOp stage, IRMapping scalars)
      : StageEmitter(machine, stage, std::move(scalars)),
        engine(machine, cast<LaunchOp>(stage->getParentOp()), this->scalars, /*hasOwnThread=*/true) {}

  void finish() { engine.finish(); }

private:
  bool emitTargetOp(Operation *op) override { return engine.emit(op); }

  MatrixEngine engine;
};

class ComputeStage final : public PtxStage {
public:
  ComputeStage(PtxMachine &machine, StageOp stage, IRMapping scalars);

  /// Waits for what would outlive the block.
  void finish();

private:
  bool emitTargetOp(Operation *op) override;
  void emitControl(Operation *op) override;
  Fragment emitTrip(scf::ForOp loop, ValueRange carried, function_ref<Fragment()> trip) override;
  void addPartsOfTeams(Value sum);
  Fragment compute(Operation *op, const Layout &layout) override;
  void release(Value channel, Number condition);
  void wait(WaitOp op);
  void write(WriteOp op);
  void collect(CollectOp op);
  void multiply(MultiplyOp op);
  Fragment multiplyByWgmma(MultiplyOp op, const Fragment &sum);
  Fragment multiplyOnTensorCores(MultiplyOp op, Fragment sum);
  Fragment multiplyAndPromote(MultiplyOp op, Fragment sum);
  /// Part of a multiply: ranges of its columns and of its depth.
  struct Piece {
    int64_t firstColumn, columns, firstDepth, depth;
  };
  /// Starts a piece, and then runs `ending`. With no `sum` it starts from zero.
  Fragment issue(MultiplyOp op, const Piece &piece, const Fragment &sum, StringRef ending);
  Fragment multiplyPlainly(MultiplyOp op, const Layout &layout, Fragment sum);
  bool storeInBulk(StoreOp op);
  void stageSlab(const SharedMatrix &slab, Number address, Type element, ArrayRef<Value> elements);

  Cursors releaseCursors;
  /// Set where the launch has multiplies for it, but no stage.
  std::optional<MatrixEngine> engine;
  /// Whether buffers may have been filled by asynchronous copies of ordinary threads.
  bool needsProxyFence = false;
};

/// The opcode of a multiply, without its shape.
std::string instructionOf(MultiplyOp op);

/// The multiplies of a loop that does nothing else, so that each trip can start before the last has finished; or none.
SmallVector<MultiplyOp> overlappedMultipliesOf(Operation *loop);

} // namespace tilec::ptx
