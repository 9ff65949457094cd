#include "codegen/ptx/Stages.h"

namespace tilec::ptx {

ComputeStage::ComputeStage(PtxMachine &machine, StageOp stage, IRMapping scalars)
    : PtxStage(machine, stage, std::move(scalars)), releaseCursors(makeCursors()) {
  launch().walk([&](WriteOp op) {
    needsProxyFence |= op.getBuffer().getDefiningOp<AcquireOp>() && copyKindOf(op) == CopyKind::Async;
  });
  stage.walk([&](StoreOp op) { gpu.entry.storesInBulk |= !cursors.empty() && canStoreInBulk(op); });
}

bool ComputeStage::emitTargetOp(Operation *op) {
  if (auto wait = dyn_cast<WaitOp>(op)) {
    const Cursor &cursor = cursors.at(wait.getChannel());
    cursor.awaitFull();
    if (needsProxyFence)
      gpu.fenceForAsyncReads();
    placeBuffers(op, cursor);
    cursor.advance(gpu.boolean(true));
  } else if (auto give = dyn_cast<ReleaseOp>(op)) {
    // With a multiply still running, it is the last trip's slot that is free.
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    release(give.getChannel(), overlappedMultiplyOf(op->getParentOp())
                                   ? scalar(loop.getInductionVar()).differs(scalar(loop.getLowerBound()))
                                   : gpu.boolean(true));
  } else if (auto buffer = dyn_cast<BufferOp>(op)) {
    scalars.map(buffer.getResult(), gpu.sharedAt(buffer.getAddress()).get());
  } else if (auto fill = dyn_cast<WriteOp>(op)) {
    write(fill);
  } else if (auto product = dyn_cast<MultiplyOp>(op)) {
    multiply(product);
  } else {
    return storeInBulk(cast<StoreOp>(op));
  }
  return true;
}

void ComputeStage::release(Value channel, Number condition) {
  const Cursor &cursor = releaseCursors.at(channel);
  int64_t cluster = launch().getCluster();
  Number arrives = condition & (gpu.lane() < cluster);
  if (cluster == 1)
    gpu.execute("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {arrives, cursor.emptyBarrier()});
  else
    gpu.execute("{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, $1, $2;\n@$0 "
                "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}",
                {arrives, cursor.emptyBarrier(), gpu.lane() & (cluster - 1)});
  cursor.advance(condition);
}

void ComputeStage::leaveLoop(scf::ForOp loop) {
  MultiplyOp product = overlappedMultiplyOf(loop);
  if (!product)
    return;
  Value result = loop.getTiedLoopResult(cast<BlockArgument>(product.getAccumulator()));
  Layout layout = layouts.naturalLayoutOf(result);
  // The accumulators pass through the wait, or LLVM would be free to use them before it.
  Fragment sum = get(result, layout);
  define(result, layout, gpu.execute("wgmma.wait_group.sync.aligned 0;", sum, ValueRange(sum).getTypes(), sum.size()));
  for (ReleaseOp last : loop.getOps<ReleaseOp>())
    release(last.getChannel(), scalar(loop.getLowerBound()) < scalar(loop.getUpperBound()));
}

void ComputeStage::write(WriteOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Layout layout = layouts.naturalLayoutOf(op.getSource(), matrix.contiguousAxis);
  writeShared(gpu, matrix, scalar(op.getBuffer()), elementOf(op.getSource()), layout, get(op.getSource(), layout));
  gpu.fenceForAsyncReads();
}

} // namespace tilec::ptx
