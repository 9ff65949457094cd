#include "jit/PlanRecorder.h"

#include "passes/Milestone.h"

namespace tilec {

PlanRecorder::PlanRecorder(KernelOp program, const Target &target) : context(*program.getContext()) {
  program.walk([&](TemporaryOp temporary) { written.temporaries.insert(temporary.getLoc()); });
  context.registerActionHandler([this, &target](function_ref<void()> work, const tracing::Action &action) {
    work();
    const auto *milestone = dyn_cast<Milestone>(&action);
    if (!milestone)
      return;
    auto kernel = cast<KernelOp>(cast<Operation *>(milestone->getContextIRUnits().front()));
    if (milestone->kind == Milestone::Resolved)
      written.resolved = kernel.clone();
    else
      plan = std::make_shared<tile::cost::CountPlan>(planCount(kernel, target, written));
  });
}

} // namespace tilec
