#pragma once

// The state of a running grid, from the launch down to its blocks. Clusters are reused as the grid advances.

#include "sim/ptx/machine/GlobalHistory.h"
#include "sim/ptx/machine/MBarrier.h"
#include "sim/ptx/machine/TensorCore.h"
#include "sim/ptx/machine/TensorMemory.h"
#include "sim/ptx/timeline/Replay.h"

namespace tile::sim {

class Cluster;

struct Launch {
  const Kernel &kernel;
  LaunchConfig config;
  std::span<const std::byte> arguments;
  GlobalMemory memory;
  Counters &counters;
  /// What each thread holds before any setmaxnreg.
  uint32_t registersPerThread = 0;
  /// Counts the events that could end another warp's polling.
  uint64_t progress = 0;
  bool hasAwaitedLaunches = false;
  /// Most accesses fall in the same allocation as the one before.
  GlobalMemory::Range recentRange;
  GlobalHistory globalHistory;
  Releases releases;
  /// Room for the operands of the matrix instruction that is running.
  std::unique_ptr<MatrixProduct> product = std::make_unique<MatrixProduct>();
  std::optional<LaunchTimeline> timeline = {};
};

/// One of the 16 barriers of bar.sync.
class NamedBarrier : public Waitable {
public:
  std::string describe() const override;

  unsigned id = 0;
  /// In threads; empty for all of the block that have not exited.
  std::optional<uint32_t> expected;
  uint32_t arrived = 0;
  Clock gathering;
  std::vector<Warp *> sleepers;
  /// For bar.red: the lanes that took part and those that voted true, and how each warp takes the result.
  uint32_t voters = 0, votes = 0;
  std::vector<std::function<void(uint32_t voters, uint32_t votes)>> reductions;
};

/// Four warps, which meet at each wgmma.
class Warpgroup : public Waitable {
public:
  static constexpr unsigned kWarps = 4;

  std::string describe() const override { return "the other warps of its warpgroup"; }

  Agent tensorCore = 0;
  unsigned arrived = 0;
  const Warp *first = nullptr;
};

/// The registers that setmaxnreg has released, counted for one thread of a warp.
class RegisterPool : public Waitable {
public:
  std::string describe() const override;

  int64_t spare = 0;
};

class Block {
public:
  /// Shared addresses carry the block's rank in the cluster from this bit up, as they do on the hardware.
  static constexpr unsigned kRankShift = 24;

  Block(Cluster &cluster, unsigned rank);

  void start(Dim3 position);
  /// Called once a warp's last lane has exited.
  void retire(Warp &warp);
  /// Wakes the barrier's sleepers if everyone has arrived.
  void releaseIfFull(NamedBarrier &barrier);
  MBarrier &mbarrierAt(uint32_t offset);
  std::string name() const;

  Cluster &cluster;
  const unsigned rank;
  Dim3 index;
  SharedMemory shared;
  TensorMemory tensorMemory{*this};
  std::vector<std::unique_ptr<Warp>> warps;
  unsigned liveWarps = 0;
  std::array<NamedBarrier, 16> barriers;
  std::vector<Warpgroup> warpgroups;
  std::map<uint32_t, MBarrier> mbarriers;
  RegisterPool registers;
};

class ClusterBarrier : public Waitable {
public:
  std::string describe() const override;
  void releaseIfFull();

  /// In warps. Those that exit are no longer expected.
  unsigned expected = 0, arrived = 0;
  Clock gathering, released;
};

class Cluster {
public:
  explicit Cluster(Launch &launch);

  /// Starts the cluster with the given number in the grid.
  void start(uint64_t numberInGrid);
  bool finished() const { return barrier.expected == 0; }
  Agent newAgent();

  /// A line of a report: the warp and instruction that made an access.
  std::string describe(const Access &access) const;
  /// The same, for a warp of any cluster of the grid, which may have finished.
  std::string describe(uint32_t cluster, uint16_t warp, uint32_t pc) const;
  [[noreturn]] void fail(const Access &culprit, Fault fault, const std::string &message,
                         const std::string &related = {}) const;

  Launch &launch;
  uint32_t number = 0;
  Dim3 index;
  std::vector<std::unique_ptr<Block>> blocks;
  std::vector<Warp *> warps;
  ClusterBarrier barrier;
  /// Null if the launch has no timeline.
  std::unique_ptr<Recording> recording;

private:
  Agent agents = 0;
};

/// The coordinates of the element with the given number, x running fastest.
inline Dim3 positionIn(Dim3 extent, uint64_t number) {
  return {uint32_t(number % extent.x), uint32_t(number / extent.x % extent.y), uint32_t(number / extent.x / extent.y)};
}

inline Dim3 clustersOf(const LaunchConfig &config) {
  return {config.grid.x / config.cluster.x, config.grid.y / config.cluster.y, config.grid.z / config.cluster.z};
}

/// Runs every cluster of the grid, or reports why that cannot be done.
void runGrid(Launch &launch);

} // namespace tile::sim
