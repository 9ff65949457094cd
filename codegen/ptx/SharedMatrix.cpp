#include "codegen/ptx/SharedMatrix.h"

#include <numeric>

namespace tilec::ptx {

SharedMatrix::SharedMatrix(BufferType type)
    : contiguousAxis(type.getContiguousAxis()), elementBytes(storageBits(type.getElementType()) / 8),
      lines(type.getSize(1 - contiguousAxis)), lineBytes(type.getSize(contiguousAxis) * elementBytes),
      width(std::gcd(lineBytes, 128)) {}

Number SharedMatrix::offsetOf(ArrayRef<Number> coordinates) const {
  Number line = coordinates[1 - contiguousAxis] * width, byte = coordinates[contiguousAxis] * elementBytes;
  Number swizzle = ((line >> 7) & (width / 16 - 1)) << 4;
  return (byte >> llvm::Log2_64(width)) * slabBytes() + line + ((byte & (width - 1)) ^ swizzle);
}

Number SharedMatrix::descriptor(Number address, int64_t depthAxis) const {
  int64_t mode = width == 128 ? 1 : width == 64 ? 2 : 3;
  // Where K is contiguous, one instruction stays within a slab and the leading offset is unused.
  int64_t leading = depthAxis == contiguousAxis ? 16 : slabBytes(), stride = 8 * width;
  uint64_t fields = (leading >> 4) << 16 | (stride >> 4) << 32 | static_cast<uint64_t>(mode) << 62;
  return ((address & 0x3FFFF) >> 4).resize(64, false) | static_cast<int64_t>(fields);
}

int64_t SharedMatrix::bytesTo(int64_t axis, int64_t position) const {
  if (axis != contiguousAxis)
    return position * width;
  return position / slabElements() * slabBytes() + position % slabElements() * elementBytes;
}

void writeShared(Machine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                 ArrayRef<Value> fragment, ArrayRef<Number> shift) {
  SmallVector<Number> origin = threadCoordinates(machine, layout);
  for (auto [coordinate, by] : llvm::zip(origin, shift))
    coordinate = coordinate + by;
  int64_t run = std::min(layout.runAlong(matrix.contiguousAxis), 16 / matrix.elementBytes);
  Number writer = isFirstHolder(machine, layout);
  for (int64_t first = 0; first < std::ssize(fragment); first += run) {
    Layout::Point point = layout.ofRegister(first);
    // The swizzle repeats every eight lines and every slab, so whole steps of those are constants.
    int64_t whole = 0;
    for (int64_t axis : {0, 1}) {
      int64_t period = axis == matrix.contiguousAxis ? matrix.slabElements() : 8;
      whole += matrix.bytesTo(axis, point[axis] / period * period);
      point[axis] %= period;
    }
    machine.storeShared(address + matrix.offsetOf({origin[0] + point[0], origin[1] + point[1]}) + whole,
                        8 * run * matrix.elementBytes, pack(machine.b, fragment.slice(first, run), element), writer);
  }
}

} // namespace tilec::ptx
