// Quoting the source in reports.
#pragma once

#include <string>
#include <string_view>

namespace tile::sim {

/// Such as "line 12: x[i] = 0;".
std::string quoteLine(std::string_view source, int line);
/// Such as "gemm.cpp:21: ", from the last comment above a line that gives a place in the user's program; or nothing.
std::string placeInUserProgram(std::string_view source, int line);

} // namespace tile::sim
