#pragma once

// Executes PTX text on the host, and throws a Report at the first thing that is wrong with it. docs/simulator.md says
// what is modelled. Nothing here is shared with the compiler, so that a mistake in one cannot hide in the other.

#include "sim/ptx/Report.h"

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

namespace tile::sim {

struct Timeline;

/// The host memory that a kernel may touch. A global address is the host's own pointer.
class GlobalMemory {
public:
  struct Range {
    uint64_t begin = 0, size = 0;

    bool holds(uint64_t address, uint64_t bytes) const { return bytes <= size && address - begin <= size - bytes; }
  };

  void add(const void *data, size_t bytes);
  void remove(const void *data);
  /// The last allocation that starts at or before the address; an empty range if there is none.
  Range nearest(uint64_t address) const;

private:
  std::map<uint64_t, uint64_t> sizes;
};

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t count() const { return uint64_t(x) * y * z; }
  bool operator==(const Dim3 &) const = default;
};

/// For each 64 bytes of memory, by their number, those that have been written.
using WrittenBytes = std::unordered_map<uint64_t, uint64_t>;

struct LaunchConfig {
  Dim3 grid, block;
  /// Left at one block, the entry's .reqnctapercluster applies.
  Dim3 cluster;
  uint32_t dynamicSharedBytes = 0;
  /// How many blocks are resident at once (at least one cluster is).
  uint32_t cores = 4;
  /// Zero runs warps in order. Any other value draws their order and their speeds.
  uint64_t seed = 0;
  /// Whether a barrier needs the tcgen05.fence around it, and the registers of a tcgen05.ld their wait, as the PTX ISA
  /// says. Triton leaves both out.
  bool needsTensorFences = true;
  /// If set, the launch is drawn at its end.
  Timeline *timeline = nullptr;
  /// If set, what earlier launches wrote, to which this one's writes are added.
  WrittenBytes *written = nullptr;
  /// Those launches may still be running, until a warp has waited for them with griddepcontrol.
  bool startsEarly = false;
};

struct Counters {
  uint64_t warpInstructions = 0;
  uint64_t matrixInstructions = 0, matrixFlops = 0;
  uint64_t globalBytesRead = 0, globalBytesWritten = 0;
  uint64_t sharedBytesRead = 0, sharedBytesWritten = 0;
  /// The part of the global traffic that TMA moved.
  uint64_t bulkBytes = 0;
  /// Extra passes through the shared-memory banks, beyond the least that each access needs.
  uint64_t bankConflicts = 0;
  /// Of the launches that had a timeline.
  uint64_t cycles = 0;

  std::vector<std::pair<std::string, uint64_t>> named() const;
};

struct Parameter {
  std::string name;
  uint32_t offset = 0, bytes = 0;
};

/// A parsed and decoded PTX module.
class Program {
public:
  explicit Program(std::string text);
  ~Program();

  std::vector<std::string> entries() const;
  const std::vector<Parameter> &parameters(std::string_view entry) const;

  /// Runs an entry to its end, and adds to the counters. `arguments` is laid out as `parameters` says.
  void launch(std::string_view entry, const LaunchConfig &config, std::span<const std::byte> arguments,
              const GlobalMemory &memory, Counters &counters) const;

private:
  struct Contents;
  std::unique_ptr<Contents> contents;
};

} // namespace tile::sim
