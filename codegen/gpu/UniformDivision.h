// A GPU has no instruction that divides. Its routines have branches, so a thread's divisions cannot overlap. But where
// many elements have one divisor, such as the size of a page or the sum of a row, one reciprocal serves them all.
#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// The result of a `tile.binary` that divides or gives remainders, from its operands' elements. Nothing for any other
/// op, or if too few elements have the same divisor.
Fragment emitUniformDivision(ImplicitLocOpBuilder &b, BinaryOp op, ArrayRef<Value> dividends, ArrayRef<Value> divisors,
                             bool hasF64);

} // namespace tilec
