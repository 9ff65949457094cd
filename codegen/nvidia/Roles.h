// The roles of a launch, each of which some warps run. Rings.h says how they signal each other.
#pragma once

#include "codegen/gpu/RoleEmitter.h"
#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Copies.h"
#include "codegen/nvidia/EarlierLaunch.h"
#include "codegen/nvidia/SharedMatrix.h"
#include "codegen/nvidia/Tcgen05.h"
#include "dialect/Target.h"

namespace tilec::ptx {

/// A role that works on tiles.
class PtxRole : public RoleEmitter {
protected:
  PtxRole(PtxMachine &machine, RoleOp role, IRMapping scalars)
      : RoleEmitter(machine, role, std::move(scalars)), gpu(machine), earlierLaunch(machine, role) {
    narrowIndices.emplace();
  }

  void startOp(Operation *op) override {
    earlierLaunch.awaitBefore(op);
    gpu.pinsLoads = op->hasAttr(kPinnedAttr);
  }
  void startIteration(scf::ForOp loop) override {
    // The assembler would write out a short loop along K, whose addresses then push what an outer loop carries out of
    // the registers.
    if (auto outer = loop->getParentOfType<scf::ForOp>();
        gpu.chip.multipliesByWarps() && outer && outer.getNumResults() > 0 && !loop.getOps<MultiplyOp>().empty())
      b.getInsertionBlock()->getParentOp()->setAttr(
          "loop_annotation", LLVM::LoopAnnotationAttr::get(
                                 b.getContext(), {}, {}, {},
                                 LLVM::LoopUnrollAttr::get(b.getContext(), b.getBoolAttr(true), {}, {}, {}, {}, {}, {}),
                                 {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}));
    // LLVM would carry a 64-bit counter for each multiple of the index, which Blackwell's roles have no room for.
    if (Value index = loop.getInductionVar(); gpu.entry.tensorMemory)
      scalars.map(index, gpu.evaluate("mov.b64 $0, $1;", scalars.lookup(index), index.getType())[0]);
  }
  LaunchOp launch() { return cast<LaunchOp>(role->getParentOp()); }

  PtxMachine &gpu;
  EarlierLaunch earlierLaunch;
};

/// A role that fills rings from tensors.
class Producer : public PtxRole {
public:
  Producer(PtxMachine &machine, RoleOp role, IRMapping scalars)
      : PtxRole(machine, role, std::move(scalars)), fillCursors(makeCursors(machine, launch())),
        threaded(loadsWithThreads(launch())) {
    planEarlyCopies();
  }

protected:
  bool emitTargetOp(Operation *op) override;
  void startOp(Operation *op) override {
    if (early.destination == Early::No)
      PtxRole::startOp(op);
  }

  Cursors fillCursors;
  /// While this is set, `cp.async` has it as its predicate, and is left for the next multiply to start, at a place
  /// where no warp is waiting for its operands.
  Value copiesIf;
  struct Instruction {
    std::string text;
    SmallVector<Value> operands;
  };
  std::vector<Instruction> delayed;

private:
  void acquire(AcquireOp op);
  void commit(CommitOp op);
  void copy(CopyOp op);
  /// Null for the default.
  Value cachePolicyOf(CopyOp op);
  void copyByTma(CopyOp op);
  void prefetchByTma(CopyOp op);
  void copyByTmaIfWhole(CopyOp op);
  void copyAsync(CopyOp op);
  void copyPieces(CopyOp op, bool isWhole);
  /// Whether nothing cuts a copy along these axes of its tensor.
  Number isWholeAlong(CopyOp op, ArrayRef<int64_t> axes);
  void copyPlainly(CopyOp op);
  void gatherByTma(CopyOp op);
  void copyPadded(CopyOp op);
  void copyScales(CopyOp op);
  void rearrangeScales(CopyOp op);
  /// Makes a copy in one of two ways, as the piece at hand allows.
  void byTmaIf(CopyOp op, Number condition, function_ref<void()> byTma, function_ref<void()> otherwise);
  Number fullBarrierOf(CopyOp op) const;
  /// Runs `body` in one thread.
  void once(function_ref<void()> body);

