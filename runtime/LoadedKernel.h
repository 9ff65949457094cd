#pragma once

#include "runtime/Backend.h"
#include "runtime/Bind.h"

namespace tile::runtime {

/// Whether all that code assumes is true of a call.
bool serves(const core::Variant &assumed, const Call &call);

/// An artifact that a device has loaded. Any thread may run it.
class LoadedKernel {
public:
  LoadedKernel(Device device, core::Artifact artifact);
  /// For code that the device has some other way.
  LoadedKernel(Device device, core::Artifact artifact, std::unique_ptr<Executable> executable)
      : device(device), plan(std::move(artifact)), executable(std::move(executable)) {}
  LoadedKernel(LoadedKernel &&) = default;
  ~LoadedKernel();

  const core::Artifact &artifact() const { return plan; }
  /// Gives the temporaries their places in `workspace`, or else in the stream's, and queues the launches. The call must
  /// have been bound to the artifact's signature, and the artifact's variant must serve it.
  void run(const Call &call, const Stream &stream = {}, const Array *workspace = nullptr) const;

  size_t workspaceBytes(const Call &call) const;

private:
  Device device;
  core::Artifact plan;
  std::unique_ptr<Executable> executable;
};

} // namespace tile::runtime
