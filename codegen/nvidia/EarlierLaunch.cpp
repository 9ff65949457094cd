#include "codegen/nvidia/EarlierLaunch.h"

#include "codegen/nvidia/Copies.h"
#include "passes/Passes.h"
#include "passes/analysis/Memory.h"

namespace tilec::ptx {

EarlierLaunch::EarlierLaunch(PtxMachine &gpu, RoleOp role) : gpu(gpu) {
  if (!gpu.entry.plan.startsEarly)
    return;
  hasWaited = gpu.variable(gpu.i32(0));
  written = Footprint(role->getParentOfType<KernelOp>()).writes;
  findFirstOps(*role.getBody(), /*entersLoops=*/role.getEngine() == Engine::Load);
}

bool EarlierLaunch::mustPrecede(Operation *op) const {
  Footprint own(op);
  return hasWaited &&
         (!own.writes.empty() || llvm::any_of(own.reads, [&](Value tensor) { return written.contains(tensor); }));
}

/// A loop or a branch may not run, so what follows one still has to wait. A consumer's inner loops are kept clear.
void EarlierLaunch::findFirstOps(Block &block, bool entersLoops) {
  for (Operation &op : block) {
    if (!mustPrecede(&op))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (op.getNumRegions() == 0 || (loop && !entersLoops && !loop->hasAttr(kParallelAttr))) {
      firstOps.insert(&op);
      return;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        findFirstOps(inner, entersLoops);
  }
}

void EarlierLaunch::await() {
  if (!hasWaited)
    return;
  gpu.execute("@$0 griddepcontrol.wait;", gpu.valueOf(hasWaited).equals(0).get());
  gpu.assign(hasWaited, gpu.i32(1));
}

bool mayCopyEarly(const Entry &entry) {
  RoleOp producer = entry.block.producer;
  // Weights that are read again would only hold up the first slot of a launch that has plenty to multiply.
  auto streams = [](CopyOp op) { return op->hasAttr(kStreamedAttr) ? WalkResult::interrupt() : WalkResult::advance(); };
  return entry.plan.startsEarly && entry.plan.clusterSize == 1 && producer &&
         !loadsWithThreads(producer->getParentOfType<LaunchOp>()) && producer.walk(streams).wasInterrupted();
}

/// The 16 bytes after it belong to tensor memory.
Number endBarrierOf(PtxMachine &gpu) { return gpu.sharedAt(gpu.entry.block.scratchOffset - 24); }

void signalEnd(PtxMachine &gpu) {
  NVVM::GriddepcontrolOp::create(gpu.b, NVVM::GridDepActionKind::wait);
  NVVM::MBarrierArriveOp::create(gpu.b, TypeRange(), gpu.sharedPointer(endBarrierOf(gpu)), /*count=*/nullptr);
}

Number clockOf(PtxMachine &gpu) { return {gpu.b, gpu.execute("mov.u32 $0, %clock;", {}, gpu.b.getI32Type())[0]}; }

// The time limit of `try_wait` is too coarse for this.
Number awaitEndUntil(PtxMachine &gpu, Number due) {
  return {gpu.b, gpu.execute("{\n.reg .pred ended, again;\n.reg .b32 late;\nretry:\n"
                             "mbarrier.test_wait.parity.shared::cta.b64 ended, [$1], 0;\n"
                             "mov.u32 late, %clock;\nsub.s32 late, late, $2;\nsetp.lt.and.s32 again, late, 0, !ended;\n"
                             "@again bra retry;\nselp.b32 $0, 1, 0, ended;\n}",
                             {endBarrierOf(gpu), due}, gpu.b.getI32Type())[0]};
}

} // namespace tilec::ptx
