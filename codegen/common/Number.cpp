#include "codegen/common/Number.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec {

Type withElement(Type like, Type element) {
  auto vector = dyn_cast<VectorType>(like);
  return vector ? vector.clone(element) : element;
}

Number Number::index(ImplicitLocOpBuilder &b, int64_t constant) {
  return {b, arith::ConstantOp::create(b, b.getI64IntegerAttr(constant))};
}

Number Number::like(const Operand &operand) const {
  if (operand.value)
    return Number(*builder, operand.value).spreadLike(*this);
  TypedAttr constant;
  if (isFloat())
    constant = FloatAttr::get(element(), operand.real);
  else
    constant = IntegerAttr::get(element(), APInt(64, operand.integer).trunc(element().getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<VectorType>(type()))
    constant = DenseElementsAttr::get(vector, ArrayRef<Attribute>(constant));
  return {*builder, arith::ConstantOp::create(*builder, constant)};
}

Number Number::spreadLike(Number other) const {
  if (isa<VectorType>(type()) || !isa<VectorType>(other.type()))
    return *this;
  return {*builder, builder->createOrFold<vector::BroadcastOp>(withElement(other.type(), type()), value)};
}

std::pair<Number, Number> Number::pairWith(const Operand &other) const {
  Number rhs = like(other);
  return {spreadLike(rhs), rhs};
}

Number Number::bits() const { return to<arith::BitcastOp>(builder->getIntegerType(element().getIntOrFloatBitWidth())); }

Number Number::resize(unsigned width, bool isSigned) const {
  unsigned current = element().getIntOrFloatBitWidth();
  Type wanted = builder->getIntegerType(width);
  if (width <= current)
    return width == current ? *this : to<arith::TruncIOp>(wanted);
  return isSigned ? to<arith::ExtSIOp>(wanted) : to<arith::ExtUIOp>(wanted);
}

Number Number::toFloat(Type wanted) const {
  if (!isFloat())
    return to<arith::SIToFPOp>(wanted);
  if (element() == wanted)
    return *this;
  return element().getIntOrFloatBitWidth() < wanted.getIntOrFloatBitWidth() ? to<arith::ExtFOp>(wanted)
                                                                            : to<arith::TruncFOp>(wanted);
}

Number Number::operator-() const { return isFloat() ? apply<arith::NegFOp>() : like(0) - *this; }

Number Number::operator+(const Operand &other) const {
  return isFloat() ? apply<arith::AddFOp>(other) : apply<arith::AddIOp>(other);
}

Number Number::operator-(const Operand &other) const {
  return isFloat() ? apply<arith::SubFOp>(other) : apply<arith::SubIOp>(other);
}

Number Number::operator*(const Operand &other) const {
  return isFloat() ? apply<arith::MulFOp>(other) : apply<arith::MulIOp>(other);
}

Number Number::operator/(const Operand &other) const {
  return isFloat() ? apply<arith::DivFOp>(other) : apply<arith::DivSIOp>(other);
}

Number Number::operator%(const Operand &other) const { return apply<arith::RemSIOp>(other); }
Number Number::operator&(const Operand &other) const { return apply<arith::AndIOp>(other); }
Number Number::operator|(const Operand &other) const { return apply<arith::OrIOp>(other); }
Number Number::operator^(const Operand &other) const { return apply<arith::XOrIOp>(other); }
Number Number::operator<<(const Operand &count) const { return apply<arith::ShLIOp>(count); }
Number Number::operator>>(const Operand &count) const { return apply<arith::ShRUIOp>(count); }
Number Number::shiftRightSigned(const Operand &count) const { return apply<arith::ShRSIOp>(count); }

Number Number::compare(Relation relation, const Operand &other, bool isSigned) const {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  static constexpr std::array floats{F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
  static constexpr std::array signeds{I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  static constexpr std::array unsigneds{I::eq, I::ne, I::ult, I::ule, I::ugt, I::uge};
  auto [lhs, rhs] = pairWith(other);
  auto which = static_cast<size_t>(relation);
  if (isFloat())
    return {*builder, arith::CmpFOp::create(*builder, floats[which], lhs.value, rhs.value)};
  return {*builder,
          builder->createOrFold<arith::CmpIOp>((isSigned ? signeds : unsigneds)[which], lhs.value, rhs.value)};
}

Number Number::isNan() const { return differs(*this); }

Number Number::unless(Number condition, const Operand &replacement) const {
  auto [usual, other] = spreadLike(condition).pairWith(replacement);
  return {*builder, builder->createOrFold<arith::SelectOp>(condition.value, other.value, usual.value)};
}

Number Number::atMost(const Operand &limit) const {
  return isFloat() ? unless(*this > limit, limit) : apply<arith::MinSIOp>(limit);
}

Number Number::atLeast(const Operand &limit) const {
  return isFloat() ? unless(*this < limit, limit) : apply<arith::MaxSIOp>(limit);
}

Number Number::abs() const { return isFloat() ? apply<math::AbsFOp>() : atLeast(-*this); }

Number Number::fma(const Operand &factor, const Operand &addend) const {
  return {*builder, math::FmaOp::create(*builder, value, like(factor).value, like(addend).value)};
}

} // namespace tilec
