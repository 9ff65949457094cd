#include "sim/ptx/Floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tile::sim {
namespace {

constexpr int kDoubleFraction = 52, kDoubleBias = 1023;

double powerOfTwo(int exponent) { return std::bit_cast<double>(uint64_t(exponent + kDoubleBias) << kDoubleFraction); }

} // namespace

FloatFormat formatOf(Type type) {
  switch (elementOf(type)) {
  case Type::E4M3:
    return {4, 3, 0, false};
  case Type::E5M2:
    return {5, 2};
  case Type::F16:
    return {5, 10};
  case Type::BF16:
    return {8, 7};
  case Type::TF32:
    return {8, 10, 13};
  case Type::F32:
    return {8, 23};
  default:
    return {11, kDoubleFraction};
  }
}

double FloatFormat::decode(uint64_t bits) const {
  if (fractionBits == kDoubleFraction)
    return std::bit_cast<double>(bits);
  bits >>= paddingBits;
  uint64_t fractionMask = (1ull << fractionBits) - 1, fraction = bits & fractionMask;
  int topExponent = (1 << exponentBits) - 1, exponent = int(bits >> fractionBits) & topExponent;
  double magnitude;
  if (exponent == topExponent && (hasInfinity || fraction == fractionMask))
    magnitude = fraction ? std::numeric_limits<double>::quiet_NaN() : std::numeric_limits<double>::infinity();
  else
    magnitude = double(int64_t(fraction | uint64_t(exponent != 0) << fractionBits)) *
                powerOfTwo(std::max(exponent, 1) - 1 + minExponent() - fractionBits);
  return std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude) | bits >> (exponentBits + fractionBits) << 63);
}

uint64_t FloatFormat::encode(double value, Rounding rounding, bool saturate) const {
  uint64_t bits = std::bit_cast<uint64_t>(value);
  if (fractionBits == kDoubleFraction)
    return bits;
  uint64_t signBit = 1ull << (exponentBits + fractionBits), notANumber = signBit - 1;
  if (std::isnan(value))
    return notANumber << paddingBits;
  bool negative = bits >> 63;
  uint64_t overflow = hasInfinity ? signBit - (1ull << fractionBits) : notANumber;
  bool awayFromZero = rounding == (negative ? Rounding::Down : Rounding::Up);
  bool nearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;

  int exponent = int(bits >> kDoubleFraction & 0x7FF) - kDoubleBias;
  uint64_t significand = lowBits(bits, kDoubleFraction) | uint64_t(exponent != -kDoubleBias) << kDoubleFraction;
  int dropped = std::min(kDoubleFraction - fractionBits + std::max(minExponent() - exponent, 0), 62);
  uint64_t unit = 1ull << dropped;
  if (nearest)
    significand += unit / 2 - (rounding == Rounding::NearestEven && !(significand & unit));
  else if (awayFromZero)
    significand += unit - 1;
  // The hidden bit, and any carry out of the fraction, add to the exponent field.
  uint64_t code = (uint64_t(std::max(exponent - minExponent(), 0)) << fractionBits) + (significand >> dropped);
  if (code >= overflow)
    code = !saturate && (nearest || awayFromZero || std::isinf(value)) ? overflow : overflow - 1;
  return (code | (negative ? signBit : 0)) << paddingBits;
}

uint64_t FloatFormat::flush(uint64_t bits) const {
  int below = fractionBits + paddingBits;
  return lowBits(bits >> below, exponentBits) ? bits : bits >> below << below;
}

double sumToOdd(double a, double b) {
  double sum = a + b, partOfB = sum - a;
  double error = (a - (sum - partOfB)) + (b - partOfB);
  uint64_t bits = std::bit_cast<uint64_t>(sum);
  if (error == 0 || !std::isfinite(sum) || (bits & 1))
    return sum;
  return std::bit_cast<double>((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::NearestEven:
    return std::nearbyint(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  }
  return value;
}

} // namespace tile::sim
