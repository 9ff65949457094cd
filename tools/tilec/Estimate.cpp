// The commands shapes and estimate.
#include "core/Files.h"
#include "core/Overwrites.h"
#include "core/Text.h"
#include "runtime/Internals.h"
#include "tools/tilec/Chain.h"
#include "tools/tilec/Commands.h"

#include <iomanip>
#include <iostream>

namespace tile::cli {
namespace {

using core::jsonString;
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

std::string jsonList(const auto &items, const auto &jsonOf) {
  std::string text;
  for (const auto &item : items)
    text += (text.empty() ? "" : ", ") + jsonOf(item);
  return "[" + text + "]";
}

std::string jsonOf(const ChainStep &step) {
  auto typed = [](DType type, const std::vector<int64_t> &shape) {
    return ", \"type\": " + jsonString(name_of(type)) + ", \"shape\": " + describeShape(shape) + "}";
  };
  return "{\"op\": " + jsonString(step.name()) + ", \"outputs\": " +
         jsonList(step.shapes.outputs,
                  [&](const Argument &output) {
                    const auto &array = std::get<Array>(output.value);
                    return "{\"name\": " + jsonString(output.name) + typed(array.dtype(), array.shape());
                  }) +
         ", \"intermediates\": " +
         jsonList(step.shapes.intermediates,
                  [&](const Intermediate &each) {
                    return "{\"op\": " + jsonString(each.op) + ", \"location\": " + jsonString(each.location) +
                           typed(each.type, each.shape);
                  }) +
         "}";
}

} // namespace

void shapes(std::span<char *const> words) {
  std::vector<ChainStep> steps = parseChain("shapes", words, {"--arg", "--json"});
  if (flagOf(steps, &Options::json)) {
    std::cout << "{\"steps\": " << jsonList(steps, jsonOf) << "}\n";
    return;
  }
  auto row = [](const std::string &name, DType type, const std::vector<int64_t> &shape, const std::string &where) {
    std::cout << "  " << std::left << std::setw(15) << name << " " << std::setw(27)
              << std::string(name_of(type)) + describeShape(shape) << " " << where << "\n";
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
    std::string text = whole.json();
    if (estimates.size() > 1)
      text.insert(text.size() - 1, ", \"steps\": " + jsonList(estimates, std::mem_fn(&Estimate::json)));
    std::cout << text << "\n";
    return;
  }
  for (size_t i = 0; estimates.size() > 1 && i < estimates.size(); ++i)
    std::cout << estimates[i].table() << "\n";
  std::cout << whole.table();
}

} // namespace tile::cli
