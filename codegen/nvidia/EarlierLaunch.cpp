#include "codegen/nvidia/EarlierLaunch.h"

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

} // namespace tilec::ptx
