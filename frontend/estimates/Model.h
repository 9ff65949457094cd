#pragma once

#include "cost/Count.h"
#include "frontend/estimates/Described.h"
#include "tile/estimate.h"

namespace tilec {

/// The work of one call on a target. It can be priced at any rates that have the same cores.
struct CountedCall {
  CountedCall(const tile::Kernel &kernel, const tile::Arguments &arguments, std::string target,
              const tile::cost::Rates &rates);

  tile::Estimate priceAt(const tile::cost::Rates &rates) const;

  tile::detail::KernelInternals::Described described;
  std::string target;
  Program::Plan plan;
  /// The arguments whose elements were wanted; nothing for one that has no data.
  std::map<std::string, std::optional<std::vector<int64_t>>> contents;
  std::vector<tile::cost::LaunchCount> counts;
};

/// With the device's names and cores, and the least else that a profile must have.
tile::Profile blankProfileOf(tile::Device device);

} // namespace tilec
