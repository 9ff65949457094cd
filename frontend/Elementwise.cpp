// Operations on each element: the choice of a common type and shape.
#include "tile/elementwise.h"

#include "dialect/Verify.h"
#include "frontend/Unsigned.h"

using namespace tilec;

namespace tile {
namespace {

/// The type that holds the values of both, or for an integer with a float, `f32`.
DType commonType(DType lhs, DType rhs) {
  if (lhs == rhs || rhs == boolean)
    return lhs;
  if (lhs == boolean)
    return rhs;
  if (is_float(lhs) || is_float(rhs))
    return f32;
  DType wider = bit_width(lhs) > bit_width(rhs) ? lhs : rhs;
  if (is_unsigned(lhs) == is_unsigned(rhs))
    return wider;
  auto [plain, signedOne] = is_unsigned(lhs) ? std::pair(lhs, rhs) : std::pair(rhs, lhs);
  return bit_width(signedOne) > bit_width(plain) ? signedOne : plain == u4 ? i8 : plain == u8 ? i32 : i64;
}

DType commonType(const Statement &s, const Operand &lhs, const Operand &rhs) {
  DType left = dtypeOfOperand(s, lhs), right = dtypeOfOperand(s, rhs);
  if (isLiteral(lhs) == isLiteral(rhs))
    return commonType(left, right);
  auto [own, literal] = isLiteral(rhs) ? std::pair(left, right) : std::pair(right, left);
  if (literal == f32 && !is_float(own))
    return f32;
  return own == boolean && literal == i64 ? i32 : own;
}

/// The type in which arithmetic on this one is done.
DType arithmeticType(DType type) {
  if (is_float(type))
    return bit_width(type) < 16 ? f32 : type;
  return type == boolean ? i32 : type == i4 ? i8 : type == u4 ? u8 : type;
}

DType floatType(DType type) { return is_float(type) ? arithmeticType(type) : f32; }

/// Gives the tiles one rank, and returns the shape that they broadcast to.
SmallVector<int64_t> align(const Statement &s, MutableArrayRef<Value> tiles) {
  int64_t rank = *llvm::max_element(llvm::map_to_vector(tiles, rankOf));
  SmallVector<int64_t> shape(rank, 1);
  for (Value tile : tiles) {
    for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(tile)))) {
      if (!broadcastSize(size, own))
        s->fail("cannot broadcast ", llvm::join(llvm::map_range(tiles, [](Value v) { return describe(v); }), " with "),
                ": from the last axis back, sizes must be equal or 1");
      size = *broadcastSize(size, own);
    }
  }
  for (Value &tile : tiles)
    if (rankOf(tile) > 0)
      tile = raiseRank(s, tile, rank);
  return shape;
}

/// A constant such as 0xD2511F53 stands for its 32 bits, in the operations whose result does not depend on its sign.
Operand asBits(const Operand &operand, BinaryKind kind, DType type) {
  using enum BinaryKind;
  bool isWord = type == i32 && Access::kind(operand) == Access::OperandKind::integer &&
                llvm::isUInt<32>(Access::integer(operand));
  return isWord && llvm::is_contained({Add, Sub, Mul, And, Or, Xor, MulHighUnsigned}, kind)
             ? Operand(static_cast<int32_t>(Access::integer(operand)), Access::site(operand))
             : operand;
}

template <typename OpType, typename Kind>
Tile pairwise(const Statement &s, Kind kind, const Operand &lhs, const Operand &rhs, DType operand, DType result) {
  std::array tiles{tileOf(s, lhs, operand), tileOf(s, rhs, operand)};
  RankedTensorType type = tileTypeOf(s, align(s, tiles), result);
  return s.tile(s.create<OpType>(type, kind, tiles[0], tiles[1]));
}

Tile binary(const Statement &s, BinaryKind kind, const Operand &lhs, const Operand &rhs, DType type) {
  if (type == u32)
    return combineUnsigned(kind, s.tile(tileOf(s, lhs, u32)), s.tile(tileOf(s, rhs, u32)));
  return pairwise<BinaryOp>(s, kind, asBits(lhs, kind, type), asBits(rhs, kind, type), type, type);
}

Tile arithmetic(BinaryKind kind, const Operand &lhs, const Operand &rhs) {
  Statement s(rhs);
  DType type = commonType(s, lhs, rhs);
  type = kind == BinaryKind::Pow ? floatType(type) : arithmeticType(type);
  return binary(s, kind, lhs, rhs, type);
}

