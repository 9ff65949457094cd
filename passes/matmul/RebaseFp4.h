// MXFP4 on the FP8 units, which are twice as fast as the 16-bit ones.
//
// An E2M1 value times 2^d is an E4M3 value for d from -8 to 6. So a row whose block exponents span at most 14 is
// exactly a row of FP8 times one power of two, and that can be applied to the sums. Whether every row of both operands
// is like that is found on the device, by launches ahead of the matmul. If not, they are decoded to bf16 as usual.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

bool canRebaseFp4(ScaledMatmulOp op, const Target &target);

/// Rewrites the op if the schedule asks for this and the operands allow it. Returns whether it did.
bool rebaseFp4(ScaledMatmulOp op, const Target &target);

} // namespace tilec
