#pragma once

#include "tile/error.h"

#include <fmt/core.h>

#include <string>
#include <vector>

namespace tile::core {

[[noreturn]] inline void failToAllocate(size_t bytes) {
  throw Error(fmt::format("the host cannot allocate {} bytes", bytes));
}

/// Memory whose size comes from a user's data, so that a failure must say how much was wanted.
template <typename Element = std::byte> std::vector<Element> hostBuffer(size_t count, Element value = {}) {
  try {
    return std::vector<Element>(count, value);
  } catch (const std::exception &) {
    failToAllocate(count * sizeof(Element));
  }
}

} // namespace tile::core