Tile onIntegers(BinaryKind kind, StringRef name, const Operand &lhs, const Operand &rhs) {
  Statement s(rhs);
  DType type = commonType(s, lhs, rhs);
  if (is_float(type))
    s->fail(name, " takes integers, not ", name_of(type), "; cast or bitcast first");
  if (type != boolean || kind < BinaryKind::And || kind > BinaryKind::Xor)
    type = arithmeticType(type);
  return binary(s, kind, lhs, rhs, type);
}

Tile onBooleans(BinaryKind kind, const Operand &lhs, const Operand &rhs) {
  return pairwise<BinaryOp>(Statement(rhs), kind, lhs, rhs, boolean, boolean);
}

Tile compare(Relation relation, const Operand &lhs, const Operand &rhs) {
  Statement s(rhs);
  DType type = arithmeticType(commonType(s, lhs, rhs));
  if (type == u32)
    return compare(relation, orderedBitsOf(s.tile(tileOf(s, lhs, u32))), orderedBitsOf(s.tile(tileOf(s, rhs, u32))));
  return pairwise<CompareOp>(s, relation, lhs, rhs, type, boolean);
}

Tile unary(UnaryKind kind, const Operand &x, DType (*typeFor)(DType)) {
  Statement s(x);
  Value source = tileOf(s, x, typeFor(dtypeOfOperand(s, x)));
  if (dtypeOfValue(source) == u32)
    return kind == UnaryKind::Abs ? s.tile(source) : bitcast(unary(kind, bitcast(s.tile(source), i32), typeFor), u32);
  return s.tile(s.create<UnaryOp>(source.getType(), kind, source));
}

Tile rounded(UnaryKind kind, const Operand &x) {
  Statement s(x);
  return is_float(dtypeOfOperand(s, x)) ? unary(kind, x, floatType) : s.tile(tileOf(s, x));
}

} // namespace

Tile operator+(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Add, lhs, rhs); }
Tile operator-(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Sub, lhs, rhs); }
Tile operator*(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Mul, lhs, rhs); }
Tile operator/(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Div, lhs, rhs); }
Tile operator%(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::Rem, "operator %", lhs, rhs); }
Tile operator-(const Operand &value) { return unary(UnaryKind::Neg, value, arithmeticType); }

Tile operator&(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::And, "operator &", lhs, rhs); }
Tile operator|(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::Or, "operator |", lhs, rhs); }
Tile operator^(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::Xor, "operator ^", lhs, rhs); }
Tile operator<<(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::Shl, "operator <<", lhs, rhs); }
Tile operator>>(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::Shr, "operator >>", lhs, rhs); }

Tile operator~(const Operand &value) {
  Statement s(value);
  if (DType type = dtypeOfOperand(s, value); is_float(type))
    s->fail("operator ~ takes integers, not ", name_of(type), "; cast or bitcast first");
  return unary(UnaryKind::Not, value, [](DType type) { return type == boolean ? type : arithmeticType(type); });
}

Tile operator==(const Operand &lhs, const Operand &rhs) { return compare(Relation::Eq, lhs, rhs); }
Tile operator!=(const Operand &lhs, const Operand &rhs) { return compare(Relation::Ne, lhs, rhs); }
Tile operator<(const Operand &lhs, const Operand &rhs) { return compare(Relation::Lt, lhs, rhs); }
Tile operator<=(const Operand &lhs, const Operand &rhs) { return compare(Relation::Le, lhs, rhs); }
Tile operator>(const Operand &lhs, const Operand &rhs) { return compare(Relation::Gt, lhs, rhs); }
Tile operator>=(const Operand &lhs, const Operand &rhs) { return compare(Relation::Ge, lhs, rhs); }
Tile logical_and(const Operand &lhs, const Operand &rhs) { return onBooleans(BinaryKind::And, lhs, rhs); }
Tile logical_or(const Operand &lhs, const Operand &rhs) { return onBooleans(BinaryKind::Or, lhs, rhs); }

Tile logical_not(const Operand &value) {
  return unary(UnaryKind::Not, value, [](DType) { return boolean; });
}

Tile &operator+=(Tile &lhs, const Operand &rhs) { return lhs = lhs + rhs; }
Tile &operator-=(Tile &lhs, const Operand &rhs) { return lhs = lhs - rhs; }
Tile &operator*=(Tile &lhs, const Operand &rhs) { return lhs = lhs * rhs; }
Tile &operator/=(Tile &lhs, const Operand &rhs) { return lhs = lhs / rhs; }

