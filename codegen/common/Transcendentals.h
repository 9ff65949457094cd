// Functions of f32, without branches or tables. Each is right at zeros, infinities and NaN as C's namesake is, and
// keeps subnormals. The bounds are in units of the result's last place; the unit tests hold them to it.
#pragma once

#include "codegen/common/Number.h"

namespace tilec {

/// The constant term comes first.
Number polynomial(Number x, ArrayRef<double> coefficients);

Number emitExp(Number x);  ///< 1.5 ulp
Number emitExp2(Number x); ///< 1.5 ulp, and exact at integers
Number emitLog(Number x);  ///< 1.5 ulp
Number emitLog2(Number x); ///< 2 ulp, and exact at powers of two
Number emitTanh(Number x); ///< 2 ulp
Number emitErf(Number x);  ///< 2 ulp
/// 3 ulp, but a subnormal result may be 0.
Number emitSigmoid(Number x);

// These use f64, for the bits that cancel.
Number emitSin(Number x); ///< 2 ulp, however large x is
Number emitCos(Number x); ///< 2 ulp, however large x is
/// The sine of x plus so many quarter turns, for |x| up to kMostModerateAngle, in a fifth of the instructions.
Number emitSinOfModerate(Number x, int extraQuarters);
constexpr double kMostModerateAngle = 1 << 20;
Number emitPow(Number x, Number y); ///< 1.5 ulp
/// For a `y` under 4 in magnitude that is not whole, from a device's approximate `lg2` and `ex2`.
Number emitFractionalPow(Number x, Number y, function_ref<Number(StringRef, Number)> apply);

// The same for targets that have no f64, within the bounds that the language gives every device.
Number emitSinInF32(Number x);
Number emitCosInF32(Number x);
Number emitPowInF32(Number x, Number y);

} // namespace tilec
