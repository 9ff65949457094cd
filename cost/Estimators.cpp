#include "cost/Estimators.h"

#include "core/Fork.h"
#include "core/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tile {
namespace {

struct Registry {
  core::Mutex mutex;
  /// By op and profile.
  std::map<std::pair<std::string, std::string>, Estimator> estimators;
};

Registry &registry() {
  static Registry only;
  return only;
}

} // namespace

void register_estimator(const std::string &op, Estimator estimator, const EstimatorOptions &options) {
  if (!estimator)
    throw Error(fmt::format("the estimator for '{}' is an empty function", op));
  std::scoped_lock lock(registry().mutex);
  Estimator &entry = registry().estimators[{op, options.profile}];
  if (entry && !options.override)
    throw Error(
        fmt::format("an estimator for '{}' on {} is already registered; pass {{.override = true}} to replace it", op,
                    options.profile.empty() ? "all profiles" : options.profile));
  entry = std::move(estimator);
}

void cost::applyEstimator(Estimate &estimate, const Arguments &arguments, const Profile &profile) {
  std::unique_lock lock(registry().mutex);
  const auto &estimators = registry().estimators;
  auto found = estimators.find({estimate.op, profile.name});
  found = found != estimators.end() ? found : estimators.find({estimate.op, ""});
  if (found == estimators.end())
    return;
  Estimator estimator = found->second;
  lock.unlock();
  double time = estimator(estimate, arguments, profile);
  if (!std::isfinite(time) || time < 0)
    throw Error(fmt::format("the estimator for '{}' gave {}, which is no time", estimate.op, time));
  estimate.time_us = time;
  estimate.source = "estimator";
}

void cost::summarize(Estimate &estimate) {
  for (auto *numbers : {&estimate.limits_us, &estimate.operations, &estimate.bytes})
    std::erase_if(*numbers, [](const auto &entry) { return entry.second == 0; });
  auto greatest = std::ranges::max_element(estimate.limits_us, {}, [](const auto &entry) { return entry.second; });
  estimate.bound = greatest == estimate.limits_us.end() ? "" : greatest->first;
}

Estimate total_of(const std::vector<Estimate> &estimates) {
  Estimate total{.op = "total"};
  for (const Estimate &each : estimates) {
    total.source = &each == &estimates.front() || each.source == total.source ? each.source : "mixed";
    total.profile = each.profile;
    total.time_us += each.time_us;
    total.launches += each.launches;
    for (auto member : {&Estimate::limits_us, &Estimate::operations, &Estimate::bytes})
      for (const auto &[name, number] : each.*member)
        (total.*member)[name] += number;
    for (const std::string &note : each.notes)
      total.notes.push_back(fmt::format("{}: {}", each.op, note));
  }
  cost::summarize(total);
  return total;
}

} // namespace tile
