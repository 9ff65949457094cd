// From a frame to the buffers of a dispatch, for Metal and for its simulator.
//
// Metal code reaches memory through buffers rather than addresses. Each tensor's whole allocation is bound, and its
// slot of the frame gives its offset in that. So no rule on the alignment of a binding applies, and negative strides
// stay inside the buffer.
#pragma once

#include "core/Artifact.h"

#include <map>

namespace tile::runtime::metal {

struct Buffer {
  std::byte *contents = nullptr;
  size_t bytes = 0;
  void *object = nullptr; ///< The MTLBuffer.
};

/// A device's buffers, by the address of their contents.
using Allocations = std::map<uintptr_t, Buffer>;

/// The buffer that holds an address, or null.
const Buffer *bufferAt(const Allocations &allocations, uintptr_t address);

class Binding {
public:
  /// Throws tile::Error if a tensor that has elements is in none of the allocations.
  Binding(const core::Artifact &artifact, std::span<const int64_t> addresses, const Allocations &allocations);

  /// With offsets in the place of addresses. It is buffer 0.
  std::span<const int64_t> frame() const { return offsets; }
  /// The buffer of the tensor in a slot; null if the tensor is empty and has no memory.
  const Buffer *bufferOf(int slot) const { return buffers.at(slot); }

private:
  std::vector<int64_t> offsets;
  std::vector<const Buffer *> buffers;
};

/// How many threadgroups a launch has. Throws tile::Error if that is more than Metal can number.
uint32_t threadgroupsOf(const core::Launch &launch, std::span<const int64_t> frame);

} // namespace tile::runtime::metal
