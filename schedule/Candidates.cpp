#include "schedule/Candidates.h"

#include "cost/SchedulePrice.h"
#include "passes/analysis/Instructions.h"
#include "passes/matmul/HoistOperands.h"
#include "passes/matmul/SplitDepth.h"
#include "passes/matmul/ThinMatmuls.h"

#include <map>

namespace tilec {
using tile::core::Schedule;

namespace {

constexpr int64_t kDepthOfFewColumns = 256;

class Ranking {
public:
  Ranking(const Workload &workload, const Target &target, const SchedulePricer &pricer)
      : workload(workload), target(target), pricer(pricer),
        step(target.depthBytes * 8 / tile::bit_width(workload.instruction.operand)) {
    // The passes take the nearest that they can to a hint, so no other size is worth pricing.
    auto sizes = [](int64_t hint, int64_t multiple, int64_t most, std::vector<int64_t> otherwise) {
      return hint ? std::vector{std::min(static_cast<int64_t>(llvm::alignTo(hint, multiple)), most)} : otherwise;
    };
    std::vector<int64_t> heights;
    for (int64_t rows = target.maxRows; rows >= std::max(target.rowMultiple, workload.instruction.rowMultiple);
         rows /= 2)
      heights.push_back(rows);
    for (int64_t rows : sizes(workload.hintedRows, target.rowMultiple, target.maxRows, heights)) {
      for (int64_t columns : sizes(workload.hintedColumns, target.columnMultiple, target.maxColumns,
                                   {256, 224, 208, 192, 160, 128, 96, 64, 32}))
        if (hasRegistersFor(columns))
          considerPlain(rows, columns);
      for (int64_t columns : std::array<int64_t, 5>{fewestColumns(), 32, 64, 128, 256})
        if (workload.canSwap && hasRegistersFor(columns))
          considerSwapped(rows, columns);
      // Each weight is decoded once for each tile of rows, so those should be few, and full.
      for (int64_t columns : {96, 160, 192, 224})
        if (workload.canSwap && workload.right.encodedBits && workload.instruction.fineColumnMultiple &&
            hasRegistersFor(columns))
          considerSwapped(rows, columns);
      // Several products would leave each too narrow a tile for the rate of shared memory.
      if (workload.canSwap && workload.isQuickSwapped && workload.instruction.fineColumnMultiple && !workload.groups &&
          workload.products == 1)
        considerFitted(rows);
    }
  }

  const std::multimap<double, Schedule> &quickestFirst() const { return byTime; }

private:
  bool hasRegistersFor(int64_t columns) const {
    int64_t accumulators = workload.products * (workload.factorsOfSums ? 2 : 1);
    return columns * accumulators * target.maxRows <= target.accumulatorElements;
  }

  /// TMA fills the rows past a tensor's end with zeros more slowly than it copies real ones.
  int64_t fewestColumns() const {
    int64_t fine = workload.instruction.fineColumnMultiple;
    return !workload.groups && pricer.rowsOfView() <= fine ? fine : kFewColumns;
  }

  void considerPlain(int64_t rows, int64_t columns) {
    // Contiguous columns are copied 128 bytes at a time only if there is a whole number of those.
    if ((workload.columnsAreContiguous && columns % 64 != 0) || columns % workload.instruction.columnMultiple != 0)
      return;
    Schedule schedule{.rows = rows, .columns = columns, .cluster = 1};
    // The least tile is multiplied in less time than a handover takes.
    if (rows + columns <= 96 && !workload.instruction.promoteEvery)
      schedule.depth = 2 * step;
    // The short steps of a smaller tile would wait on the other core.
    bool isLarge = target.pairsCores || (rows == target.maxRows && columns >= 128);
    int64_t mostCores = workload.canCluster && isLarge ? target.maxClusterSize : 1;
    for (; schedule.cluster <= mostCores; schedule.cluster *= 2)
      for (schedule.rebase = 0; schedule.rebase <= (workload.canRebase ? 1 : 0); ++schedule.rebase)
        consider(schedule);
  }

  /// Few rows are better as the columns, of which a tile may have fewer. Weights that are decoded in registers gain
  /// from that, and from a wide tile too, since each is decoded once for all its columns.
  void considerSwapped(int64_t rows, int64_t columns) {
    Schedule schedule{.rows = rows, .columns = columns, .depth = 2 * step, .cluster = 1, .swap = 1};
    if (!workload.right.encodedBits) {
      // Scales of sums are cheaper to load for the hardware's rows than for its columns.
      if (columns <= 64 && pricer.typicalRows() <= (workload.factorsOfSums ? 256 : 64))
        consider(schedule);
      return;
    }
    constexpr int64_t sumBytes = 4, bytesToDecode = 64 * 128 * 4;
    if (!workload.instruction.leftInRegisters || !target.fetchesTiles ||
        target.rowMultiple * columns * workload.products * sumBytes + bytesToDecode > target.groupRegisterBytes)
      return;
    if (pricer.hasFewColumns(schedule)) {
      // More slots would only delay the first, since memory serves them all together.
      schedule.depth = kDepthOfFewColumns;
      schedule.stages = (workload.factorsOfSums ? 6 : 4) * target.maxRows / rows;
      return consider(schedule);
    }
    // A long step has fewer handovers, and may be needed for the scales to be copied in bulk.
    schedule.depth = 512;
    if (pricer.stepsInBuffers(schedule) < 4 && workload.right.depthOfScales < schedule.depth)
      schedule.depth /= 2;
    while (pricer.stepsInBuffers(schedule) < (copiesNarrowScales(target) ? 3 : 2) && schedule.depth > step)
      schedule.depth /= 2;
    // Two slots are too few beside multiplies as long as these.
    if (4 * columns > 3 * target.maxColumns && workload.right.encodedBits == 4 && target.hasLoadRole)
      schedule.depth = step;
    // Warps that load for themselves need three slots for each of two groups, in each of two blocks.
    while (!target.hasLoadRole && pricer.stepsInBuffers(schedule) < 12 && schedule.depth > 2 * step)
      schedule.depth /= 2;
    consider(schedule);
    if (workload.canCluster && target.maxClusterSize > 1 && rows == target.maxRows && columns == target.maxColumns) {
      schedule.cluster = 2;
      consider(schedule);
      schedule.cluster = 1;
    }
    // A step that does not divide K wastes the rest of the last one.
    if (schedule.depth == 512 && !workload.factorsOfSums && !pricer.dividesDepth(schedule.depth)) {
      schedule.depth /= 2;
      consider(schedule);
    }
  }

