// What tilec prints for --json. It is written here, since tilec cannot see LLVM.
#pragma once

#include "tile/estimate.h"

#include <variant>

namespace tilec {

/// The total, with the steps in it if there are several.
std::string jsonOfEstimates(const tile::Estimate &total, std::span<const tile::Estimate> steps);

/// Each step has the name of its op.
std::string jsonOfShapes(const std::vector<std::pair<std::string, tile::Shapes>> &steps);

/// An object with these fields, in this order.
std::string jsonOfFields(const std::vector<std::pair<std::string, std::variant<std::string, double, int64_t>>> &fields);

} // namespace tilec
