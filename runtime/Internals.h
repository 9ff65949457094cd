// What lies behind the public handles.
#pragma once

#include "runtime/Backend.h"
#include "runtime/Workspace.h"
#include "tile/array.h"

namespace tile::runtime {

struct OpenDevice {
  explicit OpenDevice(std::unique_ptr<Backend> opened) : backend(std::move(opened)), workspaces(*backend) {}
  std::unique_ptr<Backend> backend;
  Workspaces workspaces;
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

/// Such as "[4, 8]".
std::string describeShape(std::span<const int64_t> shape);

} // namespace tile::runtime
