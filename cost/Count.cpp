#include "cost/Count.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace tile::cost {
namespace {

using Kind = Step::Kind;

constexpr int64_t kUnknown = INT32_MAX;
/// The most shares and iterations that are looked at, in a launch and in one run of a loop.
constexpr int64_t kShareSamples = 320, kTripSamples = 32, kInnermostSamples = 4, kMostCarriedTrips = 4096;
constexpr int64_t kRoughShareSamples = 16, kRoughTripSamples = 8;

/// Visits at most `most` of so many positions, with how many each stands for. The ends stand only for themselves.
/// Without `random` they are evenly spaced, which is exact for work that rises steadily.
void sample(int64_t count, int64_t most, std::minstd_rand *random, const auto &visit) {
  if (count <= most) {
    for (int64_t position = 0; position < count; ++position)
      visit(position, 1.0);
    return;
  }
  visit(0, 1.0);
  int64_t strata = most - 2;
  double width = static_cast<double>(count - 2) / static_cast<double>(strata);
  // Each anywhere in its stretch, so that they do not fall in step with the rows of a grid.
  for (int64_t stratum = 0; stratum < strata; ++stratum) {
    double place =
        static_cast<double>(stratum) + (random ? static_cast<double>((*random)()) / std::minstd_rand::modulus : 0.5);
    visit(1 + std::min(static_cast<int64_t>(place * width), count - 3), width);
  }
  visit(count - 1, 1.0);
}

class Counter {
public:
  Counter(const CountPlan &plan, std::span<const int64_t> frame, const Contents &contents, const Rates &rates,
          CountOptions options)
      : plan(plan), frame(frame), contents(contents), rates(rates), options(options), values(plan.registers),
        isInCache(plan.tensors.size()) {}

  LaunchCount runOwnWork() {
    total = {.matrixOperations = std::vector<double>(plan.sites.size())};
    jitter = nullptr;
    walk(plan.ownWork, 1);
    return total;
  }

  LaunchCount run(const CountPlan::Launch &launch, int64_t shares) {
    total = {.operations = std::vector<double>(plan.operationNames.size()),
             .launch = static_cast<size_t>(&launch - plan.launches.data()),
             .matrixOperations = std::vector<double>(plan.sites.size()),
             .spilledBytes = std::vector<double>(plan.sites.size())};
    traffic.assign(plan.tensors.size(), {});
    CoreWork mean, greatest;
    double longest = -1;
    sample(shares, options.isRough ? kRoughShareSamples : kShareSamples, jitter, [&](int64_t share, double times) {
      own = {};
      shareWeight = times;
      values[launch.share] = share;
      walk(launch.steps, 1);
      mean.add(own, times / static_cast<double>(shares));
      if (double time = priceOf({own}, rates).total; time > longest) {
        longest = time;
        greatest = own;
      }
    });
    // Shares that outnumber the cores go to whichever is free, so only the last is out of balance.
    double rounds = std::ceil(static_cast<double>(shares) / rates.cores);
    CoreWork &busiest = total.work.busiest;
    busiest.add(mean, rounds - 1);
    busiest.add(greatest, 1);
    busiest.waits /= std::min(rounds, launch.together);
    total.even.add(mean, static_cast<double>(shares) / rates.cores);
    total.even.waits /= std::min(rounds, launch.together);
    total.work.memoryBytes = memoryBytes();
    total.work.startingWaits = launch.startingWaits;
    return total;
  }

private:
  struct Traffic {
    double loaded = 0, stored = 0, spilled = 0;
  };

  double elementsOf(int tensor) const {
    double elements = 1;
    for (const core::Expr &size : plan.tensors[tensor].shape)
      elements *= static_cast<double>(size.evaluate(frame));
    return elements;
  }

  /// Each byte that is touched moves once, but for those that an earlier launch left in the cache.
  double memoryBytes() {
    double moved = 0;
    for (int tensor = 0; tensor < std::ssize(traffic); ++tensor) {
      double size = elementsOf(tensor) * plan.tensors[tensor].elementBytes;
      double distinct = gathered.contains(tensor) ? std::min(size, gathered[tensor]) : size;
      bool stays = plan.tensors[tensor].name.empty() && size <= rates.cacheBytes / 4;
      // Spills use the same addresses again and again, which is free only while those stay in the cache.
      moved += size > rates.cacheBytes ? std::max(traffic[tensor].spilled - 2 * size, 0.0) : 0;
      moved += (isInCache[tensor] ? 0 : std::min(traffic[tensor].loaded, distinct)) +
               (stays ? 0 : std::min(traffic[tensor].stored, size));
      isInCache[tensor] = isInCache[tensor] || (stays && traffic[tensor].stored > 0);
    }
    gathered.clear();
    return moved;
  }

