// A GPU has no instruction that divides integers. Its routine has a branch, so a thread's divisions cannot overlap. But
// where a whole tile has one divisor, as the size of a page or of an image is, one reciprocal serves all its elements.
#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// The result of a `tile.binary` that divides `dividends` by `divisor`, or gives the remainders. Nothing for any other
/// op, or if the op's elements may have different divisors.
Fragment emitUniformDivision(ImplicitLocOpBuilder &b, BinaryOp op, ArrayRef<Value> dividends, Value divisor);

} // namespace tilec
