// Which schedule suits a call. The answer is one of a short list, so new sizes seldom compile anything.
#pragma once

#include "cost/Rates.h"
#include "cost/Workload.h"

namespace tilec {

/// Every schedule that is worth considering for these named sizes, the quickest first. `rates` are those of the
/// target's profile, or null.
std::vector<tile::core::Schedule> rankSchedules(const Workload &workload, std::span<const int64_t> sizes,
                                                const Target &target, const tile::cost::Rates *rates);

} // namespace tilec
