#pragma once

// Finds races in global memory within a launch, by happens-before (see Clock.h and Releases.h).

#include "sim/ptx/machine/Warp.h"

namespace tile::sim {

/// The accesses to each byte that a later one could still race with. The lanes of a warp count as one thread.
class GlobalHistory {
public:
  enum Kind : uint8_t {
    Load,
    Store,
    StrongLoad,
    StrongStore,
    /// A `red`, or a bulk reduction.
    Reduction,
    /// An `atom`, which also sees the writes before it.
    Exchange,
  };

  /// A use of memory by the warp's current instruction, which is over at the agent's given time.
  struct Use {
    Kind kind;
    Agent agent;
    Time time;
    /// It is a store of the value that was there.
    bool keepsValue = false;
  };

  /// Reports an earlier access that conflicts and that the warp is not ordered after, then records this one. The bytes
  /// must lie in allocations.
  void touch(const Warp &warp, const Use &use, const std::byte *start, uint64_t bytes, bool isRecorded = true);

private:
  static constexpr unsigned kKinds = Exchange + 1, kGranule = 64;
  /// Of one kind in one granule. Past this the latest is replaced, so that data which every block reads costs little.
  static constexpr unsigned kMostRecords = 64;

  struct Record {
    uint64_t bytes;
    /// The one before it of the same kind and granule, or 0.
    uint32_t next;
    /// Orders the launch's strong accesses.
    uint32_t serial;
    uint32_t cluster;
    Time time;
    uint32_t pc : 24, depth : 8;
    Agent agent;
    /// Numbered through the cluster.
    uint16_t warp;
  };

  struct Allocation {
    GlobalMemory::Range range;
    /// By kind, the latest record of each granule; empty until there is an access of that kind.
    std::array<std::vector<uint32_t>, kKinds> latest;
  };

  Allocation &allocationAt(const Warp &warp, uint64_t address);
  void check(const Warp &warp, const Use &use, const Allocation &allocation, uint64_t granule, uint64_t bytes) const;
  /// Whether the warp is ordered after a strong read that saw this strong write, and so after the write itself.
  bool wasObserved(const Warp &warp, const Record &write, const Allocation &allocation, uint64_t granule) const;
  void record(const Warp &warp, const Use &use, uint32_t &latest, uint64_t bytes);
  static bool knows(const Warp &warp, const Record &record);

  std::vector<Allocation> allocations;
  std::deque<Record> records{1};
  uint32_t serial = 0;
};

/// Gathers the lanes of one instruction into runs of adjacent bytes, since a history costs far less by the run.
class GlobalRuns {
public:
  GlobalRuns(const Warp &warp, GlobalHistory::Use use) : warp(warp), use(use) {}
  /// By the warp itself, now.
  GlobalRuns(const Warp &warp, GlobalHistory::Kind kind) : GlobalRuns(warp, {kind, warp.agent, warp.now()}) {}

  void add(const std::byte *data, uint64_t bytes, bool keepsValue = false) {
    if (data < start || data > end || keepsValue != use.keepsValue) {
      finish();
      start = end = data;
      use.keepsValue = keepsValue;
    }
    end = std::max(end, data + bytes);
  }
  /// Call it after the last lane.
  void finish();

private:
  const Warp &warp;
  GlobalHistory::Use use;
  const std::byte *start = nullptr, *end = nullptr;
};

} // namespace tile::sim
