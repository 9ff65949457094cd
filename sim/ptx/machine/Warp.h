#pragma once

#include "sim/ptx/Kernel.h"
#include "sim/ptx/machine/Releases.h"

#include <bit>
#include <deque>

namespace tile::sim {

class Block;
class Recording;
struct Launch;

template <class T> using Lanes = std::array<T, kWarpSize>;

/// `for (unsigned lane : LanesOf(mask))`
class LanesOf {
public:
  explicit LanesOf(LaneMask mask) : mask(mask) {}

  LanesOf begin() const { return *this; }
  LanesOf end() const { return LanesOf(0); }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LanesOf &) const = default;

private:
  LaneMask mask;
};

inline unsigned firstLane(LaneMask mask) { return std::countr_zero(mask); }

/// Something that lanes can sleep on. They wake when its generation changes.
class Waitable {
public:
  virtual ~Waitable() = default;
  /// Completes "waits for ..." in a deadlock report.
  virtual std::string describe() const = 0;

  uint64_t generation = 0;
};

/// The commit groups of one kind of asynchronous work. Times are those of `agent`.
class AsyncGroups {
public:
  void commit(LaneMask lanes) { groups.push_back({lanes, issued}); }
  /// Completes all but the newest `pending` groups of the given lanes.
  void wait(LaneMask lanes, unsigned pending);

  Agent agent = 0;
  Time issued = 0, completed = 0;

private:
  struct Group {
    LaneMask lanes;
    Time last;
  };
  std::deque<Group> groups;
};

/// Bytes that a bulk store has read from shared memory, and that reach global memory when its group completes.
struct DeferredStore {
  Time time;
  std::vector<std::pair<std::byte *, uint32_t>> rows;
  std::vector<std::byte> data;
  /// For a reduction: combines a row with what is there. Otherwise empty.
  std::function<void(std::byte *target, const std::byte *source, uint32_t bytes)> combine;
};

/// How a warp's accesses to tensor memory are ordered; see TensorMemory.h.
struct TensorOrder {
  /// What its accesses come after.
  Clock known;
  /// The agent of its ld, which `Warp::multiplies` counts since they too hold registers.
  Agent loader = 0;
  AsyncGroups stores;
  /// The mma and cp of each lane that has issued any.
  std::map<unsigned, AsyncGroups> work;
};

class Warp {
public:
  enum class Turn : uint8_t { Stuck, Polled, Worked };
  /// In instructions: room for a branch and a bounded wait's counter, but not for work that could end the wait.
  static constexpr uint64_t kTightLoop = 8;

  Warp(Block &block, unsigned index);

  /// Makes the warp ready for a new block.
  void start();
  /// Runs until every lane waits, polls or has exited, or for about `budget` instructions.
  Turn run(uint64_t budget);
  bool canRun() const;

  template <class Storage> Lanes<Storage> &lanes(Register reg) {
    if constexpr (sizeof(Storage) == 8)
      return wide[reg.index];
    else
      return narrow[reg.index];
  }
  template <class Storage> void write(Register reg, const Lanes<Storage> &values, LaneMask active) {
    Lanes<Storage> &target = lanes<Storage>(reg);
    if (active == kAllLanes)
      target = values;
    else
      for (unsigned lane : LanesOf(active))
        target[lane] = values[lane];
  }
  uint64_t get(Register reg, unsigned lane) const {
    return reg.bits == 64 ? wide[reg.index][lane] : narrow[reg.index][lane];
  }
  void set(Register reg, unsigned lane, uint64_t value) {
    if (reg.bits == 64)
      wide[reg.index][lane] = value;
    else
      narrow[reg.index][lane] = value & ((1ull << reg.bits) - 1);
  }
  LaneMask get(Predicate predicate) const { return predicates[predicate.index] ^ predicate.flip; }
  void set(Predicate predicate, LaneMask value, LaneMask active) {
    predicates[predicate.index] = (predicates[predicate.index] & ~active) | (value & active);
  }
  /// The value of an operand that must be the same in all the given lanes.
  uint64_t uniform(Register reg, LaneMask active) const;

