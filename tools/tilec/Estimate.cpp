// The commands shapes and estimate.
#include "core/Files.h"
#include "core/Overwrites.h"
#include "frontend/estimates/Json.h"
#include "runtime/Internals.h"
#include "tools/tilec/Chain.h"
#include "tools/tilec/Commands.h"

#include <fmt/core.h>

#include <iostream>

namespace tile::cli {
namespace {

using runtime::describeShape;

/// A flag that is for the whole chain may stand at any step.
template <typename Value> Value flagOf(const std::vector<ChainStep> &steps, Value Options::*flag) {
  Value found{};
  for (const ChainStep &step : steps) {
    if (step.options.*flag != Value() && found != Value() && step.options.*flag != found)
      throw UsageError("a flag that is for the whole chain has two values");
    found = step.options.*flag != Value() ? step.options.*flag : found;
  }
  return found;
}

} // namespace

void shapes(std::span<char *const> words) {
  std::vector<ChainStep> steps = parseChain("shapes", words, {"--arg", "--json"});
  if (flagOf(steps, &Options::json)) {
    std::vector<std::pair<std::string, Shapes>> named;
    named.reserve(steps.size());
    for (const ChainStep &step : steps)
      named.emplace_back(step.name(), step.shapes);
    std::cout << tilec::jsonOfShapes(named) << "\n";
    return;
  }
  auto row = [](const std::string &name, DType type, const std::vector<int64_t> &shape, const std::string &where) {
    std::cout << fmt::format("  {:<15} {:<27} {}\n", name, std::string(name_of(type)) + describeShape(shape), where);
  };
  for (const ChainStep &step : steps) {
    std::cout << step.name() << "\n";
    for (const Intermediate &each : step.shapes.intermediates)
      row(each.op, each.type, each.shape, each.location);
    for (const Argument &output : step.shapes.outputs)
      row(output.name, std::get<Array>(output.value).dtype(), std::get<Array>(output.value).shape(), "output");
  }
}

void estimate(std::span<char *const> words) {
  std::vector<ChainStep> steps =
      parseChain("estimate", words, {"--arg", "--json", "--profile", "--device", "--svg", "--no-measurements"});
  std::string name = flagOf(steps, &Options::profile), device = flagOf(steps, &Options::device);
  if (!name.empty() && !device.empty())
    throw UsageError("estimate takes --profile or --device, not both");
  Profile profile = name.empty() ? Profile::of(deviceOf({.device = device})) : Profile::load(name);
  EstimateOptions options{.use_measurements = !flagOf(steps, &Options::ignoresMeasurements)};
  std::vector<Estimate> estimates;
  estimates.reserve(steps.size());
  for (const ChainStep &step : steps)
    estimates.push_back(
        std::visit([&](const auto &op) { return tile::estimate(op, step.arguments, profile, options); }, step.op));

  if (std::string path = flagOf(steps, &Options::plot); !path.empty()) {
    core::refuseOverwrites({path});
    core::replaceFile(path, [&](std::ostream &stream) { stream << roofline_svg(estimates, profile); });
  }
  Estimate whole = estimates.size() == 1 ? estimates[0] : total_of(estimates);
  if (flagOf(steps, &Options::json)) {
    std::cout << tilec::jsonOfEstimates(whole, estimates) << "\n";
    return;
  }
  for (size_t i = 0; estimates.size() > 1 && i < estimates.size(); ++i)
    std::cout << estimates[i].table() << "\n";
  std::cout << whole.table();
}

} // namespace tile::cli
