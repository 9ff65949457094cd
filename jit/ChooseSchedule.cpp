// Choosing a program's schedule for a call: the one that tuning recorded, or else the cost model's.
#include "cost/Profiles.h"
#include "jit/Targets.h"
#include "passes/Pipeline.h"
#include "schedule/Candidates.h"
#include "schedule/TuningRecords.h"

namespace tilec {

using tile::core::Variant;
using tile::runtime::Call;

const Workload *Program::workloadOn(const Target &target) {
  if (target.profile.empty() && !target.vectorRows)
    return nullptr;
  std::scoped_lock onlyCompiler(compiling);
  auto [known, isNew] = workloads.try_emplace(target.name);
  if (isNew)
    withKernel([&, &measured = known->second](Context &, KernelOp kernel) {
      specialize(kernel, Variant::ordinary(parameters));
      if (std::optional<Workload> workload = failed(resolveProgram(kernel)) ? std::nullopt : workloadOf(kernel, target))
        measured = std::make_shared<Workload>(*workload);
    });
  return known->second.get();
}

std::vector<Program::Schedule> Program::rank(const Target &target, const Call &call) {
  std::vector<Schedule> schedules;
  if (const Workload *workload = call.frame.empty() ? nullptr : workloadOn(target))
    schedules = rankSchedules(*workload, sizesOf(call), target, builtInRates(target.profile));
  return schedules.empty() ? std::vector<Schedule>(1) : schedules;
}

std::vector<Program::Schedule> Program::rankedFor(const Call &call) {
  return isInterpreted(*call.device) ? std::vector<Schedule>(1) : rank(targetOf(*call.device), call);
}

Program::Schedule Program::scheduleFor(const Call &call) {
  constexpr size_t kChoicesKept = 64;
  {
    std::shared_lock lock(listing);
    for (const Choice &choice : choices)
      if (choice.device == call.device && std::ranges::equal(choice.sizes, sizesOf(call)))
        return choice.schedule;
  }
  std::optional<Schedule> tuned = findTuned({digest, parameters, *call.device, sizesOf(call)});
  Schedule schedule = tuned ? *tuned : rankedFor(call).front();
  std::unique_lock lock(listing);
  choices.push_front({*call.device, {sizesOf(call).begin(), sizesOf(call).end()}, schedule});
  if (choices.size() > kChoicesKept)
    choices.pop_back();
  return schedule;
}

void Program::remember(const Call &call, const Schedule &schedule, double microseconds) {
  recordTuned({digest, parameters, *call.device, sizesOf(call)}, schedule, microseconds);
  std::unique_lock lock(listing);
  choices.clear();
}

Program::Schedule Program::scheduleAhead(const Destination &destination, const Call &call) {
  std::optional<Schedule> tuned =
      call.device ? findTuned({digest, parameters, *call.device, sizesOf(call)}) : std::nullopt;
  return tuned ? *tuned : rank(targetOf(destination), call).front();
}

bool Program::hasGroups(const Destination &destination) {
  const Workload *workload = workloadOn(targetOf(destination));
  return workload && workload->groups;
}

} // namespace tilec
