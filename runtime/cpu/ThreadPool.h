#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tile::runtime {

/// Shares numbered tasks among the calling thread and `threads - 1` others, which start at first need.
class ThreadPool {
public:
  explicit ThreadPool(int threads) : threadCount(threads) {}
  ~ThreadPool();

  int threads() const { return threadCount; }
  /// Calls `task` on each number below `count`, and returns when all are over. It must not throw. Callers take turns.
  void run(int64_t count, const std::function<void(int64_t)> &task);

private:
  void serve();
  void takeTasks();

  int threadCount;
  std::vector<std::thread> workers;
  std::mutex callerTurn, mutex;
  std::condition_variable jobPosted, workersLeft;

  // The job. A worker joins and leaves it under `mutex`, and the caller waits only for those that joined, so a worker
  // that is slow to wake delays nothing.
  const std::function<void(int64_t)> *currentTask = nullptr;
  int64_t taskCount = 0;
  std::atomic<int64_t> nextTask = 0;
  std::atomic<uint64_t> jobNumber = 0;
  std::atomic<int> joined = 0;
  bool stopping = false;
};

} // namespace tile::runtime
