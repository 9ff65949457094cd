#include "runtime/LoadedKernel.h"

#include "runtime/Internals.h"

#include <algorithm>

namespace tile::runtime {

LoadedKernel::LoadedKernel(Device device, core::Artifact artifact)
    : device(device), plan(std::move(artifact)), executable(Internals::stateOf(device)->backend->load(plan)) {}

int64_t LoadedKernel::placeTemporaries(std::vector<int64_t> &frame) const {
  constexpr int64_t alignment = 256, limit = int64_t{1} << 56;
  int64_t total = 0;
  for (const core::Expr &size : plan.temporaryBytes) {
    int64_t bytes = std::max<int64_t>(size.evaluate(frame), 1);
    if (bytes > limit - total)
      throw Error(plan.signature.kernel + ": its temporaries are too large for these sizes");
    frame.push_back(total);
    total += (bytes + alignment - 1) / alignment * alignment;
  }
  return total;
}

size_t LoadedKernel::workspaceBytes(const Call &call) const {
  std::vector<int64_t> frame = call.frame;
  return placeTemporaries(frame);
}

void LoadedKernel::run(const Call &call, const Stream &stream) const {
  auto fail = [&](const std::string &problem) { throw Error(plan.signature.kernel + ": " + problem); };
  OpenDevice *state = Internals::stateOf(device), *owner = Internals::deviceOf(stream);
  if (owner && owner != state)
    fail("the stream is on device " + owner->backend->name() + ", but the arrays are on " + device.name());
  auto isTensor = [](const core::Parameter &parameter) { return parameter.role != core::Role::Scalar; };
  if (call.device != device && std::ranges::any_of(plan.signature.parameters, isTensor))
    fail("it was loaded on device " + device.name() + ", but the arrays are on " +
         (call.device ? call.device->name() : "none"));
  if (std::ssize(call.frame) != plan.firstTemporarySlot() ||
      (plan.variant != core::Variant() && plan.variant != call.variant))
    fail("it was compiled for other sizes or alignments than these arguments have");
  if (plan.temporaryBytes.empty())
    return executable->run(call.frame, stream.native_handle());

  std::vector<int64_t> frame = call.frame;
  int64_t total = placeTemporaries(frame);
  Workspaces::Lease workspace = state->workspaces.acquire(stream.native_handle(), total);
  for (size_t slot = call.frame.size(); slot < frame.size(); ++slot)
    frame[slot] += reinterpret_cast<intptr_t>(workspace.address);
  executable->run(frame, stream.native_handle());
}

} // namespace tile::runtime
