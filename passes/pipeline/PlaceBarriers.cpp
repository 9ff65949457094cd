#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

/// The next op one way or the other that does more than name a buffer.
Operation *neighbourOf(Operation *op, bool after) {
  do
    op = after ? op->getNextNode() : op->getPrevNode();
  while (isa_and_nonnull<BufferOp>(op));
  return op;
}

} // namespace

LogicalResult placeBarriers(KernelOp kernel, const Target &) {
  SmallVector<Operation *> writers;
  kernel.walk([&](Operation *op) {
    auto store = dyn_cast<StoreOp>(op);
    auto write = dyn_cast<WriteOp>(op);
    // A ring orders the accesses to its own buffers.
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
    if (Operation *before = neighbourOf(op, /*after=*/false); !isa_and_nonnull<BarrierOp>(before) && !goesWith(before))
      BarrierOp::create(builder, op->getLoc());
    builder.setInsertionPointAfter(op);
    if (!goesWith(neighbourOf(op, /*after=*/true)))
      BarrierOp::create(builder, op->getLoc());
  }
  return success();
}

} // namespace tilec
