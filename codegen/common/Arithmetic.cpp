#include "codegen/common/Arithmetic.h"

#include "codegen/common/Transcendentals.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

Number floatFunction(UnaryKind kind, Number x) {
  switch (kind) {
  case UnaryKind::Neg:
    return -x;
  case UnaryKind::Exp:
    return emitExp(x);
  case UnaryKind::Exp2:
    return emitExp2(x);
  case UnaryKind::Log:
    return emitLog(x);
  case UnaryKind::Log2:
    return emitLog2(x);
  case UnaryKind::Sqrt:
    return x.apply<math::SqrtOp>();
  case UnaryKind::Rsqrt:
    return x.like(1) / x.apply<math::SqrtOp>();
  case UnaryKind::Tanh:
    return emitTanh(x);
  case UnaryKind::Erf:
    return emitErf(x);
  case UnaryKind::Sigmoid:
    return emitSigmoid(x);
  case UnaryKind::Sin:
    return emitSin(x);
  case UnaryKind::Cos:
    return emitCos(x);
  case UnaryKind::Floor:
    return x.apply<math::FloorOp>();
  case UnaryKind::Ceil:
    return x.apply<math::CeilOp>();
  case UnaryKind::Trunc:
    return x.apply<math::TruncOp>();
  case UnaryKind::Rint:
    return x.apply<math::RoundEvenOp>();
  case UnaryKind::Round: // Adding a whole half would carry the f32 just below 0.5 up to 1.
    return (x + x.like(0x1.fffffep-2).apply<math::CopySignOp>(x)).apply<math::TruncOp>();
  default:
    return x.abs();
  }
}

Number floatOperation(BinaryKind kind, Number lhs, Number rhs) {
  switch (kind) {
  case BinaryKind::Add:
    return lhs + rhs;
  case BinaryKind::Sub:
    return lhs - rhs;
  case BinaryKind::Mul:
    return lhs * rhs;
  case BinaryKind::Div:
    return lhs / rhs;
  case BinaryKind::Min:
    return lhs.apply<arith::MinimumFOp>(rhs);
  case BinaryKind::Max:
    return lhs.apply<arith::MaximumFOp>(rhs);
  default:
    return emitPow(lhs, rhs);
  }
}

Number divideSigned(Division kind, Number lhs, Number rhs) {
  // Hardware traps on 0, and on the least integer over -1.
  Number zero = rhs.equals(0), minusOne = rhs.equals(-1), divisor = rhs.unless(zero | minusOne, 1);
  if (kind == Division::Remainder)
    return lhs % divisor;
  Number quotient = lhs / divisor;
  if (kind != Division::Truncate) {
    Number remainder = lhs - quotient * divisor, signs = remainder ^ divisor;
    quotient = kind == Division::Floor ? quotient.unless(remainder.differs(0) & (signs < 0), quotient - 1)
                                       : quotient.unless(remainder.differs(0) & (signs >= 0), quotient + 1);
  }
  return quotient.unless(minusOne, -lhs).unless(zero, 0);
}

Number mulHigh(Number lhs, Number rhs, bool isSigned) {
  unsigned width = lhs.element().getIntOrFloatBitWidth(), wide = std::max(2 * width, 32U);
  if (width == 64)
    return {lhs.getBuilder(), emitMulHighByHalves(lhs.getBuilder(), lhs, rhs, isSigned)};
  return (lhs.resize(wide, isSigned) * rhs.resize(wide, isSigned) >> width).resize(width);
}

Number integerOperation(BinaryKind kind, Number lhs, Number rhs, bool isSigned) {
  unsigned width = lhs.element().getIntOrFloatBitWidth();
  auto shiftsAllOut = [&] { return rhs.compare(Relation::Ge, width, /*isSigned=*/false); };
  switch (kind) {
  case BinaryKind::Add:
    return lhs + rhs;
  case BinaryKind::Sub:
    return lhs - rhs;
  case BinaryKind::Mul:
    return lhs * rhs;
  case BinaryKind::Min:
    return isSigned ? lhs.atMost(rhs) : lhs.apply<arith::MinUIOp>(rhs);
  case BinaryKind::Max:
    return isSigned ? lhs.atLeast(rhs) : lhs.apply<arith::MaxUIOp>(rhs);
  case BinaryKind::And:
    return lhs & rhs;
  case BinaryKind::Or:
    return lhs | rhs;
  case BinaryKind::Xor:
    return lhs ^ rhs;
  case BinaryKind::Shl:
    return (lhs << rhs).unless(shiftsAllOut(), 0);
  case BinaryKind::Shr:
    return isSigned ? lhs.shiftRightSigned(rhs.apply<arith::MinUIOp>(width - 1))
                    : (lhs >> rhs).unless(shiftsAllOut(), 0);
  case BinaryKind::MulHigh:
  case BinaryKind::MulHighUnsigned:
    return mulHigh(lhs, rhs, isSigned && kind == BinaryKind::MulHigh);
  default:
    unsigned wide = std::max(width, 32U);
    return divideSigned(kind == BinaryKind::Rem ? Division::Remainder : Division::Truncate, lhs.resize(wide, isSigned),
                        rhs.resize(wide, isSigned))
        .resize(width);
  }
}

