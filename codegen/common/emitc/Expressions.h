// From values of scalar code to EmitC expressions.
//
// `arith` has no signs and wraps, whereas in C++ signed overflow is undefined and narrow integers grow to `int`. So
// each value has a type of exactly its width, which is unsigned unless its op gives a signed one. Each op asks for
// its operands with the sign that it needs, and cuts a narrow result back.
#pragma once

#include "codegen/common/emitc/ScalarCode.h"

#include "llvm/ADT/MapVector.h"

namespace tilec::cxx {

enum class Sign : uint8_t { Unsigned, Signed };

class Expressions {
public:
  /// Builds at the insertion point of `b`.
  Expressions(ImplicitLocOpBuilder &b, const Language &language)
      : language(language), b(b), inner(b.getLoc(), b.getContext()) {}

  Type typeOf(Type type, Sign sign = Sign::Unsigned) const;

  /// Says where a value is from here on: an EmitC value, or a variable to read it from.
  void bind(Value value, Value place, Sign sign = Sign::Unsigned);
  /// A value that has no place is computed within each expression that uses it.
  bool isBound(Value value) const { return places.contains(value); }

  /// For the operand of a statement.
  Value use(Value value, Sign sign = Sign::Unsigned);
  /// Gives a value a variable of its own, which nothing changes afterwards.
  Value keep(Value value);
  void define(Value value);

  /// The first op that had no form in the language, if any.
  Operation *unsupported = nullptr;

private:
  /// An EmitC value within the expression that is being built.
  struct Term {
    Value value;
    Sign sign = Sign::Unsigned;
  };

  Term close(function_ref<Term()> build, bool ownVariable);
  Value import(Value outer);
  Value text(Type type, StringRef spelling);

  Term term(Value value);
  Value term(Value value, Sign sign);
  /// The same beside an operator whose other operand sets the type, so that a constant needs no suffix.
  Value besideOperator(Value value, Sign sign);
  Value cast(Value value, Type type);
  Value callOf(const Twine &function, ValueRange operands, Type result);
  Value callWithSign(const Twine &function, Operation *op, Sign sign = Sign::Unsigned);

  Term compute(Operation *op);
  std::optional<Term> computeInteger(Operation *op);
  std::optional<Term> computeBoolean(Operation *op);
  std::optional<Term> computeFloat(Operation *op);
  std::optional<Term> computeCast(Operation *op);
  template <typename Operator> Term infix(Operation *op, Sign sign, bool canOverflow = false);
  Term compare(arith::CmpIOp op);
  Term compare(arith::CmpFOp op);

  const Language &language;
  ImplicitLocOpBuilder &b;
  ImplicitLocOpBuilder inner;
  DenseMap<Value, Term> places;
  /// The block arguments that stand for the outer values which the expression uses.
  llvm::MapVector<Value, Value> imports;
};

} // namespace tilec::cxx
