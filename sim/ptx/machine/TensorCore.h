#pragma once

// The arithmetic of one matrix instruction, apart from where its operands come from.
//
// Hopper does not round after each addition. It forms the exact products, aligns them and the old accumulator to the
// largest exponent among them, truncates each to a fixed number of fraction bits (25, or 13 for FP8), adds them
// exactly, and truncates the sum to f32 (to 13 fraction bits for FP8).

#include "sim/ptx/Simulator.h"
#include "sim/ptx/Type.h"

namespace tile::sim {

struct MatrixForm {
  unsigned rows = 0, columns = 0, depth = 0;
  Type typeA = Type::F16, typeB = Type::F16;
  /// F32, F16 or S32.
  Type typeC = Type::F32;
  bool negates = false, saturates = false;
};

struct MatrixProduct {
  static constexpr unsigned kMaxRows = 64, kMaxColumns = 256, kMaxDepth = 32;

  /// Computes c = a * b + c.
  void run(Counters &counters);

  MatrixForm form;
  // Elements are held as their bits. Higher bits are ignored.
  std::array<std::array<uint32_t, kMaxDepth>, kMaxRows> a{};
  std::array<std::array<uint32_t, kMaxColumns>, kMaxDepth> b{};
  std::array<std::array<uint32_t, kMaxColumns>, kMaxRows> c{};
};

} // namespace tile::sim
