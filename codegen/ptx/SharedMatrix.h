#pragma once

#include "codegen/ptx/PtxMachine.h"

namespace tilec::ptx {

/// How a matrix lies in shared memory, so that both the copy engine and the tensor cores can use it.
///
/// A **line** is a run along the contiguous axis. Lines are cut into **slabs** as wide as the swizzle: the widest of
/// 128, 64, 32 and 16 bytes that divides them. The slabs follow one another, and within each, 16-byte pieces of a line
/// trade places by the line's number, which spreads a column over all the banks.
struct SharedMatrix {
  explicit SharedMatrix(BufferType type);

  int64_t contiguousAxis, bits, lines, lineBytes, width;

  int64_t slabs() const { return lineBytes / width; }
  int64_t slabBytes() const { return lines * width; }
  int64_t slabElements() const { return width * 8 / bits; }

  /// Of the element at these two `i32` coordinates, from the matrix's start.
  Number offsetOf(ArrayRef<Number> coordinates) const;

  /// A wgmma descriptor of the matrix at `address`.
  Number descriptor(Number address, int64_t depthAxis) const;
  /// How far to move that address for a position along an axis. Lines go in eights.
  int64_t bytesTo(int64_t axis, int64_t position) const;
};

/// Writes a thread's elements to a matrix at `address`. `shift` moves the layout's origin.
void writeShared(Machine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                 ArrayRef<Value> fragment, ArrayRef<Number> shift = {});

/// Reads them. Each element of the matrix stands for `repeats` of the tile along an axis.
Fragment readShared(Machine &machine, const SharedMatrix &matrix, Number address, Type element, const Layout &layout,
                    ArrayRef<int64_t> repeats);

} // namespace tilec::ptx
