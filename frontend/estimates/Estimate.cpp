#include "tile/estimate.h"

#include "core/Files.h"
#include "core/Serialize.h"
#include "core/Text.h"
#include "cost/Estimators.h"
#include "frontend/Call.h"
#include "frontend/estimates/Described.h"
#include "frontend/estimates/Model.h"
#include "io/CacheFolder.h"
#include "io/Json.h"
#include "jit/Context.h"
#include "runtime/Internals.h"

#include <fmt/core.h>

#include <filesystem>

using namespace tilec;

namespace tile {
namespace {

constexpr int64_t kMeasurementFormat = 1;

/// Where the time of a call on a chip is kept. A tensor that steers it, such as group sizes, is part of the call.
std::string measurementPath(const CountedCall &call, const std::string &chip) {
  const auto &[program, bound, schedule] = call.described;
  core::ByteWriter key;
  for (const std::string &part : {program->identity(), chip, call.target, schedule ? schedule->str() : ""})
    key.text(part);
  for (int64_t slot : bound.frame)
    key.number(slot);
  for (const auto &[name, elements] : call.contents) {
    key.text(name);
    for (int64_t element : elements.value_or(std::vector<int64_t>()))
      key.number(element);
  }
  return cacheFolder().empty() ? "" : fmt::format("{}/measurements/{}.json", cacheFolder(), digestOf(key.bytes));
}

std::optional<double> findMeasurement(const std::string &path, std::vector<std::string> &notes) {
  if (std::error_code ignored; path.empty() || !std::filesystem::exists(path, ignored))
    return std::nullopt;
  try {
    std::string text = core::readText(path);
    auto value = llvm::expectedToOptional(llvm::json::parse(core::bracketDepthOf(text) < 32 ? text : "null"));
    const llvm::json::Object *record = value ? value->getAsObject() : nullptr;
    double time = record ? record->getNumber("time_us").value_or(-1) : -1;
    if (time >= 0 && record->getInteger("format") == kMeasurementFormat)
      return time;
    throw Error(fmt::format("{} is not of format {}", path, kMeasurementFormat));
  } catch (const Error &error) {
    notes.push_back("a measurement is ignored: " + std::string(error.what()));
    return std::nullopt;
  }
}

} // namespace

Estimate estimate(const Kernel &kernel, const Arguments &arguments, const Profile &profile,
                  const EstimateOptions &options) {
  cost::Rates rates(profile);
  CountedCall call(kernel, arguments, profile.target, rates);
  Estimate result = call.priceAt(rates);
  result.op = kernel.name();
  result.profile = profile.name;
  std::optional<double> measured =
      options.use_measurements ? findMeasurement(measurementPath(call, profile.chip), result.notes) : std::nullopt;
  if (!measured) {
    cost::applyEstimator(result, arguments, profile);
    return result;
  }
  result.time_us = *measured;
  result.source = "measured";
  return result;
}

void record_measurement(const Kernel &kernel, const Arguments &arguments, Device device, double time_us) {
  if (!std::isfinite(time_us) || time_us < 0)
    throw Error(fmt::format("{}: {} is no time to record", kernel.name(), time_us));
  CountedCall call(kernel, arguments, device.target(), cost::Rates(blankProfileOf(device)));
  std::string path = measurementPath(call, device.description());
  if (path.empty())
    throw Error("there is no folder for measurements; set TILE_CACHE_DIR");
  std::error_code reportedBelow;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reportedBelow);
  core::replaceFile(path, [&](std::ostream &stream) {
    stream << jsonObject([&](JsonWriter &json) {
      json.attribute("format", kMeasurementFormat);
      json.text("kernel", kernel.name());
      json.text("chip", device.description());
      json.number("time_us", time_us);
    }) << "\n";
  });
}

} // namespace tile
