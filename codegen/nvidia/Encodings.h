// The bit fields and byte layouts that the tensor cores read. They are plain arithmetic, so that tests can hold them to
// values from CUTLASS. A `T` is an integer, or a Number that emits the same arithmetic.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilec::ptx {

/// What the places of a line's bytes are xored with, in a slab whose lines are `width` bytes long.
template <typename T> T swizzleOf(T startOfLine, int64_t width) { return ((startOfLine >> 7) & (width / 16 - 1)) << 4; }

/// A matrix in shared memory, as **atoms** of 8 lines of `width` bytes.
struct MatrixAtoms {
  /// 32, 64 or 128; or 16, for no swizzle.
  int64_t width;
  bool depthIsContiguous;
  /// The bytes from an atom to the next along M or N, and along K.
  int64_t across, alongDepth;

  /// All of a descriptor but its address.
  uint64_t wgmmaFields() const;
  uint64_t tcgen05Fields() const;
};

/// The part of a descriptor that an address gives. Adding it for a number of bytes moves a descriptor that far.
template <typename T> T addressField(T address) { return (address & 0x3FFFF) >> 4; }

enum class MmaKind : uint8_t { F16, Tf32, I8, F8F6F4, MxF8F6F4, MxF4, MxF4NvF4 };
enum class MmaType : uint8_t { F16, Bf16, Tf32, U8, S8, E4M3, E5M2, E2M3, E3M2, E2M1, F32, S32, E8M0 };

/// As PTX spells it.
std::string_view nameOf(MmaKind kind);

/// One tcgen05.mma. Over a pair of blocks, `rows` and `columns` are totals.
struct MmaForm {
  MmaKind kind;
  MmaType a, b, sum;
  int64_t rows, columns;
  /// Whether M, or N, is the contiguous axis.
  bool transposesA = false, transposesB = false;
  /// For the kinds that have scales: E8M0 or E4M3, and the byte of its cell at which each operand's first one lies.
  MmaType scale = MmaType::E8M0;
  int64_t scaleByteOfA = 0, scaleByteOfB = 0;

  uint32_t descriptor() const;
};

/// An operand's scales for one step of a pipeline. They go in **chunks** of 128 rows by 4 blocks, and those of the same
/// blocks are neighbours, both in shared memory and in tensor memory, where each takes 4 columns.
struct ScaleChunks {
  static constexpr int64_t kRows = 128, kBlocks = 4, kBytes = kRows * kBlocks, kColumns = 4;
  /// A chunk as the source of a tcgen05.cp: 32 lines of 16 bytes.
  static constexpr MatrixAtoms kAtoms{.width = 16, .depthIsContiguous = true, .across = 128, .alongDepth = 16};

  int64_t rows, blocks;

  int64_t down() const { return rows / kRows; }
  int64_t count() const { return down() * (blocks / kBlocks); }

  template <typename T> T offsetOf(T row, T block) const {
    return ((block >> 2) * down() + (row >> 7)) * kBytes + (row & 31) * 16 + ((row >> 5) & 3) * 4 + (block & 3);
  }
  /// Where a multiply that starts at a block finds its scales in tensor memory.
  int64_t columnOf(int64_t block) const { return block / kBlocks * down() * kColumns; }
  static int64_t byteOf(int64_t block) { return block % kBlocks; }
};

} // namespace tilec::ptx
