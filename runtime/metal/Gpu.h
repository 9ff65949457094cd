#pragma once

#include "runtime/metal/Binding.h"
#include "runtime/metal/ObjectiveC.h"

#include <deque>
#include <mutex>

namespace tile::runtime::metal {

/// An Apple GPU with its one queue, which a device and its kernels share. Failures are thrown as tile::Error. The
/// caller of a method holds a Session.
class Gpu {
public:
  explicit Gpu(const Libraries &libraries);

  /// The right to use the GPU, and an autorelease pool.
  struct Session {
    explicit Session(Gpu &gpu) : lock(gpu.mutex), pool(gpu.objc) {}
    std::scoped_lock<std::mutex> lock;
    ObjectiveC::Pool pool;
  };

  Buffer allocate(size_t bytes);
  void release(void *contents);

  /// Autoreleased.
  Id newCommands();
  void commit(Id commands, const std::string &kernel);
  /// Waits for all that was committed, and reports the first failure among it.
  void finish();

  const ObjectiveC objc;
  Owned device;
  std::string chip;
  Allocations allocations;
  /// What is bound for a tensor that has no memory.
  Owned placeholder;
  /// The GPU's time over all the work that has been seen to finish.
  double busySeconds = 0;

private:
  struct Pending {
    Owned commands;
    std::string kernel;
  };

  void findDevice();
  Owned newBuffer(size_t bytes);
  /// Forgets the oldest command buffer, which is over. Gives its failure, or nothing.
  std::string retire();

  std::mutex mutex;
  Owned queue;
  std::map<void *, Owned> buffers;
  std::deque<Pending> pending;
};

} // namespace tile::runtime::metal
