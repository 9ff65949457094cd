#pragma once

#include "codegen/nvidia/Encodings.h"
#include "codegen/nvidia/PtxMachine.h"

namespace tilec::ptx {

/// How a matrix lies in shared memory, so that both TMA and the tensor cores can use it.
///
/// A **line** is a run along the contiguous axis. Lines are cut into **slabs** as wide as the swizzle: the widest of
/// 128, 64, 32 and 16 bytes that divides them. The slabs follow one another, and within each, 16-byte pieces of a line
/// trade places by the line's number, which spreads a column over all the banks. Padded elements fill the
/// first half of each piece.
struct SharedMatrix {
  explicit SharedMatrix(BufferType type);

  int64_t contiguousAxis, bits, paddedBits, lines, lineBytes, width;

  bool isPadded() const { return paddedBits != bits; }
  int64_t pieceElements() const { return 128 / paddedBits; }
  int64_t slabs() const { return lineBytes / width; }
  int64_t slabBytes() const { return lines * width; }
  int64_t slabElements() const { return width * 8 / paddedBits; }

  /// Of the element at these two `i32` coordinates, from the matrix's start.
  Number offsetOf(ArrayRef<Number> coordinates) const;

  MatrixAtoms atoms(int64_t depthAxis) const;
  /// How far to move its address for a position along an axis. Lines go in eights, and padded elements in pieces.
  int64_t bytesTo(int64_t axis, int64_t position) const;
};

inline Number descriptorAt(Number address, uint64_t fields) {
  return addressField(address).resize(64, false) | static_cast<int64_t>(fields);
}

/// The address of a thread's element at `point` from its `origin`. `spread` is the most by which threads differ along a
/// line.
Number addressIn(const SharedMatrix &matrix, Number address, ArrayRef<Number> origin, Layout::Point point,
                 int64_t spread);

/// Writes a thread's elements to a matrix at `address`. `shift` moves the layout's origin.
void writeShared(Machine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                 ArrayRef<Value> fragment, ArrayRef<Number> shift = {});

/// The same for a multiply's scales, which lie in chunks.
void writeScales(Machine &machine, BufferType type, Number address, const Layout &layout, ArrayRef<Value> fragment);

/// Reads a thread's elements. Each element of the matrix stands for `repeats` of the tile along an axis, and
/// the tile starts at `offsets` in the matrix. `longestRead` is in elements.
Fragment readShared(PtxMachine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                    ArrayRef<int64_t> repeats, ArrayRef<int64_t> offsets, int64_t longestRead);

} // namespace tilec::ptx
