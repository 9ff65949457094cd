// Indices are `i64`, which a GPU adds, compares and selects with two instructions, and divides with dozens. Most are
// known to fit in 32 bits.
#pragma once

#include "codegen/gpu/Machine.h"
#include "passes/analysis/IndexRange.h"

#include "mlir/IR/IRMapping.h"

namespace tilec {

/// The `i32` that an `i64` was widened from, or null.
Value narrowFormOf(Value wide);

class NarrowIndices {
public:
  /// Writes an op on indices in 32 bits, and widens its result. Returns false if it cannot.
  bool emit(ImplicitLocOpBuilder &b, Operation *op, IRMapping &scalars);
  /// The same for one element of a pointwise op on `i64`. Gives null if it cannot.
  Value emitElement(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands);
  /// Whether a loop can count in 32 bits.
  bool fits(scf::ForOp loop);

private:
  bool fits(Value index) { return !index.getType().isInteger(64) || ranges.of(index).isWithin(INT32_MAX); }

  IndexRanges ranges;
};

} // namespace tilec
