#include "cost/SchedulePrice.h"

#include "passes/analysis/Instructions.h"
#include "passes/matmul/SplitDepth.h"

namespace tilec {
using tile::core::Expr;
using tile::cost::CoreWork;

namespace {

// These were fitted together, so that the schedule with the lowest price is near the quickest, to the times of 30,000
// pairs of a call and a schedule on an H200. docs/performance.md says how to check a change to them.

/// A profile's matrix rate is that of a long run at the power limit, with the waits for operands that are priced apart.
constexpr double kShareOfMatrixTime = 0.58;
/// One warpgroup alone has no other to run while it waits.
constexpr double kLoneMultiplying = 1.12, kLoneDecoding = 1.2, kLonePromotingWork = 1.7;
/// Simple operations for each factor of a sum, and for each element that goes to a buffer through registers.
constexpr double kWorkOfFactor = 2.2, kWorkOfStaging = 28;
/// Waits at each step, for scales that are loaded without a channel; and at each item, for warpgroups to add their
/// parts.
constexpr double kWaitsForScales = 0.38, kWaitsForGroups = 1.7;
/// What several cores read is partly fetched from memory again, since the cache has two halves.
constexpr double kShareReadAgain = 0.2;
/// A cluster takes time to start and end, and saves some power.
constexpr double kMicrosecondsOfCluster = 1, kShareSavedByCluster = 0.015;
constexpr double kMicrosecondsToSum = 1.8, kMicrosecondsOfPart = 0.15;
/// The launches that check the scales, and how much slower it is to convert to FP8 than to decode.
constexpr double kMicrosecondsToRebase = 13, kSlownessOfRebasing = 2.6;
/// Beside the widest sums, the powers that rebased rows were divided by do not fit the registers.
constexpr double kWaitsForSpills = 2;
/// The tiles that a group takes beyond its mean size, the items that the busiest core has beyond the mean, and the
/// share by which that mean may be off.
constexpr double kSpareTiles = 0.38, kSpareItems = 0.3, kSpreadOfItems = 0.1;
constexpr double kRoundsAtPowerLimit = 8;
/// For a part to store its result and count itself.
constexpr double kWaitsToJoin = 3;

/// These two were set later, from 4-bit layers of 14336x4096.
constexpr double kShareOfDecodingByWarps = 0.75, kShareOfOverlappedDecoding = 0.6;

/// The blocks of a launch that starts early go to the first SMs that are free. If the blocks are few, they crowd into
/// a few GPCs, and share those GPCs' way to memory. That shows in a long stream of weights.
constexpr double kSlownessOfCrowding = 3, kFewRows = 16, kManyWeights = 1 << 24;

constexpr double kBytesOfSum = 4, kBlockOfSums = 128;

} // namespace

SchedulePricer::SchedulePricer(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
                               const tile::cost::Rates &chip)
    : workload(workload), target(target), rates(chip), products(static_cast<double>(workload.products)) {
  // Another number of cores is taken to come with as much more memory bandwidth.
  rates.memory *= static_cast<double>(target.cores) / chip.cores;
  auto valueOf = [&](const Expr &expr) { return std::max(static_cast<double>(expr.evaluate(sizes)), 1.0); };
  auto axisOf = [&](const ProductAxis &axis) {
    return Axis{valueOf(axis.view), valueOf(axis.views), valueOf(axis.span)};
  };
  rows = axisOf(workload.rows);
  columns = axisOf(workload.columns);
  repeats = valueOf(workload.repeats);
  depth = valueOf(workload.depth);
  // The host never reads the groups' sizes, so the rows are taken to fall among them at random.
  double groups = workload.groups ? valueOf(*workload.groups) : 1;
  if (groups > 1)
    busyGroups = groups * -std::expm1(-rows.span / groups);
  rows.span /= busyGroups;

  leftRead = repeats * busyGroups * rows.span * depth;
  rightRead = repeats * busyGroups * columns.span * depth * products;
  leftStored = workload.left.stored ? valueOf(*workload.left.stored) : leftRead;
  rightStored = workload.right.stored ? valueOf(*workload.right.stored) : rightRead;
  leftRead = std::min(leftRead, leftStored);
  rightRead = std::min(rightRead, rightStored);
}

double SchedulePricer::tilesOfGroup(double height) const {
  double full = rows.span / std::min(height, rows.view);
  // No group has more rows than all have together.
  return std::min(full < 1 ? 1 + kSpareTiles * full * full : full + kSpareTiles, std::ceil(full * busyGroups));
}

SchedulePricer::Tiles SchedulePricer::tilesOf(const Schedule &schedule) const {
  auto height = static_cast<double>(schedule.rows), width = static_cast<double>(schedule.columns);
  if (schedule.swap)
    std::swap(height, width);
  auto along = [](const Axis &axis, double size) {
    return axis.views * std::ceil(std::min(axis.view, axis.span) / size);
  };
  return {workload.groups ? tilesOfGroup(height) : along(rows, height), along(columns, width)};
}

double SchedulePricer::bytesOfElement(const Schedule &schedule) const {
  return schedule.rebase ? 1 : tile::bit_width(workload.instruction.operand) / 8.0;
}

double SchedulePricer::partDepthOf(const Schedule &schedule) const {
  auto granule = static_cast<double>(granuleOfDepth(schedule));
  auto parts = static_cast<double>(std::max<int64_t>({workload.parts, schedule.split, 1}));
  return std::min(depth, std::ceil(depth / granule / parts) * granule);
}

bool SchedulePricer::decodesInRegisters(const Schedule &schedule) const {
  return schedule.swap && workload.right.encodedBits;
}

bool SchedulePricer::hasFewColumns(const Schedule &schedule) const {
  return decodesInRegisters(schedule) && schedule.columns <= kFewColumns && workload.right.encodedBits == 4 &&
         target.hasLoadRole && !workload.columnsAreContiguous;
}

int64_t SchedulePricer::stepsInBuffers(const Schedule &schedule) const {
  constexpr int64_t bulkBytes = 16;
  const ProductOperand &weights = workload.right;
  int64_t step = workload.factorsOfSums ? static_cast<int64_t>(kBlockOfSums) : schedule.depth;
  int64_t bits = tile::bit_width(workload.instruction.operand);
  int64_t rowBytes = step * (weights.encodedBits ? weights.encodedBits : bits) / 8 +
                     (weights.depthOfScales ? step * bulkBytes / weights.depthOfScales : 0);
  return target.bufferBytes / (schedule.rows * rowBytes * workload.products + schedule.columns * step * bits / 8);
}

bool SchedulePricer::hasAlignedScales() const {
  return !workload.right.depthOfScales || dividesDepth(workload.right.depthOfScales);
}

/// See passes/analysis/Instructions.h.
double SchedulePricer::blocksPerCoreOf(const Schedule &schedule) const {
  return !target.hasLoadRole && schedule.rows == target.rowMultiple ? 2 : 1;
}

/// See codegen/gpu/SplitDepthInBlock.cpp.
double SchedulePricer::groupsInBlockOf(const Schedule &schedule) const {
  if (!decodesInRegisters(schedule) || schedule.rows != target.rowMultiple)
    return 1;
  if (!hasAlignedScales() && schedule.depth >= workload.right.depthOfScales)
    return 1;
  int64_t most = std::clamp<int64_t>(128 / (schedule.columns * workload.products), 1, 4);
  return static_cast<double>(
      std::clamp<int64_t>(groupsForSlots(stepsInBuffers(schedule), workload.right.encodedBits), 1, most));
}

/// How much of the time that dequantising in registers would take is spent, and not hidden.
double SchedulePricer::shareOfDecoding(const Schedule &schedule) const {
  if (hasFewColumns(schedule))
    return kShareOfDecodingByWarps;
  if (!target.hasLoadRole || workload.right.encodedBits != 4)
    return 1;
  // Beyond half the widest tile, ever more is hidden by multiplies.
  double width = 2.0 * static_cast<double>(schedule.columns) / static_cast<double>(target.maxColumns);
  return std::lerp(1.0, kShareOfOverlappedDecoding, std::max(width - 1, 0.0));
}

CoreWork SchedulePricer::workOfItem(const Schedule &schedule) const {
  const ProductOperand &weights = workload.right;
  auto height = static_cast<double>(schedule.rows), width = static_cast<double>(schedule.columns);
  double bytes = bytesOfElement(schedule), partDepth = partDepthOf(schedule), sharing = groupsInBlockOf(schedule);
  bool isLone = schedule.rows < target.maxRows && sharing * blocksPerCoreOf(schedule) == 1;
  double weightBytes = decodesInRegisters(schedule) ? static_cast<double>(weights.encodedBits) / 8 : bytes;
  // Each of a pair holds half of the right operand. Cores that only share a copy each receive all of it.
  double sharers = target.pairsCores ? static_cast<double>(schedule.cluster) : 1;
  CoreWork item{.vector = height * width * workload.resultWork,
                .fetched = partDepth * (schedule.swap ? height * weightBytes * products + width * bytes / sharers
                                                      : height * bytes + width * bytes * products / sharers),
                .exchanged = height * width * (partDepth < depth ? kBytesOfSum : workload.resultBytes),
                .items = 1,
                .waits = sharing > 1 ? kWaitsForGroups : 0};
  item.matrix[schedule.rebase ? static_cast<size_t>(tile::f8e4m3) : workload.matrixType] =
      products * tile::cost::matrixWorkOf(height, width, partDepth, target.rowMultiple) * kShareOfMatrixTime *
      target.matrixSlowness * (isLone ? kLoneMultiplying : 1);

  double blocks = partDepth / kBlockOfSums, sums = products * height * width * blocks;
  if (isLone && (workload.instruction.promoteEvery || schedule.rebase))
    item.vector += sums * kLonePromotingWork;
  if (schedule.rebase && schedule.columns == target.maxColumns)
    item.waits += kWaitsForSpills;
  if (std::optional<int64_t> factors = workload.factorsOfSums) {
    item.vector += sums * static_cast<double>(*factors) * kWorkOfFactor;
    // Swapped, the weights' scales are two for each thread, and are fetched ahead.
    item.waits += blocks * kWaitsForScales * (!schedule.swap ? 1 : *factors > 1 ? width / 64 : 0);
  }
  if (decodesInRegisters(schedule)) {
    double step = workload.factorsOfSums ? kBlockOfSums : static_cast<double>(schedule.depth);
    double steps = std::ceil(partDepth / step);
    item.vector += products * height * steps * step * weights.decodingWork * shareOfDecoding(schedule) *
                   (isLone || (!target.hasLoadRole && sharing == 1) ? kLoneDecoding : 1);
    if (weights.depthOfScales &&
        ((schedule.depth < weights.depthOfScales && !copiesNarrowScales(target)) || !hasAlignedScales()))
      item.waits += steps * kWaitsForScales / sharing;
  } else if (weights.encodedBits && !weights.isDecodedAhead) {
    item.vector += products * width * partDepth * kWorkOfStaging;
  }
  if (const auto &left = workload.left.computation) {
    double elements = (schedule.swap ? width : height) * partDepth;
    bool isStaged = schedule.swap || !workload.instruction.leftInRegisters;
    item.vector += elements * (left->work + (isStaged ? kWorkOfStaging : 0));
    item.fetched += elements * (left->bits / 8 - bytes);
  }
  if (weights.computation && !decodesInRegisters(schedule))
    item.vector += products * (schedule.swap ? height : width) * partDepth *
                   (weights.computation->work + (weights.encodedBits ? 0 : kWorkOfStaging));
  item.waits /= blocksPerCoreOf(schedule);
  item.items /= blocksPerCoreOf(schedule);
  return item;
}

double SchedulePricer::memoryBytesOf(const Schedule &schedule) const {
  const ProductOperand &weights = workload.right;
  auto [down, across] = tilesOf(schedule);
  auto readBy = [](double tiles) { return 1 + kShareReadAgain * (1 - 1 / tiles); };
  double bytes = bytesOfElement(schedule);
  bool readsEncoded = weights.encodedBits && (schedule.swap || !weights.isDecodedAhead);
  double rightBytes = rightRead * (readsEncoded ? static_cast<double>(weights.encodedBits) / 8 : bytes);
  // Work is ordered in bands only by the two innermost loops. If those cut a view, each row of views starts afresh.
  bool sweepsAgain = (down > rows.views || across > columns.views) && rightBytes > rates.cacheBytes;
  return leftRead * bytes * readBy(across) + rightBytes * std::max(readBy(down), sweepsAgain ? rows.views : 1) +
         repeats * busyGroups * rows.span * columns.span * workload.resultBytes;
}

/// The launches that decode whole operands.
double SchedulePricer::microsecondsAhead(const Schedule &schedule) const {
  auto decode = [&](const ProductOperand &operand, double elements) {
    if (!operand.encodedBits || !operand.isDecodedAhead)
      return 0.0;
    double bytes = elements * (static_cast<double>(operand.encodedBits) / 8 + bytesOfElement(schedule));
    return rates.nextLaunchUs + priceOf({.memoryBytes = bytes}, rates).total;
  };
  double time = decode(workload.left, leftStored) + (schedule.swap ? 0 : decode(workload.right, rightStored));
  return schedule.rebase ? time * kSlownessOfRebasing + kMicrosecondsToRebase : time;
}

/// How many items the busiest core is priced for, where `share` is the mean.
double SchedulePricer::roundsOf(double share) const {
  // A long run is held back by power, which idle cores leave to the others.
  if (share >= kRoundsAtPowerLimit)
    return share + (workload.groups ? kSpareItems : (std::ceil(share) - share) / 2);
  // With groups, the number of items is a guess.
  double spread = workload.groups ? kSpreadOfItems : 0;
  return (std::ceil(share * (1 - spread)) + std::ceil(share) + std::ceil(share * (1 + spread))) / 3;
}

/// A cluster lies along the axis that leaves the larger operand to share, if the host knows its length.
bool SchedulePricer::clustersRows(const Schedule &schedule) const {
  return (target.pairsCores || schedule.columns * workload.products >= schedule.rows) && !workload.groups;
}

double SchedulePricer::microsecondsOf(const Schedule &schedule) const {
  auto [down, across] = tilesOf(schedule);
  auto cluster = static_cast<double>(schedule.cluster);
  double &clustered = clustersRows(schedule) ? down : across;
  clustered = std::ceil(clustered / cluster) * cluster;
  double parts = std::ceil(depth / partDepthOf(schedule));
  double share = repeats * busyGroups * down * across * parts / static_cast<double>(target.cores);

  tile::cost::LaunchWork work{.memoryBytes = memoryBytesOf(schedule)};
  double joined = partsOfLastWave(schedule);
  work.busiest.add(workOfItem(schedule), joined > 1 ? std::floor(share) + 1 / joined : roundsOf(share));
  // One core reads every part of its item.
  if (joined > 1)
    work.busiest.add(
        {.exchanged = (joined + 1) * products * static_cast<double>(schedule.rows * schedule.columns) * kBytesOfSum,
         .waits = kWaitsToJoin + joined},
        1);
  if (workload.follows && schedule.stream && target.hasLoadRole && rows.span <= kFewRows && rightRead >= kManyWeights)
    work.busiest.fetched *= kSlownessOfCrowding;
  double time = priceOf(work, rates).total;
  if (schedule.cluster > 1)
    time += kMicrosecondsOfCluster - time * kShareSavedByCluster;
  if (workload.parts > 1 || schedule.split > 1)
    time += kMicrosecondsToSum + parts * kMicrosecondsOfPart +
            priceOf({.memoryBytes = parts * rows.span * columns.span * kBytesOfSum}, rates).total;
  return time + microsecondsAhead(schedule);
}

double SchedulePricer::partsOfLastWave(const Schedule &schedule) const {
  auto [down, across] = tilesOf(schedule);
  double cores = static_cast<double>(target.cores) * blocksPerCoreOf(schedule);
  double inLastWave = std::fmod(repeats * down * across, cores);
  return workload.groups || inLastWave == 0
             ? 1
             : std::max(std::min(std::floor(cores / inLastWave), static_cast<double>(schedule.parts)), 1.0);
}

double SchedulePricer::microsecondsToCompute(const ProductOperand::Computation &operand, double elements) const {
  tile::cost::LaunchWork work{.memoryBytes =
                                  elements * (operand.bits + tile::bit_width(workload.instruction.operand)) / 8};
  work.busiest.vector = elements * operand.work / static_cast<double>(target.cores);
  return rates.nextLaunchUs + priceOf(work, rates).total;
}

bool SchedulePricer::serializesTiles(const Schedule &schedule) const {
  auto [down, across] = tilesOf(schedule);
  auto isSerial = [](const ProductOperand &operand) { return operand.computation && operand.computation->isSerial; };
  return (isSerial(workload.left) && across > 1) || (isSerial(workload.right) && down > 1);
}

bool SchedulePricer::hasIdleCores(const Schedule &schedule) const {
  auto [down, across] = tilesOf(schedule);
  return repeats * down * across < static_cast<double>(target.cores);
}

bool SchedulePricer::hasRoomForParts(const Schedule &schedule) const {
  constexpr double leastPartDepth = 512;
  auto [down, across] = tilesOf(schedule);
  auto parts = static_cast<double>(std::max(schedule.split, schedule.parts));
  if (schedule.parts)
    return 2 * partsOfLastWave(schedule) > parts && depth >= parts * leastPartDepth;
  return down * across * parts <= static_cast<double>(target.cores) && depth >= parts * leastPartDepth;
}

int64_t SchedulePricer::streamedOperand(const Schedule &schedule) const {
  constexpr double elementsWorthStreaming = 1 << 22;
  if (repeats > 1 || workload.groups || std::max(rows.span, columns.span) * depth < elementsWorthStreaming)
    return 0;
  auto [down, across] = tilesOf(schedule);
  if (schedule.swap)
    std::swap(down, across);
  // A cluster reads the operand that it shares just once.
  if (clustersRows(schedule))
    down = std::ceil(down / static_cast<double>(schedule.cluster));
  return across == 1 ? 1 : down == 1 ? 2 : 0;
}

} // namespace tilec