  void walk(const std::vector<Step> &steps, double times) {
    for (const Step &step : steps) {
      auto at = [&](size_t operand) { return values[step.operands[operand]]; };
      int64_t &result = values[step.result];
      switch (step.kind) {
      case Kind::Host:
        result = step.host.evaluate(frame);
        break;
      case Kind::Arithmetic:
        result = core::apply(step.op, at(0), at(1));
        break;
      case Kind::Less:
        result = at(0) < at(1);
        break;
      case Kind::Equal:
        result = at(0) == at(1);
        break;
      case Kind::Guard:
        result = at(0) >= 0 && at(0) < at(1) ? INT64_MAX : 0;
        break;
      case Kind::Select:
        result = at(0) ? at(1) : at(2);
        break;
      case Kind::Read:
        result = read(step);
        break;
      case Kind::Loop:
        loop(step, times);
        break;
      case Kind::Branch:
        enter(step, step.blocks[at(0) ? 0 : 1], times);
        break;
      case Kind::Compute:
        own.add(step.work, times);
        total.operations[step.operationKind] += step.operations * times * shareWeight;
        total.bufferBytes += step.bufferBytes * times * shareWeight;
        if (step.site >= 0)
          total.matrixOperations[step.site] += step.operations * times * shareWeight;
        break;
      case Kind::Matmul:
        total.matrixOperations[step.site] += times * paddedOperationsOf(step);
        break;
      case Kind::Transfer:
        transfer(step, times);
        break;
      }
    }
  }

  /// The back end may have exchanged the operands, so rows and columns are padded whichever way is less.
  double paddedOperationsOf(const Step &step) const {
    auto padded = [&](size_t operand, int64_t side) {
      return std::ceil(std::max(static_cast<double>(values[step.operands[operand]]), 0.0) / static_cast<double>(side)) *
             static_cast<double>(side);
    };
    auto [rows, columns, depth] = plan.sites[step.site].tile;
    size_t last = step.operands.size() - 1;
    double operations =
        2 * padded(0, depth) *
        std::min(padded(last - 1, rows) * padded(last, columns), padded(last - 1, columns) * padded(last, rows));
    for (size_t batch = 1; batch + 1 < last; ++batch)
      operations *= padded(batch, 1);
    return operations;
  }

  void enter(const Step &step, const Step::Block &block, double times) {
    walk(block.steps, times);
    carry(step, block.yielded);
  }

  void carry(const Step &step, std::span<const Register> sources) {
    passing.clear();
    for (Register source : sources)
      passing.push_back(values[source]);
    for (size_t i = 0; i < passing.size(); ++i)
      values[step.carried[i]] = passing[i];
  }

  void loop(const Step &step, double times) {
    int64_t first = values[step.operands[0]], end = values[step.operands[1]], stride = values[step.operands[2]];
    carry(step, std::span(step.operands).subspan(3));
    if (end <= first || stride <= 0)
      return;
    uint64_t span = static_cast<uint64_t>(end) - first;
    if (!guessed.empty() && span >= kUnknown / 2 && span / stride >= 1 << 16)
      throw Error(
          fmt::format("how long a loop is depends on the values in {}, so give that argument with its data", guessed));
    auto trips = static_cast<int64_t>(std::min<uint64_t>((span - 1) / stride + 1, INT64_MAX));
    const Step::Block &body = step.blocks[0];
    bool isInnermost = std::ranges::all_of(body.steps, [](const Step &inner) { return inner.blocks.empty(); });
    int64_t most = !step.carried.empty() ? kMostCarriedTrips
                   : isInnermost         ? kInnermostSamples
                   : options.isRough     ? kRoughTripSamples
                                         : kTripSamples;
    // Samples multiply down a nest, so the inner loops of a deep one get fewer.
    most = std::max(std::min(most, kMostVisits / visits), kInnermostSamples);
    int64_t outside = std::exchange(visits, std::min(visits * std::min(most, trips), kMostVisits));
    sample(trips, most, jitter, [&](int64_t trip, double weight) {
      values[step.result] = static_cast<int64_t>(first + static_cast<uint64_t>(trip) * stride);
      enter(step, body, times * weight);
    });
    visits = outside;
  }

