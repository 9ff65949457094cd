// What lets a process fork while other threads use Tile.
//
// A child has only the thread that forked, so a lock that another thread held would stay locked, over data that was
// half changed. There are two remedies. A fork waits for the locks that guard what the child needs, such as compiled
// code: those are a `Mutex`. What the child can do without, such as the CPU's threads, is `PerProcess`, and so a fork
// need not wait for a launch.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>

namespace tile::core {

/// How many forks lie between this process and the one that loaded Tile.
uint64_t forkGeneration();

/// No other thread forks between these two. They nest.
void delayForks();
void allowForks();

/// Delays forks for a scope.
class ForkDelay {
public:
  ForkDelay() { delayForks(); }
  ForkDelay(const ForkDelay &) = delete;
  ForkDelay &operator=(const ForkDelay &) = delete;
  ~ForkDelay() { allowForks(); }
};

/// For a new thread whose maker delays forks until it has ended. It must not give way to a fork that waits for its
/// maker.
void shareForkDelay();

/// A mutex that no other thread holds, or waits for, at a fork.
template <typename Plain> class ForkSafe {
public:
  void lock() {
    delayForks();
    plain.lock();
  }
  void unlock() {
    plain.unlock();
    allowForks();
  }
  void lock_shared() {
    delayForks();
    plain.lock_shared();
  }
  void unlock_shared() {
    plain.unlock_shared();
    allowForks();
  }

private:
  Plain plain;
};
using Mutex = ForkSafe<std::mutex>;
using RecursiveMutex = ForkSafe<std::recursive_mutex>;
using SharedMutex = ForkSafe<std::shared_mutex>;

/// A value that each process makes for itself, at first use. A child never touches its parent's, even to destroy it.
template <typename T> class PerProcess {
public:
  PerProcess() = default;
  PerProcess(const PerProcess &) = delete;
  PerProcess &operator=(const PerProcess &) = delete;
  ~PerProcess() {
    if (isOwn(latest))
      delete latest.load();
  }

  /// The arguments are for T's constructor.
  template <typename... Arguments> T &get(Arguments &&...arguments) {
    Made *known = latest;
    if (isOwn(known))
      return known->value;
    std::unique_ptr<Made> fresh(new Made{forkGeneration(), T(std::forward<Arguments>(arguments)...)});
    return latest.compare_exchange_strong(known, fresh.get()) ? fresh.release()->value : known->value;
  }

private:
  struct Made {
    uint64_t generation;
    T value;
  };
  static bool isOwn(const Made *made) { return made && made->generation == forkGeneration(); }

  std::atomic<Made *> latest = nullptr;
};

} // namespace tile::core
