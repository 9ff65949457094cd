#include "sim/ptx/machine/MatrixDescriptor.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

uint32_t addressField(uint64_t bits, unsigned position) { return lowBits(bits >> position, 14) << 4; }

} // namespace

MatrixDescriptor::MatrixDescriptor(const Warp &warp, uint64_t bits, uint64_t reserved, uint32_t swizzleBytes)
    : start(addressField(bits, 0)), leading(addressField(bits, 16)), stride(addressField(bits, 32)),
      swizzleBytes(swizzleBytes) {
  // The base offset shifts a swizzle's pattern. Triton sets it without one, too.
  if (swizzleBytes && (bits >> 49 & 7))
    warp.fail(Fault::InvalidPtx, "a swizzled matrix descriptor with a base offset is not modelled");
  if (bits & reserved)
    warp.fail(Fault::Misuse, fmt::format("the matrix descriptor {:#x} has reserved bits set", bits));
}

MatrixDescriptor MatrixDescriptor::ofWgmma(const Warp &warp, uint64_t bits) {
  return {warp, bits, 0x3FFFC000C000C000, bits >> 62 ? 256u >> (bits >> 62) : 0};
}

MatrixDescriptor MatrixDescriptor::ofTcgen05(const Warp &warp, uint64_t bits) {
  unsigned mode = bits >> 61;
  if ((bits >> 46 & 7) != 1)
    warp.fail(Fault::Misuse, fmt::format("the matrix descriptor {:#x} needs the version 1 in bits 46 to 48", bits));
  if (mode == 1)
    warp.fail(Fault::InvalidPtx, "the swizzle of 128 bytes in atoms of 32 is not modelled");
  if (mode % 2)
    warp.fail(Fault::Misuse, fmt::format("the matrix descriptor {:#x} names no swizzle in bits 61 to 63", bits));
  return {warp, bits, 0x1FF00000C000C000, mode ? 256u >> mode / 2 : 0};
}

const std::byte *readMatrixChunk(const Warp &warp, SharedMemory &shared, const Clock &known, const Access &read,
                                 uint32_t offset) {
  if (!shared.holds(offset, SharedMemory::kChunk))
    warp.fail(Fault::OutOfBounds,
              fmt::format("a matrix descriptor reaches shared address {:#x}; the block has {:#x} to {:#x}", offset,
                          Kernel::kSharedBase, shared.end));
  shared.touch(warp, known, read, offset, SharedMemory::kChunk);
  return shared.at(offset);
}

} // namespace tile::sim