  int64_t read(const Step &step) {
    const CountPlan::Tensor &tensor = plan.tensors[step.tensor];
    int64_t offset = 0, position = 0, size = 1;
    for (size_t axis = 0; axis < step.operands.size() && !step.isReshaped; ++axis) {
      position = values[step.operands[axis]];
      size = tensor.shape[axis].evaluate(frame);
      if (position < 0 || position >= size)
        return 0;
      offset = offset * size + position;
    }
    const std::vector<int64_t> *elements = tensor.name.empty() ? nullptr : contents(tensor.name);
    if (elements && !step.isReshaped)
      return (*elements)[offset];
    Spread::Kind kind = step.isReshaped ? Spread::Largest : step.spread.kind;
    if (assumed.insert(&step).second)
      noteAssumption(tensor.name.empty() ? "a temporary" : fmt::format("'{}'", tensor.name), kind);
    if (kind == Spread::Largest)
      return kUnknown;
    if (kind == Spread::Lengths)
      return step.spread.extent.evaluate(frame);
    double width = static_cast<double>(step.spread.extent.evaluate(frame)) /
                   static_cast<double>(std::max<int64_t>(size - (kind == Spread::Bounds), 1));
    auto startOf = [&](int64_t group) { return std::llround(width * static_cast<double>(group)); };
    return kind == Spread::Sizes ? startOf(position + 1) - startOf(position) : startOf(position);
  }

  void noteAssumption(const std::string &tensor, Spread::Kind kind) {
    if (kind == Spread::Largest)
      guessed = tensor;
    total.assumptions.insert(fmt::format("the values in {} are not known, so {}", tensor,
                                         kind <= Spread::Lengths ? "each is taken to be as large as can be"
                                                                 : "they are taken to spread the work evenly"));
  }

  void transfer(const Step &step, double times) {
    if (options.omitsSpills && step.site >= 0)
      return;
    double bytes = step.elementBytes * step.rows;
    for (size_t axis = 0; axis < step.sides.size(); ++axis)
      bytes *= static_cast<double>(std::clamp<int64_t>(values[step.operands[axis]], 0, step.sides[axis]));
    own.fetched += step.work.fetched * times * bytes;
    own.exchanged += step.work.exchanged * times * bytes;
    double all = times * bytes * shareWeight;
    if (step.site >= 0) {
      total.spilledBytes[step.site] += all;
      traffic[step.tensor].spilled += all;
    }
    total.cacheBytes += all / step.sharers;
    (step.isStore ? traffic[step.tensor].stored : traffic[step.tensor].loaded) += all;
    if (const CountPlan::Tensor &tensor = plan.tensors[step.tensor];
        step.chooser >= 0 && !gathered.contains(step.tensor))
      gathered[step.tensor] =
          elementsOf(step.chooser) * static_cast<double>(tensor.shape.back().evaluate(frame)) * tensor.elementBytes;
  }

  static constexpr int64_t kMostVisits = 1024;

  const CountPlan &plan;
  std::span<const int64_t> frame;
  const Contents &contents;
  const Rates &rates;
  CountOptions options;
  std::vector<int64_t> values, passing;
  std::vector<bool> isInCache;
  /// The last tensor whose values were wanted and not known.
  std::string guessed;
  std::set<const Step *> assumed;

  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): a call should always get the same count.
  std::minstd_rand *jitter = &random;
  LaunchCount total;
  std::vector<Traffic> traffic;
  /// For a tensor whose rows are gathered, the bytes of all the rows that are asked for.
  std::map<int, double> gathered;
  CoreWork own;
  double shareWeight = 1;
  /// How many times the loop at hand is entered for one share.
  int64_t visits = 1;
};

} // namespace

std::vector<LaunchCount> count(const CountPlan &plan, std::span<const int64_t> frame, const Contents &contents,
                               const Rates &rates, const CountOptions &options) {
  Counter counter(plan, frame, contents, rates, options);
  std::vector<LaunchCount> counts;
  for (const CountPlan::Launch &launch : plan.launches)
    if (int64_t shares = launch.shares.evaluate(frame); shares > 0)
      counts.push_back(counter.run(launch, shares));
  return counts;
}

LaunchCount countOwnWork(const CountPlan &plan, std::span<const int64_t> frame, const Contents &contents,
                         const Rates &rates) {
  return Counter(plan, frame, contents, rates, {.isRough = true}).runOwnWork();
}

} // namespace tile::cost
