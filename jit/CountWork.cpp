// Lowering a program just far enough to count a call's work.
#include "core/Serialize.h"
#include "cost/PlanCount.h"
#include "jit/Targets.h"
#include "passes/Pipeline.h"

namespace tilec {

using tile::runtime::Call;

Program::Plan Program::planCount(const Destination &destination, const Call &call,
                                 const std::optional<Schedule> &schedule) {
  constexpr size_t kPlansKept = 64;
  Target target = targetOf(destination);
  target.schedule = schedule ? *schedule : rank(target, call).front();
  tile::core::ByteWriter key;
  key.text(target.name + " " + target.schedule.str());
  key.number(target.cores);
  key.variant(call.variant);
  std::scoped_lock onlyCompiler(compiling);
  if (auto known = std::ranges::find(plans, key.bytes, [](const auto &entry) { return entry.first; });
      known != plans.end())
    return known->second;
  Plan plan{target.schedule};
  withKernel([&](Context &context, KernelOp kernel) {
    specialize(kernel, call.variant);
    context.check(lower(kernel, target, Level::Scheduled), parameters.kernel);
    plan.steps = std::make_shared<tile::cost::CountPlan>(tilec::planCount(kernel, target));
  });
  plans.emplace_front(key.bytes, plan);
  plans.resize(std::min(plans.size(), kPlansKept));
  return plan;
}

} // namespace tilec