  // EarlyCopies.cpp
  void planEarlyCopies();
  void copyEarly();
  /// Returns whether nothing more is to be written for the op.
  bool emitBesideEarlyCopies(Operation *op);

  bool threaded;
  enum class Early : uint8_t { No, ToSlots, ToCache };
  struct {
    /// The loop whose first copies are made early; or null.
    scf::ForOp loop;
    /// Variables. The second counts the coming iterations whose copies have been made.
    Value isRingUnused, slotsAhead;
    /// Of the copies that are being written.
    Early destination = Early::No;
  } early;
};

/// One thread runs it.
class MatrixRole final : public RoleEmitter {
public:
  MatrixRole(PtxMachine &machine, RoleOp role, IRMapping scalars)
      : RoleEmitter(machine, role, std::move(scalars)),
        engine(machine, cast<LaunchOp>(role->getParentOp()), this->scalars, /*hasOwnThread=*/true),
        earlierLaunch(machine, role) {}

  void finish() { engine.finish(); }

private:
  void startOp(Operation *op) override { earlierLaunch.awaitBefore(op); }
  bool emitTargetOp(Operation *op) override { return engine.emit(op); }

  MatrixEngine engine;
  EarlierLaunch earlierLaunch;
};

/// It is its own producer where the launch has no other.
class Consumer final : public Producer {
public:
  Consumer(PtxMachine &machine, RoleOp role, IRMapping scalars);

  /// Waits for what would outlive the block.
  void finish();

private:
  bool emitTargetOp(Operation *op) override;
  /// That of the whole buffer, if it is a subview.
  Number addressOf(Value buffer) const { return scalar(BufferPart(buffer).whole); }

  // Consumer.cpp
  void wait(WaitOp op);
  void release(ReleaseOp op);
  void write(WriteOp op);
  void fetch(FetchOp op);
  // OwnRings.cpp
  bool emitOnOwnRing(Operation *op);
  void startDelayed();
  // Groups.cpp
  void takeTurn(bool isAmidArithmetic);
  void passTurn();
  void deal(DealOp op);
  void sumGroups(SumGroupsOp op);
  void warpMax(WarpMaxOp op);
  void arrive(ArriveOp op);
  // Multiply.cpp, MmaSync.cpp, Wgmma.cpp
  void multiplyPlainly(MultiplyOp op);
  void multiplyByWarps(MultiplyOp op);
  /// Returns false for a loop that would not gain.
  bool emitSkewed(scf::ForOp loop);
  void startMultiply(StartMultiplyOp op);
  /// Has tiles pass through PTX, so that LLVM computes them before it and uses them only after it.
  void passThrough(const Twine &text, ValueRange tiles, ValueRange results);
  // Histogram.cpp
  /// For how many places a scatter is better summed on chip; 0 if it never is.
  int64_t binsFor(StoreOp op) const;
  void addThroughBins(StoreOp op, int64_t bins);
  // TmaStore.cpp
  void storeByTma(StoreOp op);
  void stageSlab(const SharedMatrix &slab, Number address, Type element, ArrayRef<Value> elements, bool isTransposed);

  Cursors waitCursors, releaseCursors;
  /// Set where the launch has multiplies for it, but no role.
  std::optional<MatrixEngine> engine;
  /// Whether buffers may have been filled by asynchronous copies of ordinary threads.
  bool needsProxyFence;
  bool takesTurns;
  /// A variable: how many iterations of the next deal go to other groups before one falls to this.
  Value dealtAhead;
  /// For the multiply of a skewed loop, the variables that hold the operands of its last step.
  DenseMap<Operation *, SmallVector<Value>> lastSteps;
};

/// The opcode of a multiply whose sum is in registers, without its shape.
std::string instructionOf(MultiplyOp op, const Target &target);
/// The whole opcode of an `mma.sync`.
std::string mmaSyncOf(MultiplyOp op, const Chip &chip);

} // namespace tilec::ptx
