#pragma once

#include "runtime/Backend.h"

#include <map>
#include <mutex>

namespace tile::runtime {

/// The memory for temporaries: one block for each stream, which grows as it must. Launches on a stream run in order, so
/// each may use all of it.
class Workspaces {
public:
  explicit Workspaces(Backend &backend) : backend(backend) {}

  /// Memory that no temporary overwrites, so that launches which leave it zero need nothing queued before them.
  struct Counters {
    static constexpr int64_t kBytes = 4096;
    void *address = nullptr;
    bool areZero = false;
  };

  /// Holds the block until a kernel's launches are queued, so that another thread's do not come between them.
  struct Lease {
    std::unique_lock<std::mutex> lock;
    void *address;
    Counters *counters;
  };
  Lease acquire(StreamHandle stream, size_t bytes);
  /// Frees a stream's block, and gives its size.
  size_t release(StreamHandle stream);

private:
  struct Block {
    void *address = nullptr;
    size_t bytes = 0;
    /// They follow the temporaries.
    Counters counters = {};
  };

  Backend &backend;
  std::mutex mutex;
  std::map<uint64_t, Block> blocks;
};

} // namespace tile::runtime
