#include "cost/Losses.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tile::cost {
namespace {

/// A loss is worth a warning from this many microseconds, and this part of its launch's time.
constexpr double kLeastLoss = 50, kLeastPartOfLaunch = 0.2;
/// The model is least sure of launches that mostly wait.
constexpr double kLeastLossOfIdleCores = 100;
/// A program that multiplies in f32 mostly means to.
constexpr double kLeastLossOfSlowType = 1000;
/// Counts are sampled, and a smaller excess may be no more than that.
constexpr double kLeastRepeats = 1.5;

std::string describeTime(double microseconds) {
  return microseconds < 1e3   ? fmt::format("{:.0f} us", microseconds)
         : microseconds < 1e6 ? fmt::format("{:.1f} ms", microseconds / 1e3)
                              : fmt::format("{:.1f} s", microseconds / 1e6);
}

/// Each cause is sized by pricing the launch again without it.
class LaunchJudge {
public:
  LaunchJudge(const CountPlan &plan, const LaunchCount &count, const Rates &rates)
      : plan(plan), count(count), rates(rates), time(priceOf(count.work, rates).total) {}

  /// `repeats` has, by site, how many times the program's own arithmetic is done.
  void judgeRepeats(std::span<const double> repeats) {
    double all = 0, excess = 0, worst = 0;
    size_t culprit = 0;
    for (size_t site = 0; site < repeats.size(); ++site) {
      double wasted = repeats[site] < kLeastRepeats ? 0 : count.matrixOperations[site] * (1 - 1 / repeats[site]);
      all += count.matrixOperations[site];
      excess += wasted;
      culprit = wasted > worst ? site : culprit;
      worst = std::max(worst, wasted);
    }
    if (excess == 0)
      return;
    LaunchWork work = count.work;
    // Its operands are fetched again too, and whatever follows it is done again.
    work.busiest.add(count.work.busiest, -excess / all);
    consider(
        work, culprit,
        fmt::format(
            "this matmul is computed {:.1f} times over, since the results that need it do not fit on chip together",
            repeats[culprit]),
        "use smaller views, or store its result in a temporary");
  }

  void judgeIdleCores() {
    double busy = rates.cores * priceOf({count.even}, rates).total / priceOf({count.work.busiest}, rates).total;
    LaunchWork work = count.work;
    work.busiest = count.even;
    if (busy < rates.cores / 3.0 && priceOf(work, rates).total < time / 2)
      consider(work, plan.launches[count.launch].site,
               fmt::format("this launch keeps only {:.0f} of {} SMs busy", std::max(busy, 1.0), rates.cores),
               "give it more iterations that do not depend on each other", kLeastLossOfIdleCores);
  }

  void judgeTensorCores() {
    auto missed = [&](size_t site) { return plan.sites[site].missesTensorCores ? count.matrixOperations[site] : 0; };
    size_t culprit = 0;
    for (size_t site = 0; site < plan.sites.size(); ++site)
      culprit = missed(site) > missed(culprit) ? site : culprit;
    if (missed(culprit) == 0)
      return;
    LaunchWork work = count.work;
    auto &matrix = work.busiest.matrix;
    matrix[static_cast<size_t>(bf16)] += std::exchange(matrix[static_cast<size_t>(f32)], 0);
    consider(work, culprit, "this matmul multiplies in f32, and so does not use the tensor cores",
             "set tf32, or cast both operands to bf16 or to f16, if that is precise enough", kLeastLossOfSlowType);
  }

  void judgeWorkspace(const LaunchCount &without) {
    auto culprit = std::ranges::max_element(count.spilledBytes);
    if (*culprit > 0)
      consider(without.work, culprit - count.spilledBytes.begin(),
               fmt::format("this tile goes through the workspace inside a loop, which moves {:.0f} MB", *culprit / 1e6),
               "a smaller view may stay on chip");
  }

  std::optional<Loss> greatest;

private:
  void consider(const LaunchWork &without, size_t site, const std::string &cause, const char *remedy,
                double least = kLeastLoss) {
    double lost = time - priceOf(without, rates).total;
    if (lost < std::max({least, kLeastPartOfLaunch * time, mostLost}))
      return;
    mostLost = lost;
    greatest = {plan.sites[site].place, fmt::format("{}; that costs about {} of the launch's {}; {}", cause,
                                                    describeTime(lost), describeTime(time), remedy)};
  }

  const CountPlan &plan;
  const LaunchCount &count;
  const Rates &rates;
  double time, mostLost = 0;
};

std::vector<double> repeatsOf(const CountPlan &plan, std::span<const LaunchCount> counts, const LaunchCount &own) {
  std::vector<double> repeats(plan.sites.size());
  for (size_t site = 0; site < repeats.size(); ++site)
    for (const LaunchCount &count : counts)
      repeats[site] += own.matrixOperations[site] > 0 ? count.matrixOperations[site] / own.matrixOperations[site] : 0;
  return repeats;
}

} // namespace

std::vector<Loss> findLosses(const CountPlan &plan, std::span<const int64_t> frame, const Rates &rates) try {
  Contents unknown = [](const std::string &) { return nullptr; };
  std::vector<LaunchCount> counts = count(plan, frame, unknown, rates, {.isRough = true}), withoutSpills;
  auto isLarge = [&](const LaunchCount &count) { return priceOf(count.work, rates).total >= kLeastLoss; };
  if (std::ranges::none_of(counts, isLarge))
    return {};
  std::vector<double> repeats = repeatsOf(plan, counts, countOwnWork(plan, frame, unknown, rates));
  if (std::ranges::any_of(counts, [](const LaunchCount &count) { return std::ranges::max(count.spilledBytes) > 0; }))
    withoutSpills = count(plan, frame, unknown, rates, {.isRough = true, .omitsSpills = true});
  std::vector<Loss> losses;
  for (size_t number = 0; number < counts.size(); ++number) {
    LaunchJudge judge(plan, counts[number], rates);
    judge.judgeRepeats(repeats);
    judge.judgeIdleCores();
    judge.judgeTensorCores();
    if (!withoutSpills.empty())
      judge.judgeWorkspace(withoutSpills[number]);
    if (judge.greatest)
      losses.push_back(*judge.greatest);
  }
  return losses;
} catch (const Error &) {
  // Only the data can say how long some loop is.
  return {};
}

} // namespace tile::cost
