// Which thread, and which of its registers, holds each element of a tile.
//
// Write a thread's number and a register's number as digits in mixed radix. Each digit moves along one axis by a fixed
// stride, or along none. An element's coordinates are the sum of all the moves. For a 4x8 tile over 8 threads:
//
//      registers: (2 along axis 1 by 1) (2 along axis 0 by 2)          0 0 1 1 2 2 3 3
//      threads:   (4 along axis 1 by 2) (2 along axis 0 by 1)          4 4 5 5 6 6 7 7    the thread that
//                                                                      0 0 1 1 2 2 3 3    holds each element
//                                                                      4 4 5 5 6 6 7 7
//
// Thread digits are powers of two, so each is a run of bits of the thread's number, and a reduction over it is a run of
// butterfly shuffles. Register digits have any size, so 80, 192 and 576 columns are not padded. Since the sum splits
// into a part that depends on the thread alone and a constant for each register, addresses and masks cost one
// computation for each tile rather than for each element.
//
// A thread digit that moves along no axis means that several threads hold the same element. That is what is left of an
// axis that has been reduced, and it is just what a broadcast back along that axis needs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tilec {

class Layout {
public:
  using Point = std::vector<int64_t>;
  static constexpr int64_t kNoAxis = -1;
  static constexpr int64_t kWarpSize = 32;

  struct Digit {
    int64_t size, axis, stride;
    auto operator<=>(const Digit &) const = default;
  };

  Layout() = default;
  /// Digits go from the least significant. Those of size 1 are dropped.
  Layout(int64_t rank, std::vector<Digit> registers, std::vector<Digit> threads);

  /// Each thread holds runs of up to `run` elements along `fastAxis`, and the threads of a warp hold adjacent runs.
  /// Up to `warpsAcross` warps lie side by side along that axis, before any go along the others.
  static Layout blocked(std::span<const int64_t> shape, int64_t threads, int64_t fastAxis, int64_t run,
                        int64_t warpsAcross = 1);

  int64_t rank() const { return axisCount; }
  const std::vector<Digit> &registerDigits() const { return registers; }
  const std::vector<Digit> &threadDigits() const { return threads; }
  int64_t registerCount() const;

  /// The two parts of an element's coordinates.
  Point ofRegister(int64_t number) const { return sumOfMoves(registers, number); }
  Point ofThread(int64_t number) const { return sumOfMoves(threads, number); }

  /// The largest power of two such that each aligned group of that many registers is an aligned run along an axis.
  int64_t runAlong(int64_t axis) const;

  /// The layout of an operand that broadcasts to this tile from `shape`, or of a reduction of this tile to it.
  Layout collapsedTo(std::span<const int64_t> shape) const;
  /// The same registers, as a tile whose axis `i` is this one's `sourceAxes[i]`, or has size 1 if that is kNoAxis.
  Layout rearranged(std::span<const int64_t> sourceAxes) const;

  /// The layout of `count` such tiles end to end along an axis, on which each has this size.
  Layout repeated(int64_t axis, int64_t size, int64_t count) const;

  /// For each register, the one of `source` that holds its element in the same thread; empty if there is not always
  /// one. Axes along which the source has size 1 are ignored. This tile starts at `offsets` in the source.
  std::vector<int64_t> registersIn(const Layout &source, std::span<const int64_t> sourceShape,
                                   std::span<const int64_t> offsets = {}) const;

  auto operator<=>(const Layout &) const = default;

private:
  Point sumOfMoves(const std::vector<Digit> &digits, int64_t number) const;

  int64_t axisCount = 0;
  std::vector<Digit> registers, threads;
};

} // namespace tilec
