#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include <pthread.h>

namespace tile::runtime {

/// Lets one thread end another's launch on the device `cpu`, which then throws. What it was writing is left undefined.
///
/// A single work item can run for minutes, so looking at a flag between items is not enough. Compiled code holds no
/// lock and owns no memory, so a signal's handler jumps straight out of it, and its loops pay nothing.
class Interruption {
public:
  /// Calls `work`, whose launches can then be ended.
  void watch(const std::function<void()> &work);
  /// Returns once no thread is running their code.
  void request();

  /// The one that is watching this thread, or null.
  static Interruption *current();
  bool isRequested() const { return requested; }
  /// Calls compiled code, on any thread.
  void enter(const std::function<void()> &code);

private:
  std::atomic<bool> requested = false;
  std::mutex mutex;
  std::condition_variable threadLeft;
  std::vector<pthread_t> inside;
};

} // namespace tile::runtime
