#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tile::sim {

/// The arguments of cuTensorMapEncodeTiled, without interleaving or element strides. Dimension 0 is contiguous.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5, kBytes = 128, kAlignment = 64;

  uint64_t address = 0;
  std::array<uint64_t, kMaxRank> sizes{};
  /// In bytes, for dimensions 1 and up.
  std::array<uint64_t, kMaxRank - 1> strides{};
  std::array<uint32_t, kMaxRank> box{};
  uint32_t rank = 0, elementBytes = 0;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes = 0;
  /// The type 16U4_ALIGN16B: elements have 4 bits, and each 16 of them land in the first half of 16 bytes.
  /// `elementBytes` is then 1, which is what each takes in shared memory.
  bool spreadsNibbles = false;
  /// The type FLOAT32. Any other is an unsigned integer, which only a reduction can tell.
  bool isF32 = false;

  /// The opaque form that a kernel takes. Throws a Report for whatever the driver would refuse.
  std::array<std::byte, kBytes> encode() const;
  /// Empty unless the bytes came from `encode`.
  static std::optional<TensorMap> decode(const void *bytes);
};

/// Where a swizzle moves a shared address: bits 7 and up pick how the 16-byte chunks of a row are permuted.
inline uint32_t swizzle(uint32_t address, uint32_t swizzleBytes) {
  return swizzleBytes ? address ^ (address >> 3 & (swizzleBytes - 16)) : address;
}

} // namespace tile::sim
