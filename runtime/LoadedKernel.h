#pragma once

#include "runtime/Backend.h"
#include "runtime/Bind.h"

namespace tile::runtime {

/// An artifact that a device has loaded. Any thread may run it.
class LoadedKernel {
public:
  LoadedKernel(Device device, core::Artifact artifact);

  const core::Artifact &artifact() const { return plan; }
  /// Gives the temporaries their places in the stream's workspace, and queues the launches. The call must have been
  /// bound to the artifact's signature, and have its variant unless that is empty.
  void run(const Call &call, const Stream &stream = {}) const;

  size_t workspaceBytes(const Call &call) const;

private:
  /// Appends each one's offset in the workspace, and gives the size of that.
  int64_t placeTemporaries(std::vector<int64_t> &frame) const;

  Device device;
  core::Artifact plan;
  std::unique_ptr<Executable> executable;
};

} // namespace tile::runtime
