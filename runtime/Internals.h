// What lies behind the public handles.
#pragma once

#include "core/Fork.h"
#include "runtime/Backend.h"
#include "runtime/Workspace.h"
#include "tile/array.h"

namespace tile::runtime {

class OpenDevice {
public:
  OpenDevice(std::unique_ptr<Backend> opened, bool isAccelerator)
      : opened(std::move(opened)), isAccelerator(isAccelerator) {}

  /// Whether it is an accelerator that was opened before a fork. Its driver then serves only the parent, and nothing of
  /// it may be used or released.
  bool isInherited() const { return isAccelerator && openedIn != core::forkGeneration(); }
  /// Throws if it is inherited.
  Backend &backend() const;
  /// For its name and the like, which need no driver.
  const Backend &facts() const { return *opened; }
  Workspaces &workspaces() { return ownWorkspaces.get(backend()); }

  /// Memory that starts undefined.
  std::shared_ptr<void> allocate(size_t bytes);

private:
  std::unique_ptr<Backend> opened;
  bool isAccelerator;
  uint64_t openedIn = core::forkGeneration();
  core::PerProcess<Workspaces> ownWorkspaces;
};

struct ArrayState {
  OpenDevice *device; ///< Null for an array that is only described.
  DType type;
  std::vector<int64_t> shape, strides;
  std::shared_ptr<void> data;
  int64_t size = 0;
  /// The offsets of the lowest and the highest element, unless there is none.
  int64_t lowest = 0, highest = 0;

  /// Checks the shape and the strides, which are row-major if empty.
  ArrayState(OpenDevice *device, DType type, std::vector<int64_t> shape, std::vector<int64_t> strides);
  bool isDense() const;
};

struct Internals {
  static OpenDevice *stateOf(Device device) { return device.state_; }
  static OpenDevice *deviceOf(const Stream &stream) { return stream.device_; }
  static const ArrayState &stateOf(const Array &array);
  static Device handleOf(OpenDevice *device) { return Device(device); }
  static Array handleOf(ArrayState state) { return Array(std::make_shared<const ArrayState>(std::move(state))); }
};

/// A dense array whose memory starts undefined. Unlike zeroing, making it waits for no stream.
Array undefinedArray(Device device, DType type, std::vector<int64_t> shape);

/// Such as "[4, 8]".
std::string describeShape(std::span<const int64_t> shape);

} // namespace tile::runtime
