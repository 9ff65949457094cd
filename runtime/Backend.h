#pragma once

#include "core/Artifact.h"

#include <memory>
#include <utility>

namespace tile::runtime {

/// A device's own stream handle (a CUstream); null is its default stream. Synchronous devices ignore it.
using StreamHandle = void *;

/// Code that has been loaded on a device.
class Executable {
public:
  virtual ~Executable() = default;
  /// Queues every launch of the kernel. The frame is complete, and its arguments have been checked.
  virtual void run(std::span<const int64_t> frame, StreamHandle stream) = 0;
};

/// What a kind of device implements. Failures are thrown as tile::Error.
class Backend {
public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;        ///< Such as "cuda:0" or "sim:sm_90a".
  virtual std::string description() const = 0; ///< For people: the chip's name, say.
  virtual std::string target() const = 0;      ///< What to compile for.
  virtual int cores() const = 0;

  /// Returns memory at a multiple of 256 bytes.
  virtual void *allocate(size_t bytes) = 0;
  virtual void release(void *address) noexcept = 0;
  /// Both copies come after all work queued so far, and are done on return.
  virtual void copyToDevice(void *destination, const void *source, size_t bytes) = 0;
  virtual void copyToHost(void *destination, const void *source, size_t bytes) = 0;
  virtual void synchronize() {}

  virtual std::unique_ptr<Executable> load(const core::Artifact &artifact) = 0;

  /// Named counts since the device was opened. Simulators keep them.
  virtual std::vector<std::pair<std::string, uint64_t>> statistics() const { return {}; }
};

} // namespace tile::runtime

namespace tile::sim {
/// The device `sim:sm_90a`.
std::unique_ptr<runtime::Backend> makePtxSimulator();
} // namespace tile::sim
