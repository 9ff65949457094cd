#include "sim/ptx/TensorMap.h"

#include "sim/ptx/Report.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tile::sim {
namespace {

constexpr uint64_t kMagic = 0x70616D726F736E74;
static_assert(sizeof(kMagic) + sizeof(TensorMap) <= TensorMap::kBytes);

template <class... Args>
void require(bool condition, fmt::format_string<const Args &...> problem, const Args &...args) {
  if (!condition)
    throw Report(Fault::InvalidLaunch, "tensor map: " + fmt::format(problem, args...));
}

} // namespace

std::array<std::byte, TensorMap::kBytes> TensorMap::encode() const {
  require(rank >= 1 && rank <= kMaxRank, "the rank is {}; it must be 1 to 5", rank);
  require(std::has_single_bit(elementBytes) && elementBytes <= 8, "elements cannot have {} bytes", elementBytes);
  require(!isF32 || elementBytes == 4, "f32 elements cannot have {} bytes", elementBytes);
  require(address % 16 == 0, "the address {:#x} is not a multiple of 16", address);
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(sizes[axis] >= 1 && sizes[axis] <= 1ull << 32, "dimension {} has size {}; it must be 1 to 2^32", axis,
            sizes[axis]);
    require(box[axis] >= 1 && box[axis] <= 256, "the box has extent {} in dimension {}; it must be 1 to 256", box[axis],
            axis);
    if (axis > 0)
      require(strides[axis - 1] % 16 == 0 && strides[axis - 1] < 1ull << 40,
              "dimension {} has a stride of {} bytes; it must be a multiple of 16 below 2^40", axis, strides[axis - 1]);
  }
  if (spreadsNibbles) {
    require(elementBytes == 1 && box[0] == 128 && sizes[0] % 128 == 0 && swizzleBytes % 128 == 0,
            "padded FP4 needs a box of 128 elements, rows that are a multiple of that, and no narrower swizzle");
    require(address % 32 == 0 && std::all_of(strides.begin(), strides.begin() + rank - 1,
                                             [](uint64_t stride) { return stride % 32 == 0; }),
            "padded FP4 needs an address and strides that are multiples of 32");
  }
  uint32_t rowBytes = box[0] * elementBytes;
  require(rowBytes % 16 == 0, "a row of the box has {} bytes; it must be a multiple of 16", rowBytes);
  require(swizzleBytes == 0 || swizzleBytes == 32 || swizzleBytes == 64 || swizzleBytes == 128,
          "there is no {}-byte swizzle", swizzleBytes);
  require(swizzleBytes == 0 || rowBytes == swizzleBytes,
          "a row of the box has {} bytes and the swizzle {}; the driver refuses wider rows, and narrower ones are not "
          "modelled",
          rowBytes, swizzleBytes);

  std::array<std::byte, kBytes> bytes{};
  std::memcpy(bytes.data(), &kMagic, sizeof(kMagic));
  std::memcpy(bytes.data() + sizeof(kMagic), this, sizeof(*this));
  return bytes;
}

std::optional<TensorMap> TensorMap::decode(const void *bytes) {
  if (std::memcmp(bytes, &kMagic, sizeof(kMagic)) != 0)
    return std::nullopt;
  TensorMap map;
  std::memcpy(&map, static_cast<const std::byte *>(bytes) + sizeof(kMagic), sizeof(map));
  // A kernel can write to a map in global memory, so the fields are checked again.
  map.encode();
  return map;
}

} // namespace tile::sim
