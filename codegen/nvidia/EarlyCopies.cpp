// A slot is full only when its activations have come, and those wait for the launch before. But weights can be fetched
// while that launch is running and memory would be idle. So the producer first runs one iteration for each slot with
// only those copies, and later leaves them out of the same iterations. If there is still time, it fetches the weights
// of the next iterations into L2.
//
// The launches that it waits for are mostly small, and bound by latency. Their few loads would queue behind a burst of
// copies from every SM, so the copies are paced. They stop as soon as the launch before has ended.
//
// Their bytes are announced later, with the slot's others. Until then its barrier lacks an arrival, and so stays open.
#include "codegen/nvidia/Roles.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexRange.h"

namespace tilec::ptx {
namespace {

/// Measured on an H200. The blocks together fill their slots at a little over the rate of memory, since they seldom all
/// start at once.
constexpr int64_t kBytesOfCycle = 3600;
/// For each block. More than this starts to push out of L2 what has not been used yet.
constexpr int64_t kBytesOfCycleToCache = 20, kMostBytesToCache = 64 * 1024;

} // namespace

void Producer::planEarlyCopies() {
  SmallVector<AcquireOp> acquires;
  role.walk([&](AcquireOp op) { acquires.push_back(op); });
  auto loop = acquires.empty() ? nullptr : dyn_cast<scf::ForOp>(acquires[0]->getParentOp());
  if (!loop || !mayCopyEarly(gpu.entry) || role.getEngine() != Engine::Load || loop.getNumResults() > 0 ||
      !llvm::hasSingleElement(loop.getOps<AcquireOp>()) || !earlierLaunch.mustPrecede(loop) ||
      !(rangeOf(loop.getLowerBound()) | rangeOf(loop.getUpperBound())).isWithin(Wide(1) << 60) ||
      !rangeOf(loop.getStep()).isWithin(INT32_MAX))
    return;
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
  int64_t bytes = 0, slots = static_cast<int64_t>(ring.getDepth());
  bool hasNibbles = false;
  for (CopyOp copy : loop.getOps<CopyOp>())
    if (BufferType type = copy.getBuffer().getType(); !earlierLaunch.mustPrecede(copy)) {
      bytes += type.getBytes();
      hasNibbles |= storageBits(type.getElementType()) == 4;
    }

  Cursor cursor(gpu, ring);
  std::swap(cursor, fillCursors.find(ring)->second);
  emitIf(b, gpu.valueOf(early.isRingUnused).differs(0), [&] {
    Value hasEnded = gpu.variable(gpu.i32(0)), due = gpu.variable(clockOf(gpu));
    auto runIterations = [&](Early destination, int64_t first, int64_t end, Number cyclesOfEach) {
      early.destination = destination;
      emitLoop(b, gpu.i32(first), end, 1, {}, [&](Number iteration, ValueRange) {
        Number index = scalar(loop.getLowerBound()) + iteration.resize(64) * scalar(loop.getStep());
        emitIf(b, (index < scalar(loop.getUpperBound())) & gpu.valueOf(hasEnded).equals(0), [&] {
          scalars.map(loop.getInductionVar(), index.get());
          emitBlock(*loop.getBody());
          if (destination == Early::ToSlots)
            gpu.assign(early.slotsAhead, iteration + 1);
          gpu.assign(due, gpu.valueOf(due) + cyclesOfEach);
          gpu.assign(hasEnded, awaitEndUntil(gpu, gpu.valueOf(due)));
        });
        return Fragment();
      });
    };
    Number blocks = scalar(launch().getCores()).resize(32);
    runIterations(Early::ToSlots, 0, slots, (blocks * (16 * bytes / kBytesOfCycle)) >> 4);
    // 4-bit weights wait for their dequantising, and not for memory.
    if (!hasNibbles)
      runIterations(Early::ToCache, slots, slots + kMostBytesToCache / bytes, gpu.i32(bytes / kBytesOfCycleToCache));
  });
  early.destination = Early::No;
  std::swap(cursor, fillCursors.find(ring)->second);
}

bool Producer::emitBesideEarlyCopies(Operation *op) {
  if (!early.loop)
    return false;
  if (op == early.loop)
    copyEarly();
  auto take = dyn_cast<AcquireOp>(op);
  auto fill = dyn_cast<CopyOp>(op);
  if (early.destination == Early::ToCache) {
    if (fill && !earlierLaunch.mustPrecede(op))
      prefetchByTma(fill);
    return isa<AcquireOp, CopyOp, CommitOp>(op);
  }
  if (early.destination == Early::ToSlots) {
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
