#pragma once

#include "tile/error.h"

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tile {

namespace runtime {
class OpenDevice;
struct Internals;
} // namespace runtime

class Stream;

/// Where arrays live and kernels run. A cheap handle: a device is opened once, and stays open.
class Device {
public:
  /// `cpu`, `ref`, `cuda`, `cuda:N` or `sim:TARGET`. Throws if it is absent.
  explicit Device(std::string_view name);
  /// The first GPU that Tile can compile for, or else the CPU.
  static Device best();
  /// Every device that can be opened, the best first.
  static std::vector<Device> all();

  std::string name() const;
  std::string description() const;
  /// What kernels are compiled for, such as `sm_90a`.
  std::string target() const;
  int cores() const;

  /// Waits for all work on every stream.
  void synchronize() const;
  /// Frees the memory that a stream of this device keeps for temporaries, once its launches are over, and gives how
  /// many bytes that was. A later launch takes what it needs again. `Stream()` is the default stream.
  std::size_t release_workspace(const Stream &stream) const;
  /// What a simulator has counted since it was opened. Other devices count nothing.
  std::vector<std::pair<std::string, std::uint64_t>> statistics() const;

  bool operator==(const Device &) const = default;

private:
  friend runtime::Internals;
  explicit Device(runtime::OpenDevice *state) : state_(state) {}
  runtime::OpenDevice *state_;
};

/// A queue of launches, which run in order. On the CPU and the simulators a launch is over when its call returns.
class Stream {
public:
  /// The default stream of whichever device the launch is on.
  Stream() = default;
  /// A new stream, which lasts as long as any copy of this object.
  explicit Stream(Device device);
  /// The caller's own stream, such as a `cudaStream_t`, which the caller keeps alive.
  static Stream wrap(Device device, void *native_handle);

  void *native_handle() const { return handle_.get(); }
  /// Waits for its launches. `Stream()` belongs to no device, so this throws for it: use `Device::synchronize`.
  void synchronize() const;

private:
  friend runtime::Internals;
  runtime::OpenDevice *device_ = nullptr;
  std::shared_ptr<void> handle_;
};

} // namespace tile