Tile where(const Operand &condition, const Operand &if_true, const Operand &if_false) {
  Statement s(condition);
  DType type = commonType(s, if_true, if_false);
  std::array tiles{tileOf(s, condition, boolean), tileOf(s, if_true, type), tileOf(s, if_false, type)};
  RankedTensorType result = tileTypeOf(s, align(s, tiles), type);
  return s.tile(s.create<WhereOp>(result, tiles[0], tiles[1], tiles[2]));
}

Tile min(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Min, lhs, rhs); }
Tile max(const Operand &lhs, const Operand &rhs) { return arithmetic(BinaryKind::Max, lhs, rhs); }
Tile clamp(const Operand &value, const Operand &low, const Operand &high) { return min(max(value, low), high); }

Tile min(const Tile &lhs, const Tile &rhs, Site site) { return min(Operand(lhs, site), Operand(rhs, site)); }
Tile max(const Tile &lhs, const Tile &rhs, Site site) { return max(Operand(lhs, site), Operand(rhs, site)); }
Tile min(const Tensor &lhs, const Tensor &rhs, Site site) { return min(Operand(lhs, site), Operand(rhs, site)); }
Tile max(const Tensor &lhs, const Tensor &rhs, Site site) { return max(Operand(lhs, site), Operand(rhs, site)); }

Tile clamp(const Tile &value, const Tile &low, const Tile &high, Site site) {
  return clamp(Operand(value, site), Operand(low, site), Operand(high, site));
}

Tile clamp(const Tensor &value, const Tensor &low, const Tensor &high, Site site) {
  return clamp(Operand(value, site), Operand(low, site), Operand(high, site));
}

Tile mul_high(const Operand &lhs, const Operand &rhs) { return onIntegers(BinaryKind::MulHigh, "mul_high", lhs, rhs); }

Tile mul_high_unsigned(const Operand &lhs, const Operand &rhs) {
  return onIntegers(BinaryKind::MulHighUnsigned, "mul_high_unsigned", lhs, rhs);
}

Tile abs(const Operand &x) { return unary(UnaryKind::Abs, x, arithmeticType); }
Tile exp(const Operand &x) { return unary(UnaryKind::Exp, x, floatType); }
Tile exp2(const Operand &x) { return unary(UnaryKind::Exp2, x, floatType); }
Tile log(const Operand &x) { return unary(UnaryKind::Log, x, floatType); }
Tile log2(const Operand &x) { return unary(UnaryKind::Log2, x, floatType); }
Tile sqrt(const Operand &x) { return unary(UnaryKind::Sqrt, x, floatType); }
Tile rsqrt(const Operand &x) { return unary(UnaryKind::Rsqrt, x, floatType); }
Tile tanh(const Operand &x) { return unary(UnaryKind::Tanh, x, floatType); }
Tile erf(const Operand &x) { return unary(UnaryKind::Erf, x, floatType); }
Tile sigmoid(const Operand &x) { return unary(UnaryKind::Sigmoid, x, floatType); }
Tile sin(const Operand &x) { return unary(UnaryKind::Sin, x, floatType); }
Tile cos(const Operand &x) { return unary(UnaryKind::Cos, x, floatType); }
Tile pow(const Operand &base, const Operand &exponent) { return arithmetic(BinaryKind::Pow, base, exponent); }
Tile floor(const Operand &x) { return rounded(UnaryKind::Floor, x); }
Tile ceil(const Operand &x) { return rounded(UnaryKind::Ceil, x); }
Tile trunc(const Operand &x) { return rounded(UnaryKind::Trunc, x); }
Tile rint(const Operand &x) { return rounded(UnaryKind::Rint, x); }
Tile round(const Operand &x) { return rounded(UnaryKind::Round, x); }

Tile cast(const Operand &x, DType type, Rounding rounding) {
  Statement s(x);
  Value source = tileOf(s, x);
  if (rounding == Rounding::approximate) {
    rounding = Rounding::nearest_even;
    // The product's other users have not allowed it.
    if (auto product = source.getDefiningOp<BinaryOp>(); product && product.getKind() == BinaryKind::Mul) {
      product = s.create<BinaryOp>(product.getType(), BinaryKind::Mul, product.getLhs(), product.getRhs());
      product->setAttr(kApproximateAttr, UnitAttr::get(product.getContext()));
      source = product;
    }
  }
  if (DType from = dtypeOfValue(source); isComputedAsSigned(from) || isComputedAsSigned(type))
    return from == type ? s.tile(source) : castOfUnsigned(s.tile(source), type, rounding);
  return s.tile(s.fold<CastOp>(tileType(source).clone(s.type(type)), source, static_cast<tilec::Rounding>(rounding)));
}

} // namespace tile
