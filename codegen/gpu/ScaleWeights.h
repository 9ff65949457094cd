// Cheaper ways to scale dequantised weights, where the program has allowed them with an approximate cast.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// On a subtraction of floats: the first is converted from `i4`, and the second is an integer in that type's range.
constexpr llvm::StringLiteral kOfCodesAttr = "tile.of_codes";

/// A left operand that is these steps, times a scale for each block along K.
struct ScaledWeights {
  /// In the operand's type.
  Value steps;
  /// With the shape of the operand, and computed from one fetch.
  Value scales;
  int64_t block;
};

/// Makes the steps at the builder's place. Gives nothing unless the multiply would be quicker if each block had a sum
/// of its own, and that were scaled.
std::optional<ScaledWeights> weightsForScaledSums(ImplicitLocOpBuilder &b, MultiplyOp op);

/// The scales of one block, as a column of f32.
Value scalesOfBlock(ImplicitLocOpBuilder &b, const ScaledWeights &weights, int64_t number);

/// A left operand again, with no f32 arithmetic for each element; or the same one.
Value inNarrowArithmetic(ImplicitLocOpBuilder &b, Value operand);

} // namespace tilec
