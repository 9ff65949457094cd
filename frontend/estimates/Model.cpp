#include "frontend/estimates/Model.h"

#include "cost/Estimators.h"
#include "dialect/Dialect.h"
#include "frontend/Call.h"
#include "runtime/Internals.h"

#include <fmt/core.h>

namespace tilec {
using tile::cost::Rates;

CountedCall::CountedCall(const tile::Kernel &kernel, const tile::Arguments &arguments, std::string targetName,
                         const Rates &rates)
    : described(describeFully(kernel, arguments)), target(std::move(targetName)),
      plan(described.program->planCount({target, rates.cores}, described.call, described.schedule)) {
  auto elementsOf = [&](const std::string &name) -> const std::vector<int64_t> * {
    auto [entry, isNew] = contents.try_emplace(name);
    const tile::Argument *argument = isNew ? findArgument(arguments, name) : nullptr;
    const auto *array = argument ? std::get_if<tile::Array>(&argument->value) : nullptr;
    const auto &parameters = described.program->signature().parameters;
    auto parameter = std::ranges::find(parameters, name, &tile::core::Parameter::name);
    // What the kernel writes is not yet what it will read.
    if (array && tile::runtime::Internals::stateOf(*array).device && parameter->role == tile::core::Role::Input &&
        parameter->type == array->dtype())
      entry->second = array->to_vector<int64_t>();
    std::optional<std::vector<int64_t>> &elements = entry->second;
    return elements ? &*elements : nullptr;
  };
  try {
    counts = tile::cost::count(*plan.steps, described.call.frame, elementsOf, rates);
  } catch (const tile::Error &error) {
    throw tile::Error(fmt::format("{}: {}", kernel.name(), error.what()));
  }
}

tile::Estimate CountedCall::priceAt(const Rates &rates) const {
  tile::Estimate result{.schedule = plan.schedule.str(), .launches = static_cast<int>(counts.size())};
  for (const tile::cost::LaunchCount &count : counts) {
    tile::cost::Price price = priceOf(count.work, rates);
    double launching = &count == &counts.front() ? rates.launchUs : rates.nextLaunchUs;
    result.time_us += launching + price.total;
    for (auto [name, time] : {std::pair("matrix", price.matrix),
                              {"vector", price.vector},
                              {"cache", price.cache},
                              {"memory", price.memory},
                              {"latency", price.latency},
                              {"launch", launching}})
      result.limits_us[name] += time;
    for (auto [name, number] : llvm::zip(plan.steps->operationNames, count.operations))
      result.operations[name] += std::round(number);
    for (auto [name, bytes] :
         {std::pair("buffers", count.bufferBytes), {"cache", count.cacheBytes}, {"memory", count.work.memoryBytes}})
      result.bytes[name] += std::round(bytes);
  }
  tile::cost::summarize(result);
  for (size_t type = 0; type < tile::cost::kMatrixTypes; ++type)
    if (std::string name = tile::cost::matrixTypeName(type);
        !rates.isStated[type] && result.operations.contains("matrix." + name))
      result.notes.push_back(
          fmt::format("the profile has no matrix rate for {}, so a wider type's or the vector unit's is used", name));
  std::set<std::string> assumptions;
  for (const tile::cost::LaunchCount &count : counts)
    assumptions.insert(count.assumptions.begin(), count.assumptions.end());
  result.notes.insert(result.notes.end(), assumptions.begin(), assumptions.end());
  return result;
}

tile::Profile blankProfileOf(tile::Device device) {
  std::string name;
  for (char letter : device.description())
    if (llvm::isAlnum(letter) || (!name.empty() && !name.ends_with('-')))
      name += llvm::isAlnum(letter) ? llvm::toLower(letter) : '-';
  constexpr auto measured = tile::Figure::Kind::measured;
  return {StringRef(name).rtrim('-').str(),
          device.description(),
          device.target(),
          {{"cores", {static_cast<double>(device.cores()), measured, "the device"}},
           {"vector_ops_per_s", {1e10 * device.cores(), measured}},
           {"memory_bytes_per_s", {1e10 * device.cores(), measured}}}};
}

} // namespace tilec
