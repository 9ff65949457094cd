#include "passes/Memory.h"
#include "passes/Passes.h"

namespace tilec {

LogicalResult placeBarriers(KernelOp kernel, const Target &) {
  SmallVector<Operation *> writers;
  kernel.walk([&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    auto write = dyn_cast<WriteOp>(op);
    // A channel orders the accesses to its own buffers.
    if ((store && !isIsolated(store)) || (write && write.getBuffer().getDefiningOp<BufferOp>()))
      writers.push_back(op);
  });
  for (Operation *op : writers) {
    // Buffers that are filled one right after another are held together, so they do not overlap.
    auto goesWith = [&](Operation *other) {
      auto write = dyn_cast_or_null<WriteOp>(other);
      return isa<WriteOp>(op) && write && write.getBuffer().getDefiningOp<BufferOp>();
    };
    OpBuilder builder(op);
    if (!isa_and_nonnull<BarrierOp>(op->getPrevNode()) && !goesWith(op->getPrevNode()))
      BarrierOp::create(builder, op->getLoc());
    builder.setInsertionPointAfter(op);
    if (!goesWith(op->getNextNode()))
      BarrierOp::create(builder, op->getLoc());
  }
  return success();
}

} // namespace tilec
