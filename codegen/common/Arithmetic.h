// What each operation on elements means, in `arith` and `math`, for every back end.
//
// Elements are held in their **register type**: f32, f16, bf16, i1, i32 and i64 as themselves, and the rest as their
// bits in an i8, a 4-bit type's in the low half with the high half zero. Each function takes scalars or 1-D vectors of
// one length. None gives an op that needs a library: of `math`, only those that are LLVM intrinsics which every target
// selects (fma, sqrt, abs, copysign, floor, ceil, trunc, roundeven, ctlz). Rounding f32 to nearest f16 or bf16 is
// `arith.truncf`. Transcendentals.h gives the bounds on error.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

Type registerTypeOf(Type element);

/// A scalar constant of an element type, in its register type.
Value emitConstant(ImplicitLocOpBuilder &b, TypedAttr value);

/// The result of an op with the Pointwise trait.
Value emitPointwise(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands);

Value emitUnary(ImplicitLocOpBuilder &b, UnaryKind kind, Type element, Value source);
Value emitBinary(ImplicitLocOpBuilder &b, BinaryKind kind, Type element, Value lhs, Value rhs);
Value emitCast(ImplicitLocOpBuilder &b, Value source, Type from, Type to, Rounding rounding = Rounding::NearestEven);

/// The upper half of a product, with no wider type than the operands'.
Value emitMulHighByHalves(ImplicitLocOpBuilder &b, Value lhs, Value rhs, bool isSigned);

/// The result of `tile.divide` or `tile.guard`.
Value emitIndexOp(ImplicitLocOpBuilder &b, Operation *op, Value lhs, Value rhs);
Value emitDivision(ImplicitLocOpBuilder &b, Division kind, Value lhs, Value rhs);

} // namespace tilec
