// E8M0 scales on a target that takes subnormals for zero.
//
// A code of 0 is 2^-127, so an element times its scale can be subnormal although its product with the other operand is
// not. Such a scale is applied in two parts: down to 2^-100 to the elements, and the rest to their products.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// Whether scales with this element type are applied in two parts.
bool splitsScale(Type element, const Target &target);

/// The part for the elements, of scales that have been cast to a wider float.
Value scaleOfElements(ImplicitLocOpBuilder &b, Value widened);
/// The rest, as `f32`, of scales in E8M0. For all but tiny ones it is 1.
Value scaleOfProducts(ImplicitLocOpBuilder &b, Value scales);

} // namespace tilec
