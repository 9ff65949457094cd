#pragma once

#include "sim/metal/Program.h"

#include <optional>
#include <span>

namespace tile::sim::metal {

struct Counters {
  uint64_t dispatches = 0, threadgroups = 0, barriers = 0, shuffles = 0, matrixMultiplies = 0;
  uint64_t deviceBytesRead = 0, deviceBytesWritten = 0, threadgroupBytesRead = 0, threadgroupBytesWritten = 0;
  std::array<uint64_t, kBufferSlots> bytesReadByBuffer{};

  std::vector<std::pair<std::string, uint64_t>> named() const;
};

/// A grid along one axis, and what is bound to each buffer.
struct Dispatch {
  uint32_t threadgroups = 1, threads = kSimdWidth;
  std::array<std::optional<std::span<std::byte>>, kBufferSlots> buffers;
};

/// Runs the threadgroups one after another, and throws tile::Error at the first fault. Dispatches take turns.
void dispatch(const Program &program, std::string_view kernel, const Dispatch &dispatch, Counters &counters);

} // namespace tile::sim::metal
