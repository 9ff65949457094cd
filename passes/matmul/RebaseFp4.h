// MXFP4 on the FP8 units, which are twice as fast as the 16-bit ones.
//
// An E2M1 value times 2^d is an E4M3 value for d from -8 to 6. So a row whose block exponents span at most 14 is
// exactly a row of FP8 times one power of two, and that can be applied to the sums. Whether every row of both operands
// is like that is found on the device, by launches ahead of the matmul. If not, they are decoded to bf16 as usual.
//
// The operands are exact, but those units keep only 13 bits of a sum, so the program must allow it with `fp8_sums`.
// The device does not try to prove that nothing is lost. Even under equal scales a sum of 128 products can need 15
// bits, so a proof must read the elements; the bound from their norms already fails on 8192^2 normal values; and the
// units' width is known only by experiment.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

bool canRebaseFp4(ScaledMatmulOp op, const Target &target);

/// Rewrites the op if the schedule asks for this and the program and the operands allow it. Returns whether it did.
bool rebaseFp4(ScaledMatmulOp op, const Target &target);

} // namespace tilec
