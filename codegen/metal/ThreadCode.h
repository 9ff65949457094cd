// What one thread of a Metal kernel runs is scf, arith and math on scalars, and the names, calls and
// vectors that are made here.
#pragma once

#include "dialect/Dialect.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"

namespace tilec::metal {

/// Marks a call that only computes its result, so that it can be dropped, or written where it is used.
constexpr llvm::StringLiteral kPureAttr = "tile.pure";

inline StringRef nameOfFloat(Type type) { return type.isF32() ? "float" : type.isF16() ? "half" : "bfloat"; }

inline Type mslType(MLIRContext *context, StringRef name) { return emitc::OpaqueType::get(context, name); }

/// Something that the kernel function has by name. An `i64` is a `long`, and an `i32` a `uint`.
inline Value named(ImplicitLocOpBuilder &b, Type type, StringRef name) {
  return emitc::LiteralOp::create(b, type, name);
}

/// A call of an MSL function, to which integers are unsigned. Without a result type it gives nothing.
inline Value call(ImplicitLocOpBuilder &b, const Twine &function, ValueRange operands, Type result = nullptr) {
  auto op = emitc::CallOpaqueOp::create(b, result ? TypeRange(result) : TypeRange(), function.str(), operands);
  return result ? op.getResult(0) : Value();
}

inline Value callPure(ImplicitLocOpBuilder &b, const Twine &function, ValueRange operands, Type result) {
  Value value = call(b, function, operands, result);
  value.getDefiningOp()->setAttr(kPureAttr, b.getUnitAttr());
  return value;
}

/// From an MSL vector to its lanes, or back. A round trip folds away.
inline ValueRange regroup(ImplicitLocOpBuilder &b, ValueRange values, TypeRange types) {
  return UnrealizedConversionCastOp::create(b, types, values).getResults();
}

} // namespace tilec::metal
