#pragma once

#include <string_view>

namespace tile::sim::metal {

/// The text of our `<metal_stdlib>`.
extern const std::string_view kStandInHeader;

} // namespace tile::sim::metal
