#include "schedule/Choice.h"

#include "passes/analysis/Schedules.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/SplitReductions.h"
#include "schedule/Candidates.h"
#include "tile/error.h"

#include <map>

namespace tilec {
using tile::core::Schedule;

namespace {

/// Another schedule must win by more than the model is unsure.
constexpr double kLeastGain = 0.1;

std::vector<Schedule> shortlistFor(const Lowered::Launch &launch, std::span<const int64_t> frame,
                                   const Target &target) {
  constexpr int64_t mostWaves = 4, mostCuts = 3;
  int64_t items = launch.items.evaluate(frame), inLastWave = items % launch.wave;
  if (items > mostWaves * launch.wave || inLastWave <= 0 || 2 * inLastWave > launch.wave)
    return {};
  std::vector<Schedule> shortlist;
  auto parts = static_cast<int64_t>(llvm::PowerOf2Ceil(launch.wave / inLastWave));
  for (; launch.canBeSplit && parts > 1 && std::ssize(shortlist) < mostCuts; parts /= 4)
    shortlist.push_back({.parts = parts});
  if (launch.hasMostRows && target.rowMultiple < target.maxRows && items < launch.wave)
    shortlist.push_back({.rows = target.rowMultiple});
  return shortlist;
}

double microsecondsOf(const Lowered &lowered, std::span<const int64_t> frame, const tile::cost::Rates &rates) {
  try {
    double time = 0;
    for (const tile::cost::LaunchCount &count :
         tile::cost::count(*lowered.plan, frame, [](const std::string &) { return nullptr; }, rates))
      time += priceOf(count.work, rates).total;
    return time;
  } catch (const tile::Error &) {
    // A loop's bounds come from data, and nothing limits them.
    return INFINITY;
  }
}

} // namespace

Lowered::Lowered(KernelOp kernel, const Target &target, std::shared_ptr<const tile::cost::CountPlan> plan)
    : plan(std::move(plan)) {
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    std::optional<size_t> statement = statementOf(launch);
    std::optional<SplittableLaunch> splittable = asSplittable(launch, target);
    bool hasMostRows = false;
    launch.walk([&](MatmulOp op) { hasMostRows |= shapeOf(op)[0] == target.maxRows && !op.getHint(); });
    if (statement && (splittable || hasMostRows))
      launches.push_back({*statement, hostExprOf(splittable ? splittable->items : launch.getCores()),
                          splittable ? splittable->wave : target.cores, splittable.has_value(), hasMostRows});
  }
}

std::vector<Schedule> chooseSchedules(const Workloads &workloads, std::span<const int64_t> frame, const Target &target,
                                      const tile::cost::Rates *rates, Lowering lower) {
  std::vector<std::vector<Schedule>> ranked;
  std::vector<Schedule> best;
  for (const std::optional<Workload> &workload : workloads) {
    ranked.push_back(workload ? rankSchedules(*workload, frame, target, rates) : std::vector<Schedule>());
    if (ranked.back().empty())
      ranked.back().emplace_back();
    best.push_back(ranked.back().front());
  }
  auto with = [&](size_t statement, const Schedule &own) {
    std::vector<Schedule> each = best;
    each[statement] = own;
    return Schedule::ofStatements(each);
  };

  if (rates && llvm::is_contained(workloads, std::nullopt)) {
    std::shared_ptr<const Lowered> plain = lower(Schedule::ofStatements(best));
    for (const Lowered::Launch &launch : plain->launches) {
      size_t statement = launch.statement;
      std::vector<Schedule> shortlist = shortlistFor(launch, frame, target);
      if (workloads[statement] || shortlist.empty())
        continue;
      std::multimap<double, Schedule> byTime;
      byTime.emplace(microsecondsOf(*lower(Schedule::ofStatements(best)), frame, *rates) * (1 - kLeastGain),
                     best[statement]);
      for (const Schedule &own : shortlist)
        byTime.emplace(microsecondsOf(*lower(with(statement, own)), frame, *rates), own);
      auto schedules = llvm::make_second_range(byTime);
      ranked[statement].assign(schedules.begin(), schedules.end());
      best[statement] = ranked[statement].front();
    }
  }

  std::vector<Schedule> all{Schedule::ofStatements(best)};
  for (size_t place = 1, before = 0; all.size() > before; ++place) {
    before = all.size();
    for (auto [statement, own] : llvm::enumerate(ranked))
      if (place < own.size())
        all.push_back(with(statement, own[place]));
  }
  return all;
}

} // namespace tilec
