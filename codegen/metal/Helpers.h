#pragma once

#include <string>
#include <string_view>

namespace tilec::metal {

/// The MSL definitions of those `tile_` functions that some code calls.
std::string helpersFor(std::string_view code);

} // namespace tilec::metal
