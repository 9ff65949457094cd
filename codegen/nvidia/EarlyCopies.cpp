// A slot is full only when its activations have come, and those wait for the launch before. But the weights of every
// slot can be fetched at once, while that launch is ending and memory would be idle. So the producer first runs one
// iteration for each slot with only those copies, and later leaves them out of the same iterations.
//
// Their bytes are announced later, with the slot's others. Until then its barrier lacks an arrival, and so stays open.
#include "codegen/nvidia/Roles.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexRange.h"

namespace tilec::ptx {

void Producer::planEarlyCopies() {
  SmallVector<AcquireOp> acquires;
  role.walk([&](AcquireOp op) { acquires.push_back(op); });
  auto loop = acquires.empty() ? nullptr : dyn_cast<scf::ForOp>(acquires[0]->getParentOp());
  if (!loop || role.getEngine() != Engine::Load || threaded || launch().getCluster() > 1 || loop.getNumResults() > 0 ||
      !llvm::hasSingleElement(loop.getOps<AcquireOp>()) || !earlierLaunch.mustPrecede(loop) ||
      !(rangeOf(loop.getLowerBound()) | rangeOf(loop.getUpperBound())).isWithin(Wide(1) << 60) ||
      !rangeOf(loop.getStep()).isWithin(INT32_MAX))
    return;
  // Weights that are read again would only hold up the first slot of a launch that has plenty to multiply.
  auto isStreamedEarly = [&](Operation &op) { return op.hasAttr(kStreamedAttr) && !earlierLaunch.mustPrecede(&op); };
  auto isInTheWay = [&](Operation &op) {
    return op.getNumRegions() || (!isa<CopyOp>(op) && earlierLaunch.mustPrecede(&op));
  };
  if (llvm::any_of(*loop.getBody(), isStreamedEarly) && llvm::none_of(*loop.getBody(), isInTheWay))
    early = {.loop = loop, .isRingUnused = gpu.variable(gpu.i32(1)), .slotsAhead = gpu.variable(gpu.i32(0))};
}

void Producer::copyEarly() {
  scf::ForOp loop = early.loop;
  auto ring = (*loop.getOps<AcquireOp>().begin()).getRing().getDefiningOp<RingOp>();
  Cursor cursor(gpu, ring);
  std::swap(cursor, fillCursors.find(ring)->second);
  early.isRunning = true;
  emitIf(b, gpu.valueOf(early.isRingUnused).differs(0), [&] {
    emitLoop(b, gpu.i32(0), static_cast<int64_t>(ring.getDepth()), 1, {}, [&](Number slot, ValueRange) {
      Number index = scalar(loop.getLowerBound()) + slot.resize(64) * scalar(loop.getStep());
      emitIf(b, index < scalar(loop.getUpperBound()), [&] {
        scalars.map(loop.getInductionVar(), index.get());
        emitBlock(*loop.getBody());
        gpu.assign(early.slotsAhead, slot + 1);
      });
      return Fragment();
    });
  });
  early.isRunning = false;
  std::swap(cursor, fillCursors.find(ring)->second);
}

bool Producer::emitBesideEarlyCopies(Operation *op) {
  if (!early.loop)
    return false;
  if (op == early.loop)
    copyEarly();
  auto take = dyn_cast<AcquireOp>(op);
  auto fill = dyn_cast<CopyOp>(op);
  if (early.isRunning) {
    if (take)
      fillCursors.at(take.getRing()).placeBuffers(op, scalars);
    return take || (fill && earlierLaunch.mustPrecede(op));
  }
  if (take)
    gpu.assign(early.isRingUnused, gpu.i32(0));
  if (op->getParentOp() != early.loop)
    return false;
  if (isa<CommitOp>(op))
    gpu.assign(early.slotsAhead, (gpu.valueOf(early.slotsAhead) - 1).atLeast(0));
  if (!fill || earlierLaunch.mustPrecede(op))
    return false;
  emitIf(b, gpu.valueOf(early.slotsAhead).equals(0), [&] { copy(fill); });
  return true;
}

} // namespace tilec::ptx
