// Casts between element types. A float passes through f32, which holds every narrower one exactly.
#include "codegen/common/Arithmetic.h"
#include "codegen/common/Number.h"
#include "core/FloatFormat.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace tilec {
using tile::DType;
using tile::core::FloatFormat;

namespace {

constexpr int kMantissaBits = 23, kBias = 127, kMagnitudeMask = 0x7FFFFFFF, kInfinity = 0x7F800000;
/// The first bit of the mantissa: half of the least normal alone, and a quiet NaN with infinity.
constexpr int kHalfBit = 1 << (kMantissaBits - 1);

/// Puts the sign, exponent and mantissa of an FP8 or FP4 code where f16 has them. Subnormals then need no care, as
/// the value is only off by the difference between the biases.
Number decodeThroughHalf(Number code, const FloatFormat &format) {
  int spare = 5 - format.exponentBits, width = 1 + format.exponentBits + format.mantissaBits;
  Number placed = (code.resize(16, false) << (16 - width)).shiftRightSigned(spare);
  // E4M3's spare bit holds a copy of the sign. Only a NaN carries into it, and so leaves it set, as f16's NaN has it.
  placed = format.infinity == 0 && format.nan != format.largest ? placed ^ ((placed + 0x80) & 0x4000)
                                                                : placed & (0x8000 | 0x7FFF >> spare);
  return placed.asFloat(code.getBuilder().getF16Type()).toF32() * (1 << (15 - format.bias()));
}

Number decodeFloat(Number source, DType type) {
  if (tile::bit_width(type) >= 16)
    return source.toF32();
  if (type != DType::f8e8m0)
    return decodeThroughHalf(source, tile::core::formatOf(type));
  Number bits = (source.resize(32, false) << kMantissaBits).atLeast(kHalfBit);
  return bits.unless(bits.equals(kInfinity), kInfinity | kHalfBit).asF32();
}

/// As an i32, or an i64 if it is one.
Number decodeInteger(Number source, DType type) {
  if (type == DType::i4)
    return (source.resize(32) << 28).shiftRightSigned(28);
  return type == DType::i64 ? source : source.resize(32, type != DType::u8 && type != DType::boolean);
}

/// Whether a directed rounding takes an inexact magnitude up.
Number roundsAway(Number negative, Rounding rounding) {
  return rounding == Rounding::Down ? negative : rounding == Rounding::Up ? negative ^ 1 : negative.like(0);
}

/// The code of an f32 in a narrower format, as an i32. This is `encodeFloat` of core/Convert.cpp.
Number encodeFloat(Number value, const FloatFormat &format, Rounding rounding) {
  Number bits = value.bits(), magnitude = bits & kMagnitudeMask, negative = bits < 0;
  Number rawExponent = (magnitude >> kMantissaBits).atLeast(1) - 1;
  Number significand = magnitude - (rawExponent << kMantissaBits);
  Number exponent = rawExponent + (format.bias() - kBias);
  Number dropped = ((-exponent).atLeast(0) + (kMantissaBits - format.mantissaBits)).atMost(30);
  Number lostMask = (bits.like(1) << dropped) - 1;

  bool nearest = rounding == Rounding::NearestEven;
  Number away = roundsAway(negative, rounding);
  Number increment = nearest ? (lostMask >> 1) + (significand >> dropped & 1) : bits.like(0).unless(away, lostMask);
  Number code = (exponent.atLeast(0) << format.mantissaBits) + ((significand + increment) >> dropped);
  Number limit = bits.like(format.largest);
  if (!format.saturates)
    limit = limit.unless(nearest ? away.like(1) : away | magnitude.equals(kInfinity), format.infinity);
  code = code.atMost(limit);
  return code.unless(negative, code | format.signBit()).unless(value.isNan(), format.nan);
}

/// The same for FP4 to nearest, in a third of the steps. Adding a power of two whose last place is FP4's rounds the
/// magnitude, and leaves it in the low bits as a count of such places.
Number encodeFp4(Number value) {
  constexpr int one = kBias << kMantissaBits, six = 0x40C00000, halves = kMantissaBits - 1;
  Number magnitude = (value.bits() & kMagnitudeMask).atMost(six), power = (magnitude & kInfinity).atLeast(one);
  Number places = (magnitude.asF32() + (power + (halves << kMantissaBits)).asF32()).bits() & 7;
  Number code = places + ((power - one) >> halves);
  return code | (value.bits() >> 28 & 8).unless(value.isNan(), 0);
}

Number encodeScale(Number value, Rounding rounding) {
  Number magnitude = value.bits() & kMagnitudeMask;
  int increment = rounding == Rounding::NearestEven ? kHalfBit : rounding == Rounding::Up ? 2 * kHalfBit - 1 : 0;
  // Code 0 is 2^-127, which lies among f32's subnormals.
  int leastPastZero = rounding == Rounding::NearestEven ? kHalfBit + kHalfBit / 2 : kHalfBit + 1;
  Number code = ((magnitude + increment) >> kMantissaBits).atMost(254);
  return code.unless(magnitude < leastPastZero, 0).unless(value.isNan(), 255);
}

Number narrowFloat(Number value, DType type, Rounding rounding) {
  if (type == DType::f32)
    return value;
  if (type == DType::f8e8m0)
    return encodeScale(value, rounding).resize(8);
  if (type == DType::f4e2m1 && rounding == Rounding::NearestEven)
    return encodeFp4(value).resize(8);
  if (tile::bit_width(type) < 16)
    return encodeFloat(value, tile::core::formatOf(type), rounding).resize(8);
  Type element = typeOf(value.type().getContext(), type);
  return rounding == Rounding::NearestEven
             ? value.toFloat(element)
             : encodeFloat(value, tile::core::formatOf(type), rounding).resize(16).asFloat(element);
}

/// An i32 or i64 as an f32. Without a rounding, lost bits set the last one, so that a narrower float can still round
/// as it would have from the integer.
Number roundIntegerToF32(Number value, std::optional<Rounding> rounding) {
  if (rounding == Rounding::NearestEven)
    return value.toF32();
  int width = static_cast<int>(value.element().getIntOrFloatBitWidth());
  Number magnitude = value.abs(), negative = value < 0;
  Number dropped = (value.like(width - kMantissaBits - 1) - magnitude.apply<math::CountLeadingZerosOp>()).atLeast(0);
  Number kept = magnitude >> dropped << dropped, inexact = kept.differs(magnitude);
  Number bits = kept.to<arith::UIToFPOp>(value.getBuilder().getF32Type()).bits();
  bits = rounding ? bits.unless(inexact & roundsAway(negative, *rounding), bits + 1) : bits.unless(inexact, bits | 1);
  return bits.asF32().unless(negative, -bits.asF32());
}

/// From an i32 or i64 that is within the type's range.
Number encodeInteger(Number value, DType type) {
  return type == DType::i4 ? value.resize(8) & 0xF : value.resize(tile::bit_width(type));
}

Number roundFloatToInteger(Number value, DType type, Rounding rounding) {
  Number whole = rounding == Rounding::NearestEven ? value.apply<math::RoundEvenOp>()
                 : rounding == Rounding::Up        ? value.apply<math::CeilOp>()
                 : rounding == Rounding::Down      ? value.apply<math::FloorOp>()
                                                   : value;
  auto [least, greatest] = tile::core::rangeOf(type);
  Type integer = value.getBuilder().getIntegerType(std::max(tile::bit_width(type), 32));
  whole = whole.unless(whole.isNan(), 0).atLeast(least);
  if (tile::bit_width(type) < 32)
    return encodeInteger(whole.atMost(greatest).to<arith::FPToSIOp>(integer), type);
  // No f32 is the greatest i32 or i64.
  return whole.to<arith::FPToSIOp>(integer).unless(whole >= -static_cast<double>(least), greatest);
}

Number castInteger(Number value, DType from, DType to, Rounding rounding) {
  if (to == DType::boolean)
    return value.differs(0);
  if (tile::is_float(to)) {
    if (tile::bit_width(from) < 32)
      return narrowFloat(value.toF32(), to, rounding);
    return narrowFloat(roundIntegerToF32(value, to == DType::f32 ? std::optional(rounding) : std::nullopt), to,
                       rounding);
  }
  auto has = tile::core::rangeOf(from), wanted = tile::core::rangeOf(to);
  if (has.least < wanted.least)
    value = value.atLeast(wanted.least);
  if (has.greatest > wanted.greatest)
    value = value.atMost(wanted.greatest);
  return encodeInteger(value, to);
}

} // namespace

Value emitCast(ImplicitLocOpBuilder &b, Value source, Type fromType, Type toType, Rounding rounding) {
  DType from = *dtypeOf(fromType), to = *dtypeOf(toType);
  if (from == to)
    return source;
  if (!tile::is_float(from))
    return castInteger(decodeInteger({b, source}, from), from, to, rounding);
  Number value = decodeFloat({b, source}, from);
  if (to == DType::boolean)
    return value.differs(0);
  return tile::is_float(to) ? narrowFloat(value, to, rounding) : roundFloatToInteger(value, to, rounding);
}

} // namespace tilec
