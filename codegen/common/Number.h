#pragma once

#include "dialect/Dialect.h"

#include <concepts>

namespace tilec {

/// `element`, or a vector of it as long as `like`.
Type withElement(Type like, Type element);

/// A scalar or a 1-D vector whose operators emit `arith`, so that a formula in an emitter reads as one. Integers are
/// signed. A literal takes the other operand's type, and a scalar beside a vector is repeated.
class Number {
public:
  class Operand;

  Number(ImplicitLocOpBuilder &b, Value value) : builder(&b), value(value) {}
  /// An i64 constant.
  static Number index(ImplicitLocOpBuilder &b, int64_t constant);

  operator Value() const { return value; }
  Value get() const { return value; }
  Type type() const { return value.getType(); }
  Type element() const { return getElementTypeOrSelf(value); }

  /// The operand as a value; a literal gets this one's type.
  Number like(const Operand &operand) const;

  /// Any op of one or two operands.
  template <typename Op> Number apply() const { return {*builder, builder->createOrFold<Op>(value)}; }
  template <typename Op> Number apply(const Operand &other) const;
  /// Any cast op.
  template <typename Op> Number to(Type element) const {
    return {*builder, builder->createOrFold<Op>(withElement(type(), element), value)};
  }

  /// The bits of a float as an integer, and back.
  Number bits() const;
  Number asFloat(Type element) const { return to<arith::BitcastOp>(element); }
  Number asF32() const { return asFloat(builder->getF32Type()); }
  /// An integer of another width.
  Number resize(unsigned width, bool isSigned = true) const;
  /// A signed integer as a float, or a float in another precision.
  Number toFloat(Type element) const;
  Number toF32() const { return toFloat(builder->getF32Type()); }
  Number toF64() const { return toFloat(builder->getF64Type()); }

  Number operator-() const;
  Number operator+(const Operand &other) const;
  Number operator-(const Operand &other) const;
  Number operator*(const Operand &other) const;
  /// On integers these truncate, and the divisor must be neither 0 nor -1.
  Number operator/(const Operand &other) const;
  Number operator%(const Operand &other) const;
  Number operator&(const Operand &other) const;
  Number operator|(const Operand &other) const;
  Number operator^(const Operand &other) const;
  Number operator<<(const Operand &count) const;
  /// Shifts zeros in.
  Number operator>>(const Operand &count) const;
  Number shiftRightSigned(const Operand &count) const;

  /// Only `Ne` holds of a NaN.
  Number compare(Relation relation, const Operand &other, bool isSigned = true) const;
  Number operator<(const Operand &other) const { return compare(Relation::Lt, other); }
  Number operator<=(const Operand &other) const { return compare(Relation::Le, other); }
  Number operator>(const Operand &other) const { return compare(Relation::Gt, other); }
  Number operator>=(const Operand &other) const { return compare(Relation::Ge, other); }
  Number equals(const Operand &other) const { return compare(Relation::Eq, other); }
  Number differs(const Operand &other) const { return compare(Relation::Ne, other); }
  Number isNan() const;

  /// `replacement` where the condition holds, and this elsewhere.
  Number unless(Number condition, const Operand &replacement) const;
  /// A NaN in this stays.
  Number atMost(const Operand &limit) const;
  Number atLeast(const Operand &limit) const;
  Number abs() const;
  /// this * factor + addend, with one rounding.
  Number fma(const Operand &factor, const Operand &addend) const;

  ImplicitLocOpBuilder &getBuilder() const { return *builder; }

private:
  bool isFloat() const { return isa<FloatType>(element()); }
  /// This, repeated if `other` is a vector and this is not.
  Number spreadLike(Number other) const;
  std::pair<Number, Number> pairWith(const Operand &other) const;

  ImplicitLocOpBuilder *builder;
  Value value;
};

class Number::Operand {
public:
  Operand(Value value) : value(value) {}
  Operand(Number number) : value(number.get()) {}
  template <std::integral T> Operand(T literal) : integer(static_cast<int64_t>(literal)), real(literal) {}
  Operand(double literal) : real(literal) {}

private:
  friend Number;
  Value value;
  int64_t integer = 0;
  double real = 0;
};

template <typename Op> Number Number::apply(const Operand &other) const {
  auto [lhs, rhs] = pairWith(other);
  return {*builder, builder->createOrFold<Op>(lhs.value, rhs.value)};
}

} // namespace tilec
