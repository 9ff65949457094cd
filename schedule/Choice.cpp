#include "schedule/Choice.h"

#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Signature.h"
#include "passes/launch/SplitReductions.h"
#include "passes/matmul/HoistOperands.h"
#include "schedule/Candidates.h"
#include "tile/error.h"

namespace tilec {
using tile::core::Schedule;

namespace {

/// Another schedule must win by more than the model is unsure.
constexpr double kLeastGain = 0.1;
constexpr int64_t kFewParts = 16;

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

/// With few rows, the keys take all the time, and their parts are cheap to join. Powers of two keep the variants few.
int64_t partsOfKeys(const KeyLoop &loop, std::span<const int64_t> frame, const Target &target) {
  constexpr int64_t mostRows = 64, leastIterations = 8;
  int64_t iterations = loop.iterations ? loop.iterations->evaluate(frame) : kFewParts;
  if (loop.rows > mostRows || iterations < leastIterations)
    return 1;
  int64_t parts = std::min(partsWantedBy(target) / std::max<int64_t>(loop.items.evaluate(frame), 1), iterations);
  return static_cast<int64_t>(llvm::PowerOf2Ceil(parts));
}

/// Enough cores for each item that all have work, and that what they sweep stays in the cache. The model cannot choose
/// this, since it takes all that is read twice to be found there.
int64_t clusterFor(const SweepingLaunch &launch, std::span<const int64_t> frame, const Target &target,
                   const tile::cost::Rates &rates) {
  constexpr int64_t mostBytesAlone = 128 * 1024, mostBytesOfCore = 32 * 1024, leastBytesOfCore = 16 * 1024;
  int64_t items = launch.items.evaluate(frame), bytes = launch.bytes.evaluate(frame), cluster = 1;
  int64_t most = std::min({target.maxCoresOfItem, launch.iterations.evaluate(frame), bytes / leastBytesOfCore});
  bool overflows = launch.readsAgain && bytes > mostBytesAlone &&
                   static_cast<double>(items) * static_cast<double>(bytes) > rates.cacheBytes;
  int64_t enough = launch.readsAgain ? target.cores * 3 / 4 : target.cores * 2 * kVectorItemsOfCore;
  while (2 * cluster <= most && ((overflows && bytes > cluster * mostBytesOfCore) || items * cluster < enough))
    cluster *= 2;
  return cluster;
}

/// For each of `count` statements, and then for all other launches.
std::vector<double> microsecondsOf(const Lowered &lowered, size_t count, std::span<const int64_t> frame,
                                   const tile::cost::Rates &rates) {
  std::vector<double> times(count + 1);
  try {
    for (const tile::cost::LaunchCount &each :
         tile::cost::count(*lowered.plan, frame, [](const std::string &) { return nullptr; }, rates))
      times[std::min(lowered.statements[each.launch].value_or(count), count)] += priceOf(each.work, rates).total;
  } catch (const tile::Error &) {
    // A loop's bounds come from data, and nothing limits them.
    llvm::fill(times, INFINITY);
  }
  return times;
}

/// Ranks the shortlist of each statement that has one. A statement's time does not depend on the schedules of the
/// others, so one lowering tries a schedule for each of them.
void rankByLowering(const std::map<size_t, std::vector<Schedule>> &shortlists,
                    std::vector<std::vector<Schedule>> &ranked,
                    function_ref<std::vector<double>(const Schedule &)> timesOf) {
  std::vector<std::multimap<double, Schedule>> byTime(ranked.size());
  for (size_t place = 0;; ++place) {
    std::vector<Schedule> each;
    each.reserve(ranked.size());
    for (const std::vector<Schedule> &own : ranked)
      each.push_back(own.front());
    std::vector<size_t> tried;
    for (const auto &[statement, shortlist] : shortlists)
      if (place <= shortlist.size()) {
        tried.push_back(statement);
        each[statement] = place ? shortlist[place - 1] : each[statement];
      }
    if (tried.empty())
      break;
    std::vector<double> times = timesOf(Schedule::ofStatements(each));
    for (size_t statement : tried)
      byTime[statement].emplace(times[statement] * (place ? 1 : 1 - kLeastGain), each[statement]);
  }
  for (const auto &[statement, shortlist] : shortlists) {
    auto schedules = llvm::make_second_range(byTime[statement]);
    ranked[statement].assign(schedules.begin(), schedules.end());
  }
}

} // namespace

Lowered::Lowered(KernelOp kernel, const Target &target, std::shared_ptr<const tile::cost::CountPlan> plan)
    : plan(std::move(plan)) {
  if (auto sides = kernel->getAttrOfType<DenseI64ArrayAttr>(kHoistableAttr))
    hoistable = sides.asArrayRef().vec();
  for (Operation &op : kernel.getOps())
    if (isa<TemporaryOp, ArgumentOp>(op)) {
      tile::core::Expr bytes = std::max(storageBits(elementOf(op.getResult(0))) / 8, 1);
      for (Value size : sizesOf(op.getResult(0)))
        bytes = bytes * hostExprOf(size);
      tile::core::Expr &total = isa<ArgumentOp>(op) ? argumentBytes : temporaryBytes;
      total = tile::core::Expr::combine(tile::core::IntegerOp::Add, total, bytes);
    }
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    std::optional<size_t> statement = statements.emplace_back(statementOf(launch));
    std::optional<SplittableLaunch> splittable = asSplittable(launch, target);
    if (std::optional<SweepingLaunch> sweeps = statement ? asSweeping(launch, target) : std::nullopt)
      sweeping.emplace(*statement, *sweeps);
    bool hasMostRows = false;
    launch.walk([&](MatmulOp op) { hasMostRows |= shapeOf(op)[0] == target.maxRows && !op.getHint(); });
    launch.walk([&](MatmulOp op) { multiplies |= instructionOf(op, target) != nullptr; });
    if (statement && (splittable || hasMostRows))
      launches.push_back({*statement, hostExprOf(splittable ? splittable->items : launch.getCores()),
                          splittable ? splittable->wave : target.cores, splittable.has_value(), hasMostRows});
  }
  // The cluster of a statement that multiplies is for its matmuls.
  kernel.walk([&](MatmulOp op) {
    if (std::optional<size_t> statement = statementOf(op))
      sweeping.erase(*statement);
  });
}

