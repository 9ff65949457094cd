// ldmatrix and stmatrix. Lanes 8i to 8i+7 address the rows of matrix i, and in register i lane l holds the elements at
// row l/4, columns 2(l%4) and 2(l%4)+1. With .trans, rows and columns change places.

#include "sim/ptx/instructions/MemoryModifiers.h"

#include <cstring>

namespace tile::sim {
namespace {

constexpr unsigned kSide = 8, kRowBytes = 16;
using Matrix = std::array<std::array<uint16_t, kSide>, kSide>;
static_assert(sizeof(Matrix) == sizeof(Lanes<uint32_t>));

Matrix transposed(const Matrix &matrix) {
  Matrix result;
  for (unsigned row = 0; row < kSide; ++row)
    for (unsigned column = 0; column < kSide; ++column)
      result[row][column] = matrix[column][row];
  return result;
}

bool gatherWholeWarp(Warp &warp, LaneMask active) {
  if (warp.live != kAllLanes)
    warp.fail(Fault::Misuse, "the instruction needs all 32 lanes of the warp");
  return warp.align(active);
}

template <bool kStores> Action decodeMatrixMove(Decoder &d) {
  d.ignore({"sync", "aligned"});
  d.require("m8n8");
  d.type({Type::B16});
  unsigned count = 1 << d.requireOneOf({"x1", "x2", "x4"});
  bool transposes = d.accept("trans");
  Space space = d.space();
  Address address = kStores ? d.address(space) : Address{};
  std::vector<Register> registers;
  for (const Operand &element : d.vector(count))
    registers.push_back(kStores ? d.source(element, Type::B32) : d.destination(element, Type::B32));
  if (!kStores)
    address = d.address(space);

  return [=](Warp &warp, LaneMask active) {
    if (!gatherWholeWarp(warp, active))
      return;
    Traffic traffic;
    Lanes<Place> rows;
    for (unsigned lane = 0; lane < count * kSide; ++lane)
      traffic.add(rows[lane] = locateShared(warp, lane, address, kRowBytes, kRowBytes), lane);
    Access access = Access::by(warp, kStores ? Access::Write : Access::Read, Access::kWholeWarp);
    for (unsigned i = 0; i < count; ++i) {
      Lanes<uint32_t> &fragments = warp.lanes<uint32_t>(registers[i]);
      auto matrix = std::bit_cast<Matrix>(fragments);
      if (kStores && transposes)
        matrix = transposed(matrix);
      for (unsigned row = 0; row < kSide; ++row) {
        const Place &place = rows[i * kSide + row];
        if (kStores) {
          place.owner->shared.store(warp, access, place.offset, &matrix[row], kRowBytes);
        } else {
          place.owner->shared.touch(warp, warp.clock, access, place.offset, kRowBytes);
          std::memcpy(&matrix[row], place.data, kRowBytes);
        }
      }
      if (!kStores)
        fragments = std::bit_cast<Lanes<uint32_t>>(transposes ? transposed(matrix) : matrix);
    }
    warp.tick();
    traffic.count(warp.launch.counters, kRowBytes, kStores);
  };
}

Action decodeTranspose(Decoder &d) {
  d.ignore({"sync", "aligned"});
  d.require("m8n8");
  d.require("trans");
  d.type({Type::B16});
  Register result = d.destination(Type::B32), source = d.source(Type::B32);
  return [=](Warp &warp, LaneMask active) {
    if (gatherWholeWarp(warp, active))
      warp.write(result,
                 std::bit_cast<Lanes<uint32_t>>(transposed(std::bit_cast<Matrix>(warp.lanes<uint32_t>(source)))),
                 active);
  };
}

} // namespace

Family matrixMoveInstructions() {
  return {{"ldmatrix", decodeMatrixMove<false>}, {"stmatrix", decodeMatrixMove<true>}, {"movmatrix", decodeTranspose}};
}

} // namespace tile::sim