bool isSignedInteger(Type element) { return !element.isUnsignedInteger() && !element.isInteger(1); }

Value emitBitcast(Number source, Type to) {
  if (unsigned width = to.getIntOrFloatBitWidth(); width != source.element().getIntOrFloatBitWidth())
    source = (isa<FloatType>(source.element()) ? source.bits() : source).resize(width, /*isSigned=*/false);
  return source.to<arith::BitcastOp>(to);
}

Value emitCompare(ImplicitLocOpBuilder &b, Relation relation, Type element, Value lhs, Value rhs) {
  Type common = isa<FloatType>(element) ? b.getF32Type() : element;
  return Number(b, emitCast(b, lhs, element, common))
      .compare(relation, emitCast(b, rhs, element, common), isSignedInteger(element));
}

} // namespace

Type registerTypeOf(Type element) {
  return storageBits(element) > 8 || element.isInteger(1) ? element : IntegerType::get(element.getContext(), 8);
}

Value emitConstant(ImplicitLocOpBuilder &b, TypedAttr value) {
  Type type = registerTypeOf(value.getType());
  if (type != value.getType()) {
    auto real = dyn_cast<FloatAttr>(value);
    value =
        IntegerAttr::get(type, (real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(value).getValue()).zext(8));
  }
  return arith::ConstantOp::create(b, value);
}

Value emitUnary(ImplicitLocOpBuilder &b, UnaryKind kind, Type element, Value source) {
  Number x(b, source);
  if (isa<FloatType>(element))
    return floatFunction(kind, x.toF32()).toFloat(element);
  if (kind == UnaryKind::Abs)
    return isSignedInteger(element) ? x.abs() : x;
  return kind == UnaryKind::Neg ? -x : x ^ -1;
}

Value emitBinary(ImplicitLocOpBuilder &b, BinaryKind kind, Type element, Value lhs, Value rhs) {
  Number left(b, lhs), right(b, rhs);
  if (isa<FloatType>(element))
    return floatOperation(kind, left.toF32(), right.toF32()).toFloat(element);
  return integerOperation(kind, left, right, isSignedInteger(element));
}

Value emitMulHighByHalves(ImplicitLocOpBuilder &b, Value lhs, Value rhs, bool isSigned) {
  Number x(b, lhs), y(b, rhs);
  unsigned half = x.element().getIntOrFloatBitWidth() / 2;
  int64_t low = (int64_t{1} << half) - 1;
  Number first = (x >> half) * (y & low) + ((x & low) * (y & low) >> half);
  Number second = (x & low) * (y >> half) + (first & low);
  Number high = (x >> half) * (y >> half) + (first >> half) + (second >> half);
  // Read as unsigned, a negative operand is 2^width too large, which adds the other to the upper half.
  return isSigned ? high - (x.shiftRightSigned(2 * half - 1) & y) - (y.shiftRightSigned(2 * half - 1) & x) : high;
}

Value emitPointwise(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands) {
  Type from = elementOf(op->getOperand(0)), to = elementOf(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](UnaryOp unary) { return emitUnary(b, unary.getKind(), from, operands[0]); })
      .Case([&](BinaryOp binary) { return emitBinary(b, binary.getKind(), from, operands[0], operands[1]); })
      .Case([&](CompareOp compare) { return emitCompare(b, compare.getRelation(), from, operands[0], operands[1]); })
      .Case([&](WhereOp) -> Value {
        if (!operands[1].getType().isBF16())
          return Number(b, operands[2]).unless({b, operands[0]}, operands[1]);
        // C++ would choose between them as floats, and so change a signalling NaN.
        auto bitsOf = [&](Value value) { return Number(b, emitBitcast({b, value}, b.getI16Type())); };
        return emitBitcast(bitsOf(operands[2]).unless({b, operands[0]}, bitsOf(operands[1])), operands[1].getType());
      })
      .Case([&](CastOp cast) { return emitCast(b, operands[0], from, to, cast.getRounding()); })
      .Case([&](BitcastOp) { return emitBitcast({b, operands[0]}, registerTypeOf(to)); })
      .Default(operands[0]);
}

Value emitIndexOp(ImplicitLocOpBuilder &b, Operation *op, Value lhs, Value rhs) {
  Number left(b, lhs), right(b, rhs);
  if (auto divide = dyn_cast<DivideOp>(op))
    return divideSigned(divide.getKind(), left, right);
  return left.like(0).unless((left >= 0) & (left < right), kUnlimited);
}

Value emitDivision(ImplicitLocOpBuilder &b, Division kind, Value lhs, Value rhs) {
  return divideSigned(kind, {b, lhs}, {b, rhs});
}

} // namespace tilec
