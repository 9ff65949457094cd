#include "runtime/LoadedKernel.h"

#include "runtime/Internals.h"
#include "runtime/Placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace tile::runtime {

bool serves(const core::Variant &assumed, const Call &call) {
  auto sizeFits = [](const core::IndexFacts &wanted, int64_t size) {
    return (!wanted.bound || size <= wanted.bound) && size % wanted.divisor == 0 && (!wanted.positive || size > 0);
  };
  auto scalarFits = [](const core::IndexFacts &wanted, const core::IndexFacts &scalar) {
    return (!wanted.bound || scalar.bound) && (!wanted.positive || scalar.positive);
  };
  auto tensorFits = [](const core::TensorFacts &wanted, const core::TensorFacts &tensor) {
    auto [contiguousAxis, aligned, alignedAddress, dense] = wanted;
    return (contiguousAxis < 0 || contiguousAxis == tensor.contiguousAxis) && (!aligned || tensor.aligned) &&
           (!alignedAddress || tensor.alignedAddress) && (!dense || tensor.dense);
  };
  auto sizes = std::span(call.frame).first(call.variant.sizes.size());
  return assumed == core::Variant() || (std::ranges::equal(assumed.sizes, sizes, sizeFits) &&
                                        std::ranges::equal(assumed.parameters, call.variant.parameters, tensorFits) &&
                                        std::ranges::equal(assumed.scalars, call.variant.scalars, scalarFits));
}

LoadedKernel::LoadedKernel(Device device, core::Artifact artifact)
    : device(device), plan(std::move(artifact)), executable(Internals::stateOf(device)->backend().load(plan)) {}

LoadedKernel::~LoadedKernel() {
  if (Internals::stateOf(device)->isInherited())
    std::ignore = executable.release();
}

size_t LoadedKernel::workspaceBytes(const Call &call) const {
  std::vector<int64_t> frame = call.frame;
  return placeTemporaries(plan, frame);
}

void LoadedKernel::run(const Call &call, const Stream &stream, const Array *workspace) const {
  auto fail = [&](const std::string &problem) { throw Error(fmt::format("{}: {}", plan.signature.kernel, problem)); };
  OpenDevice *state = Internals::stateOf(device), *owner = Internals::deviceOf(stream);
  Backend &backend = state->backend();
  if (owner && owner != state)
    fail(fmt::format("the stream is on device {}, but the arrays are on {}", owner->facts().name(), device.name()));
  auto isTensor = [](const core::Parameter &parameter) { return parameter.role != core::Role::Scalar; };
  if (call.device != device && std::ranges::any_of(plan.signature.parameters, isTensor))
    fail(fmt::format("it was loaded on device {}, but the arrays are on {}", device.name(),
                     call.device ? call.device->name() : "none"));
  if (std::ssize(call.frame) != plan.firstTemporarySlot() || !serves(plan.variant, call))
    fail("it was compiled for other sizes or alignments than these arguments have");
  if (plan.temporaries.empty())
    return executable->run(call.frame, stream.native_handle());

  std::vector<int64_t> frame = call.frame;
  int64_t total = placeTemporaries(plan, frame);
  Workspaces::Lease lease{};
  if (workspace) {
    lease.address = workspace->data();
    if (workspace->device() != device || !Internals::stateOf(*workspace).isDense() ||
        workspace->size_bytes() < static_cast<size_t>(total) || reinterpret_cast<uintptr_t>(lease.address) % 256 != 0)
      fail(
          fmt::format("the workspace must be {} dense bytes on device {}, at a multiple of 256", total, device.name()));
  } else if (backend.captureOf(stream.native_handle())) {
    // The stream's workspace is freed when it grows, and a graph would go on using it.
    fail(fmt::format("the stream is being captured, so pass the launch a workspace of its own, of {} bytes", total));
  } else {
    lease = state->workspaces().acquire(stream.native_handle(), total);
  }
  for (size_t slot = call.frame.size(); slot < frame.size(); ++slot)
    frame[slot] += reinterpret_cast<intptr_t>(lease.address);

  bool usesStreamCounters = false;
  for (size_t slot = call.frame.size(); const core::Temporary &temporary : plan.temporaries) {
    int64_t &address = frame[slot++];
    if (!temporary.holdsCounters)
      continue;
    int64_t bytes = temporary.bytes.evaluate(frame);
    if (lease.counters && bytes <= Workspaces::Counters::kBytes) {
      address = reinterpret_cast<intptr_t>(lease.counters->address);
      usesStreamCounters = true;
    } else if (bytes > 0) {
      backend.queueZeros(reinterpret_cast<void *>(address), bytes, stream.native_handle());
    }
  }
  // A launch that fails may leave them anyhow.
  if (usesStreamCounters && !std::exchange(lease.counters->areZero, false))
    backend.queueZeros(lease.counters->address, Workspaces::Counters::kBytes, stream.native_handle());
  executable->run(frame, stream.native_handle());
  if (usesStreamCounters)
    lease.counters->areZero = true;
}

} // namespace tile::runtime
