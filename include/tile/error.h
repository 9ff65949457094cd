#pragma once

#include <stdexcept>

namespace tile {

/// Every failure that Tile reports. The message names the argument, or the file and line, that caused it.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace tile
