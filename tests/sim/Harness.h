#pragma once

#include "sim/ptx/Simulator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace tile::sim::testing {

/// Builds up one launch: its memory and its arguments.
class Bench {
public:
  /// Poisoned global memory that lives as long as the bench.
  template <class T> std::span<T> allocate(size_t count) {
    return {static_cast<T *>(allocateBytes(count * sizeof(T))), count};
  }
  template <class T> void pass(const T &value) {
    std::span<const std::byte> bytes = std::as_bytes(std::span(&value, 1));
    values.emplace_back(bytes.begin(), bytes.end());
  }
  /// Launches the only entry.
  void run(const std::string &ptx);

  LaunchConfig config;
  Counters counters;

private:
  void *allocateBytes(size_t bytes);

  struct alignas(256) Page {
    std::byte bytes[256];
  };
  std::vector<std::vector<Page>> allocations;
  GlobalMemory memory;
  std::vector<std::vector<std::byte>> values;
};

/// A file in tests/sim/ptx.
std::string readPtx(const std::string &name);

/// Replaces every occurrence, of which there must be one.
std::string replaced(std::string text, std::string_view from, std::string_view to);

/// Wraps statements in an entry with registers %p, %h, %r and %d (0 to 7) and 1 KiB of `smem`. Before them, `tid` is
/// the thread's number, `slot` the address of its word of `smem`, and `out` that of its 64-bit word of the output.
/// After them, %d0 is stored there.
std::string kernelOf(std::string_view statements);

/// Runs `kernelOf(statements)`, and returns each thread's %d0.
std::vector<uint64_t> runThreads(std::string_view statements, uint32_t threads = 32, uint64_t seed = 0,
                                 Counters *counters = nullptr);

/// Whether the action throws a report of the given kind whose text has each of the phrases.
::testing::AssertionResult reports(const std::function<void()> &action, Fault fault,
                                   const std::vector<std::string> &phrases = {});

} // namespace tile::sim::testing
