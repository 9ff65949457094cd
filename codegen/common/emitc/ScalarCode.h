// What the back ends that write a dialect of C++ hand to its printer: scf, arith and math on scalars, `emitc.verbatim`
// with signed operands, and the names, calls and vectors that are made here.
#pragma once

#include "dialect/Dialect.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"

namespace tilec::cxx {

/// Marks a call that only computes its result, so that it can be dropped, or written where it is used.
constexpr llvm::StringLiteral kPureAttr = "tile.pure";

/// What differs between dialects.
struct Language {
  StringRef name;
  /// By width, from 8 bits to 64.
  std::array<StringRef, 4> unsignedTypes, signedTypes;
  StringRef bitcast, isNan, nan, infinity;
  /// The function that an op on floats calls, or nothing.
  StringRef (*floatFunctionOf)(Operation *op);
};

inline StringRef nameOfFloat(Type type) { return type.isF32() ? "float" : type.isF16() ? "half" : "bfloat"; }

inline Type namedType(MLIRContext *context, StringRef name) { return emitc::OpaqueType::get(context, name); }

/// Something that the kernel function has by name. An `i64` is signed, and an `i32` unsigned.
inline Value named(ImplicitLocOpBuilder &b, Type type, StringRef name) {
  return emitc::LiteralOp::create(b, type, name);
}

/// A call of a function, to which integers are unsigned. Without a result type it gives nothing.
inline Value call(ImplicitLocOpBuilder &b, const Twine &function, ValueRange operands, Type result = nullptr) {
  auto op = emitc::CallOpaqueOp::create(b, result ? TypeRange(result) : TypeRange(), function.str(), operands);
  return result ? op.getResult(0) : Value();
}

inline Value callPure(ImplicitLocOpBuilder &b, const Twine &function, ValueRange operands, Type result) {
  Value value = call(b, function, operands, result);
  value.getDefiningOp()->setAttr(kPureAttr, b.getUnitAttr());
  return value;
}

/// From one of the language's vectors to its lanes, or back. A round trip folds away.
inline ValueRange regroup(ImplicitLocOpBuilder &b, ValueRange values, TypeRange types) {
  return UnrealizedConversionCastOp::create(b, types, values).getResults();
}

} // namespace tilec::cxx
