// The element type in which a matmul's operands meet.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// The narrowest type that holds an element times its scale, as far as `scaled_mm` promises. `scale` may be null.
Type decodedType(Value operand, Value scale);

/// The first that the target multiplies and that holds every value of both.
Type commonType(Type lhs, Type rhs, const Target &target);

} // namespace tilec
