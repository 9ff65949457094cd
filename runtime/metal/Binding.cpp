#include "runtime/metal/Binding.h"

#include "tile/error.h"

#include <fmt/core.h>

#include <algorithm>

namespace tile::runtime::metal {

const Buffer *bufferAt(const Allocations &allocations, uintptr_t address) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  const auto &[start, buffer] = *std::prev(after);
  return address - start < buffer.bytes ? &buffer : nullptr;
}

Binding::Binding(const core::Artifact &artifact, std::span<const int64_t> addresses, const Allocations &allocations)
    : offsets(addresses.begin(), addresses.end()), buffers(addresses.size()) {
  auto locate = [&](int slot) {
    const Buffer *buffer = buffers[slot] = bufferAt(allocations, addresses[slot]);
    offsets[slot] = buffer ? addresses[slot] - reinterpret_cast<intptr_t>(buffer->contents) : 0;
    return buffer != nullptr;
  };
  const core::Signature &signature = artifact.signature;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const core::Parameter &parameter = signature.parameters[i];
    if (parameter.role != core::Role::Scalar && !locate(signature.slotOf(i)) &&
        std::ranges::all_of(parameter.shape, [&](const core::Expr &size) { return size.evaluate(addresses) > 0; }))
      throw Error(fmt::format(
          "{}: argument '{}' is not in a Metal buffer of this device; copy it into an Array made on the device",
          signature.kernel, parameter.name));
  }
  for (int slot = artifact.firstTemporarySlot(); slot < artifact.frameSlots(); ++slot)
    locate(slot);
  // Metal binds no empty bytes.
  offsets.resize(std::max<size_t>(offsets.size(), 1));
}

uint32_t threadgroupsOf(const core::Launch &launch, std::span<const int64_t> frame) {
  int64_t count = std::max<int64_t>(launch.cores.evaluate(frame), 0);
  if (count > UINT32_MAX / launch.threads)
    throw Error(fmt::format("a grid of {} threadgroups is more than Metal can dispatch", count));
  return static_cast<uint32_t>(count);
}

} // namespace tile::runtime::metal
