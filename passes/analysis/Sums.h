// Sums that a matrix unit keeps in memory of its own.
//
// A **sum** is a chain of matmuls, each adding to the result of the one before, through any loops that carry it.
// Nothing else looks at it before its end, so it can stay where the unit put it. All that then passes along the chain
// is whether it has **started**, since a loop may make no iterations and the first product must overwrite rather than
// add.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

struct Sum {
  /// Its first and last matmuls or loops, which are in one block.
  Operation *first, *last;
  /// Each value that it takes, in order: results of matmuls and loops, and what loops carry.
  SmallVector<Value> values;

  BufferType bufferType() const;
};

/// The sums of the matmuls for which `isKept` holds. Without `chained`, each of those is a sum by itself.
std::vector<Sum> findSums(LaunchOp launch, function_ref<bool(MatmulOp)> isKept, bool chained);

/// Puts an `accumulate` on `filled` before each of a sum's matmuls, whose operands are buffers by now, and leaves those
/// unused. The sum's users get a `collect` of `drained`, which `builder` inserts.
void keepInBuffer(const Sum &sum, Value filled, Value drained, bool paired, ImplicitLocOpBuilder &builder);

} // namespace tilec