std::vector<Schedule> chooseSchedules(const Workloads &known, std::span<const int64_t> frame, const Target &target,
                                      const tile::cost::Rates *rates, Lowering lower) {
  const std::vector<std::optional<Workload>> &workloads = known.matmuls;
  std::vector<std::vector<Schedule>> ranked;
  std::vector<Schedule> best;
  for (auto [statement, workload] : llvm::enumerate(workloads)) {
    ranked.push_back(workload ? rankSchedules(*workload, frame, target, rates) : std::vector<Schedule>());
    if (auto keys = known.keyLoops.find(statement); keys != known.keyLoops.end())
      if (int64_t parts = partsOfKeys(keys->second, frame, target); parts > 1)
        ranked.back() = {{.split = parts}, {}};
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
    std::map<size_t, std::vector<Schedule>> shortlists;
    for (const Lowered::Launch &launch : plain->launches)
      for (const Schedule &own : workloads[launch.statement] || best[launch.statement].split
                                     ? std::vector<Schedule>()
                                     : shortlistFor(launch, frame, target))
        if (!llvm::is_contained(shortlists[launch.statement], own))
          shortlists[launch.statement].push_back(own);
    for (auto [statement, sides] : llvm::enumerate(plain->hoistable))
      if (sides && !workloads[statement] && !best[statement].split) {
        std::vector<Schedule> &shortlist = shortlists[statement];
        std::vector<Schedule> hoisting{{.ahead = sides & ~kProductAhead}, {.ahead = sides}};
        if (sides & kProductAhead) {
          // A stored product is reduced by a launch of its own, which may need many parts.
          std::vector<Schedule> cuts = shortlist;
          for (auto stored = lower(with(statement, hoisting.back())); const Lowered::Launch &launch : stored->launches)
            if (launch.statement == statement)
              llvm::append_range(cuts, shortlistFor(launch, frame, target));
          for (const Schedule &own : cuts)
            if (own.parts >= kFewParts)
              hoisting.push_back({.ahead = sides, .parts = own.parts});
        }
        for (const Schedule &own : hoisting)
          if (own.ahead && !llvm::is_contained(shortlist, own))
            shortlist.push_back(own);
      }
    rankByLowering(shortlists, ranked, [&](const Schedule &schedule) {
      std::shared_ptr<const Lowered> lowered = lower(schedule);
      int64_t added = lowered->temporaryBytes.evaluate(frame) - plain->temporaryBytes.evaluate(frame);
      return added >= std::max(kMostBytesAhead, plain->argumentBytes.evaluate(frame))
                 ? std::vector<double>(ranked.size() + 1, INFINITY)
                 : microsecondsOf(*lowered, ranked.size(), frame, *rates);
    });
    for (const auto &[statement, launch] : plain->sweeping)
      if (int64_t cluster =
              workloads[statement] || ranked[statement].front().ahead ? 1 : clusterFor(launch, frame, target, *rates);
          cluster > std::max<int64_t>(ranked[statement].front().cluster, 1))
        ranked[statement].insert(ranked[statement].begin(), {.cluster = cluster});
    for (auto [own, candidates] : llvm::zip(best, ranked))
      own = candidates.front();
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

std::vector<Schedule> mergeRankings(ArrayRef<Schedule> first, ArrayRef<Schedule> second, std::span<const int64_t> frame,
                                    const Target &target, tile::cost::Rates rates, Lowering lower) {
  // Another number of cores is taken to come with as much more memory bandwidth.
  rates.memory *= static_cast<double>(target.cores) / rates.cores;
  auto timeOf = [&](const Schedule &schedule) { return microsecondsOf(*lower(schedule), 0, frame, rates).back(); };
  if (timeOf(second.front()) < timeOf(first.front()))
    std::swap(first, second);
  std::vector<Schedule> all;
  for (size_t place = 0; place < std::max(first.size(), second.size()); ++place)
    for (ArrayRef<Schedule> ranking : {first, second})
      if (place < ranking.size())
        all.push_back(ranking[place]);
  return all;
}

} // namespace tilec