  // What the current instruction can do to the flow of control.
  void branch(uint32_t target, LaneMask taken);
  void exit(LaneMask exiting);
  /// True once all live `members` are at this instruction. Otherwise it will be run again when more have come.
  bool converge(LaneMask members);
  /// As `converge` for an .aligned instruction, whose guard must also be true in every lane or in none.
  bool align(LaneMask active);
  /// Goes on to the next instruction once the event has happened.
  void sleep(const Waitable &event);
  /// Runs this instruction again once the event has happened.
  void retryAfter(const Waitable &event);
  /// Lets others run, since these lanes may be spinning on memory.
  void poll();
  /// Notes a failed try_wait, and says whether it repeats the last one in a tight loop.
  bool isSpinningOn(const Waitable &event);

  Time now() const { return clock.seen(agent); }
  /// Separates what the warp did so far from what it does next.
  void tick() { clock.learn(agent, now() + 1); }

  /// Marks a register as belonging to the wgmma or tcgen05.ld just issued.
  void holdRegister(Register reg, bool isAccumulator);
  /// Reports a register that an unfinished one still writes.
  void requireSettled(uint32_t narrowIndex) const;
  void flushStores(Time upTo);

  uint16_t numberInCluster() const;
  std::string name() const;
  /// A line of a report: this warp at the given instruction.
  std::string describe(uint32_t at) const;
  /// For each group of lanes that cannot go on, its instruction and what it waits for.
  std::vector<std::pair<uint32_t, std::string>> waits() const;
  /// Throws a report about the current instruction. `related` has lines about other instructions.
  [[noreturn]] void fail(Fault fault, const std::string &message, const std::string &related = {}) const;

  Block &block;
  Launch &launch;
  /// Its cluster's, or null if the launch has no timeline.
  Recording *recording = nullptr;
  const unsigned index;
  LaneMask live = 0;
  uint32_t pc = 0;
  uint64_t executed = 0;

  Agent agent = 0;
  Clock clock;
  Fences fences;
  AsyncGroups copies, bulkStores, multiplies;
  /// The agent of the bulk stores' writes, which end later than their reads. Its times are those of `bulkStores`.
  Agent bulkWriter = 0;
  TensorOrder tensor;
  std::deque<DeferredStore> deferredStores;
  bool hasMultiplyFence = false;
  /// The generation of the cluster barrier that the warp has arrived at and not yet waited for.
  std::optional<uint64_t> clusterArrival;
  /// What setmaxnreg has left each thread with.
  uint32_t registerBudget = 0;
  bool hasAwaitedLaunches = false;
  uint32_t pollsForLaunches = 0;
  /// Lane after lane.
  std::vector<std::byte> local;

private:
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t pc = 0;
    LaneMask lanes = 0;
    bool converging = false, polled = false;
    const Waitable *event = nullptr;
    uint64_t generation = 0;
    /// The instruction that last made the path wait.
    uint32_t waitPc = 0;

    bool asleep() const { return event && event->generation == generation; }
  };

  struct FailedWait {
    const Waitable *event = nullptr;
    uint64_t executed = 0;
    uint32_t pc = 0;
  };

  struct Hold {
    Time until = 0;
    uint32_t pc = 0;
    bool isAccumulator = false;
  };

  void mergePaths();
  bool pickPath();
  template <bool kRecords> void runPath();
  void checkHeldRegisters();
  std::string_view missingWait() const;

  std::vector<Lanes<uint32_t>> narrow;
  std::vector<Lanes<uint64_t>> wide;
  std::vector<LaneMask> predicates;
  std::vector<Hold> holds;

  std::vector<Path> paths;
  size_t current = 0;
  uint32_t nextPc = 0;
  bool interrupted = false;
  /// In instructions executed.
  uint64_t turnEnd = 0, lastPoll = 0;
  FailedWait failedWait;
};

} // namespace tile::sim