  /// A tile's rows come in 64s, but its columns in eights. So a swapped product's tiles can share its rows evenly, with
  /// hardly any padding. Each width is one more thing to compile as the rows vary, so it must gain more than a little,
  /// and several tiles take coarser ones.
  void considerFitted(int64_t rows) {
    constexpr int64_t mostRows = 2048, countsToTry = 4, leastWide = 64;
    constexpr double slowness = 1.04;
    int64_t all = pricer.rowsOfView();
    for (int64_t tiles = 1, tried = 0; all <= mostRows && tried < countsToTry; ++tiles) {
      int64_t multiple = tiles == 1 ? workload.instruction.fineColumnMultiple : target.columnMultiple;
      auto columns = static_cast<int64_t>(llvm::alignTo(llvm::divideCeilSigned(all, tiles), multiple));
      if (columns < leastWide)
        return;
      if (columns > target.maxColumns || !hasRegistersFor(columns))
        continue;
      ++tried;
      consider({.rows = rows, .columns = columns, .cluster = 1, .swap = 1}, slowness);
    }
  }

  void consider(Schedule schedule, double slowness = 1) {
    if (pricer.serializesTiles(schedule))
      return;
    schedule.stream = pricer.streamedOperand(schedule);
    byTime.emplace(pricer.microsecondsOf(schedule) * slowness, schedule);
    if (workload.parts > 1 || schedule.rebase || schedule.cluster != 1)
      return;
    auto considerCuts = [&](int64_t Schedule::*count) {
      Schedule cut = schedule;
      for (cut.*count = 2; pricer.hasRoomForParts(cut); cut.*count *= 2)
        byTime.emplace(pricer.microsecondsOf(cut) * slowness, cut);
    };
    if (workload.parts == 0)
      considerCuts(&Schedule::split);
    // A second launch joins the parts on all cores, which is quicker where there is only one wave.
    if (target.countsArrivals && !workload.forbidsParts && (workload.parts != 0 || !pricer.hasIdleCores(schedule)))
      considerCuts(&Schedule::parts);
  }

  const Workload &workload;
  const Target &target;
  const SchedulePricer &pricer;
  /// The elements of K that a step takes by default.
  int64_t step;
  std::multimap<double, Schedule> byTime;
};

/// How many of a view's rows are valid. Groups are uneven, so a tile in buffers has room for twice their mean.
int64_t usualRowsOf(const Workload &workload, std::span<const int64_t> sizes, const Target &target) {
  int64_t all = workload.rows.span.evaluate(sizes), rows = std::min(workload.rows.view.evaluate(sizes), all);
  if (!workload.groups || target.bufferBytes == 0)
    return rows;
  int64_t mean = llvm::divideCeilSigned(all, std::max<int64_t>(workload.groups->evaluate(sizes), 1));
  return std::min(rows, 2 * std::clamp<int64_t>(mean, 2, target.maxRows));
}

} // namespace

std::vector<Schedule> rankSchedules(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
                                    const tile::cost::Rates *rates) {
  if (!rates)
    return {workload.hasHints()
                ? Schedule()
                : scheduleForRows(usualRowsOf(workload, sizes, target), workload.columns.span.evaluate(sizes), target)};
  std::multimap<double, Schedule> byTime;
  auto fits = [&](const ProductOperand &operand) {
    int64_t most = std::max(kMostBytesAhead * 8 / tile::bit_width(workload.instruction.operand),
                            2 * operand.stored.value_or(0).evaluate(sizes));
    return operand.computation && operand.computation->elements.evaluate(sizes) <= most;
  };
  int64_t computed = (fits(workload.left) ? 1 : 0) | (fits(workload.right) ? 2 : 0);
  for (int64_t ahead = 0; ahead <= computed; ++ahead) {
    if (ahead & ~computed)
      continue;
    Workload rest = workload;
    double before = 0;
    for (auto [side, operand] : llvm::enumerate(std::array{&rest.left, &rest.right}))
      if (ahead >> side & 1) {
        ProductOperand::Computation computation = *operand->computation;
        before += SchedulePricer(workload, sizes, target, *rates)
                      .microsecondsToCompute(computation, static_cast<double>(computation.elements.evaluate(sizes)));
        *operand = {.stored = computation.elements};
      }
    SchedulePricer pricer(rest, sizes, target, *rates);
    Ranking ranking(rest, target, pricer);
    for (const auto &[time, schedule] : ranking.quickestFirst()) {
      Schedule own = schedule;
      own.ahead = ahead;
      byTime.emplace(before + time, own);
    }
  }
  auto schedules = llvm::make_second_range(byTime);
  return {schedules.begin(), schedules.end()};
}

} // namespace tilec
