#include "sim/reference/Elements.h"

#include <cmath>

namespace tilec::reference {
using tile::core::fromDouble;
using tile::core::toDouble;
using tile::core::toInteger;

namespace {

Bits roundThroughF32(double value, DType type) { return fromDouble(static_cast<float>(value), type); }

double unaryOfReal(UnaryKind kind, double x) {
  switch (kind) {
  case UnaryKind::Neg:
    return -x;
  case UnaryKind::Abs:
    return std::abs(x);
  case UnaryKind::Exp:
    return std::exp(x);
  case UnaryKind::Exp2:
    return std::exp2(x);
  case UnaryKind::Log:
    return std::log(x);
  case UnaryKind::Log2:
    return std::log2(x);
  case UnaryKind::Sqrt:
    return std::sqrt(x);
  case UnaryKind::Rsqrt:
    return 1 / std::sqrt(x);
  case UnaryKind::Tanh:
    return std::tanh(x);
  case UnaryKind::Erf:
    return std::erf(x);
  case UnaryKind::Sigmoid:
    return 1 / (1 + std::exp(-x));
  case UnaryKind::Sin:
    return std::sin(x);
  case UnaryKind::Cos:
    return std::cos(x);
  case UnaryKind::Floor:
    return std::floor(x);
  case UnaryKind::Ceil:
    return std::ceil(x);
  case UnaryKind::Trunc:
    return std::trunc(x);
  case UnaryKind::Rint:
    return std::nearbyint(x);
  default:
    return std::round(x);
  }
}

double binaryOfReals(BinaryKind kind, double x, double y) {
  switch (kind) {
  case BinaryKind::Add:
    return x + y;
  case BinaryKind::Sub:
    return x - y;
  case BinaryKind::Mul:
    return x * y;
  case BinaryKind::Div:
    return x / y;
  case BinaryKind::Min:
    return std::isnan(x) || x < y || (x == y && std::signbit(x)) ? x : y;
  case BinaryKind::Max:
    return std::isnan(x) || x > y || (x == y && !std::signbit(x)) ? x : y;
  default:
    return std::pow(x, y);
  }
}

uint64_t binaryOfIntegers(BinaryKind kind, int64_t x, int64_t y, int bits) {
  auto ux = static_cast<uint64_t>(x), uy = static_cast<uint64_t>(y);
  bool shiftsAllOut = y < 0 || y >= bits;
  switch (kind) {
  case BinaryKind::Add:
    return ux + uy;
  case BinaryKind::Sub:
    return ux - uy;
  case BinaryKind::Mul:
    return ux * uy;
  case BinaryKind::Div:
    return applyDivision(Division::Truncate, x, y);
  case BinaryKind::Rem:
    return applyDivision(Division::Remainder, x, y);
  case BinaryKind::Min:
    return std::min(x, y);
  case BinaryKind::Max:
    return std::max(x, y);
  case BinaryKind::And:
    return ux & uy;
  case BinaryKind::Or:
    return ux | uy;
  case BinaryKind::Xor:
    return ux ^ uy;
  case BinaryKind::Shl:
    return shiftsAllOut ? 0 : ux << y;
  case BinaryKind::MulHigh:
    return static_cast<uint64_t>(static_cast<__int128>(x) * y >> bits);
  case BinaryKind::MulHighUnsigned: {
    uint64_t mask = ~uint64_t{0} >> (64 - bits);
    return static_cast<uint64_t>(static_cast<unsigned __int128>(ux & mask) * (uy & mask) >> bits);
  }
  default:
    return x >> (shiftsAllOut ? 63 : y);
  }
}

template <typename Number> bool holds(Relation relation, Number x, Number y) {
  const bool answers[] = {x == y, x != y, (x < y), x <= y, (x > y), x >= y};
  return answers[static_cast<int>(relation)];
}

} // namespace

Bits wrap(uint64_t value, DType type) {
  int bits = type == tile::boolean ? 1 : bit_width(type);
  return bits == 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

Bits bitsOf(TypedAttr constant) {
  auto real = dyn_cast<FloatAttr>(constant);
  return (real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(constant).getValue()).getZExtValue();
}

Bits applyUnary(UnaryKind kind, DType type, Bits source) {
  if (is_float(type))
    return roundThroughF32(unaryOfReal(kind, toDouble(source, type)), type);
  if (kind == UnaryKind::Not)
    return wrap(~source, type);
  return kind == UnaryKind::Neg || toInteger(source, type) < 0 ? wrap(-source, type) : source;
}

Bits applyBinary(BinaryKind kind, DType type, Bits lhs, Bits rhs) {
  if (is_float(type))
    return roundThroughF32(binaryOfReals(kind, toDouble(lhs, type), toDouble(rhs, type)), type);
  return wrap(binaryOfIntegers(kind, toInteger(lhs, type), toInteger(rhs, type), bit_width(type)), type);
}

bool applyRelation(Relation relation, DType type, Bits lhs, Bits rhs) {
  return is_float(type) ? holds(relation, toDouble(lhs, type), toDouble(rhs, type))
                        : holds(relation, toInteger(lhs, type), toInteger(rhs, type));
}

int64_t applyDivision(Division kind, int64_t lhs, int64_t rhs) {
  if (rhs == 0)
    return 0;
  __int128 quotient = static_cast<__int128>(lhs) / rhs, remainder = static_cast<__int128>(lhs) % rhs;
  bool isNegative = (lhs < 0) != (rhs < 0);
  if (remainder != 0 && kind == (isNegative ? Division::Floor : Division::Ceil))
    quotient += isNegative ? -1 : 1;
  return static_cast<int64_t>(kind == Division::Remainder ? remainder : quotient);
}

} // namespace tilec::reference
