// Choosing a program's schedule for a call: the one that tuning recorded, or else the cost model's.
#include "cost/Profiles.h"
#include "jit/BatchInvariance.h"
#include "jit/Targets.h"
#include "passes/Pipeline.h"
#include "runtime/Internals.h"
#include "schedule/Candidates.h"
#include "schedule/Choice.h"
#include "schedule/TuningRecords.h"

namespace tilec {

using tile::core::Variant;
using tile::runtime::Call;

const Workloads &Program::workloadsOn(const Target &target) {
  std::scoped_lock onlyCompiler(compiling);
  std::shared_ptr<const Workloads> &known = workloads[target.name + (target.byWarps ? "" : " by warps")];
  if (known)
    return *known;
  Workloads measured;
  withKernel([&](Context &, KernelOp kernel) {
    specialize(kernel, Variant::ordinary(parameters));
    if (succeeded(resolveProgram(kernel, target)))
      measured = workloadsOf(kernel, target);
  });
  return *(known = std::make_shared<Workloads>(std::move(measured)));
}

Program::Schedule Program::batchInvariantSchedule(const Target &target, const Call &call) {
  std::vector<int64_t> frame = nominalFrameOf(parameters, call);
  std::vector<Schedule> each;
  for (const std::optional<Workload> &workload : workloadsOn(target).matmuls) {
    std::vector<Schedule> ranked =
        workload ? rankSchedules(*workload, frame, target, builtInRates(target.profile)) : std::vector<Schedule>();
    auto whole = llvm::find_if_not(ranked, splitsReductions);
    each.push_back(whole == ranked.end() ? Schedule() : *whole);
  }
  return Schedule::ofStatements(each);
}

std::vector<Program::Schedule> Program::rank(const Target &target, const Call &call) {
  if (call.frame.empty())
    return std::vector<Schedule>(1);
  if (call.isBatchInvariant)
    return {batchInvariantSchedule(target, call)};
  const tile::cost::Rates *rates = builtInRates(target.profile);
  auto lower = [&](const Schedule &schedule) { return loweredFor(target, call.variant, schedule); };
  std::vector<Schedule> ranked = chooseSchedules(workloadsOn(target), call.frame, target, rates, lower);
  if (!target.byWarps || !lower(ranked.front())->multiplies)
    return ranked;
  auto withWarps = [](Schedule schedule) {
    schedule.warps = 1;
    return schedule;
  };
  Target ofWarps = target.scheduled(withWarps({}));
  std::vector<Schedule> byWarps = chooseSchedules(workloadsOn(ofWarps), call.frame, ofWarps, rates,
                                                  [&](const Schedule &each) { return lower(withWarps(each)); });
  llvm::transform(byWarps, byWarps.begin(), withWarps);
  return mergeRankings(ranked, byWarps, call.frame, target, *rates, lower);
}

size_t Program::statementsOn(tile::Device device) {
  return isInterpreted(device) ? 1 : std::max<size_t>(workloadsOn(targetOf(device)).matmuls.size(), 1);
}

std::vector<Program::Schedule> Program::rankedFor(const Call &call) {
  return isInterpreted(*call.device) ? std::vector<Schedule>(1) : rank(targetOf(*call.device), call);
}

Program::ChoiceKey Program::choiceKeyOf(const Call &call) const {
  ChoiceKey key(sizesOf(call).begin(), sizesOf(call).end());
  key.push_back(reinterpret_cast<intptr_t>(tile::runtime::Internals::stateOf(*call.device)));
  key.push_back(call.isBatchInvariant);
  return key;
}

Program::Schedule Program::scheduleFor(const Call &call) {
  constexpr size_t kChoicesKept = 64;
  ChoiceKey key = choiceKeyOf(call);
  {
    std::shared_lock lock(listing);
    if (auto warm = warmChoices.find(key); warm != warmChoices.end())
      return warm->second;
    for (const auto &[known, schedule] : choices)
      if (known == key)
        return schedule;
  }
  std::optional<Schedule> tuned =
      call.isBatchInvariant ? std::nullopt : findTuned({digest, parameters, *call.device, sizesOf(call)});
  Schedule schedule = tuned ? *tuned : rankedFor(call).front();
  std::unique_lock lock(listing);
  choices.emplace_front(std::move(key), schedule);
  if (choices.size() > kChoicesKept)
    choices.pop_back();
  return schedule;
}

void Program::remember(const Call &call, const Schedule &schedule, double microseconds) {
  recordTuned({digest, parameters, *call.device, sizesOf(call)}, schedule, microseconds);
  std::unique_lock lock(listing);
  choices.clear();
  warmChoices.clear();
}

Program::Schedule Program::scheduleAhead(const Destination &destination, const Call &call) {
  std::optional<Schedule> tuned =
      call.device ? findTuned({digest, parameters, *call.device, sizesOf(call)}) : std::nullopt;
  return tuned ? *tuned : rank(targetOf(destination), call).front();
}

bool Program::hasGroups(const Destination &destination) {
  return llvm::any_of(workloadsOn(targetOf(destination)).matmuls,
                      [](const std::optional<Workload> &workload) { return workload && workload->groups; });
}

} // namespace tilec
