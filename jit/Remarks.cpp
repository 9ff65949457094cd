#include "jit/Remarks.h"

namespace tilec {

Remarks::Remarks(KernelOp program) {
  program.walk([&](scf::ForOp loop) { loops.insert(loop.getLoc()); });
  program.walk([&](TemporaryOp temporary) { temporaries.insert(temporary.getLoc()); });
}

void Remarks::emitFor(KernelOp lowered) const {
  // The parts of a split reduction are declared with its counters, and save time.
  DenseSet<Location> expected = temporaries;
  lowered.walk([&](ArriveOp arrive) { expected.insert(arrive.getLoc()); });
  lowered.walk([&](MeetOp meet) { expected.insert(meet.getLoc()); });
  lowered.walk([&](TemporaryOp temporary) {
    if (!expected.contains(temporary.getLoc()) && !temporary->hasAttr(kOnChipAttr))
      emitRemark(temporary.getLoc()) << "a tile of " << tile::name_of(*dtypeOf(elementOf(temporary))).data()
                                     << " goes through the workspace here, in device memory";
  });
  // A loop that only sums is meant to run in order.
  lowered.walk([&](scf::ForOp loop) {
    if (loops.contains(loop.getLoc()) && !loop->hasAttr(kParallelAttr) &&
        loop.walk([](StoreOp) { return WalkResult::interrupt(); }).wasInterrupted())
      emitRemark(loop.getLoc()) << "this loop is not parallel: its iterations run in order, on one core";
  });
}

} // namespace tilec
