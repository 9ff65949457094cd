// How much the values that are live at one time take together.
//
// Pointwise ops cost nothing here, since the assembler runs a chain of them one element at a time. So a tile with one
// pointwise user is taken to be computed where it is used, and the pressure is measured only at the ops that need whole
// tiles: multiplies, reductions, copies, and the ends of loops and branches.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

struct Pressure {
  /// What a value takes, in any unit.
  std::function<int64_t(Value)> sizeOf;
  /// What an op takes while it runs, beyond its operands and results. May be null.
  std::function<int64_t(Operation *)> extraOf = nullptr;

  /// Visits each op at which the pressure is measured, with the pressure there.
  void measure(Block &block, function_ref<void(Operation *, int64_t)> visit) const;
  int64_t peakIn(Block &block) const;
};

/// The matmul that an op adds to another tile, if it can do so by taking that as its accumulator; or null.
MatmulOp accumulatedBy(Operation *op);

} // namespace tilec
