// Each function reduces its argument to a short interval, and applies a polynomial that was fitted there to minimise
// the greatest error, to under 0.2 ulp. The rest of each bound is rounding.
#include "codegen/common/Transcendentals.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

namespace tilec {
namespace {

constexpr int kMantissaBits = 23, kBias = 127;
constexpr double kLn2High = 0x1.62e43p-1, kLn2Low = -0x1.05c61p-29;
/// Adding this to a small f32 rounds it to an integer, which is then in the low bits. Unlike a cast, it accepts NaN.
constexpr double kRounder = 0x1.8p23;
constexpr int kRounderBits = 0x4B400000;

/// value * 2^n, given n + kRounder. Two factors reach both subnormals and infinity.
Number scaleByPowerOfTwo(Number value, Number rounded) {
  Number biasedSum = rounded.bits() + (2 * kBias - kRounderBits), half = biasedSum >> 1;
  return value * (half << kMantissaBits).asF32() * ((biasedSum - half) << kMantissaBits).asF32();
}

/// For |r| <= 1/2.
Number exp2NearZero(Number r) {
  return polynomial(r, {1, 0.693147182, 0.240226477, 0.0555035919, 0.00961849373, 0.00133911497, 0.000153320463});
}

/// A positive, finite x is mantissa * 2^exponent, with the mantissa between the roots of 1/2 and 2.
struct Split {
  Number mantissa, exponent;
};

Split split(Number x) {
  constexpr int rootOfHalf = 0x3F3504F3;
  Number subnormal = x < 0x1p-126, bits = x.unless(subnormal, x * 0x1p23).bits();
  Number exponent = (bits - rootOfHalf).shiftRightSigned(kMantissaBits);
  return {(bits - (exponent << kMantissaBits)).asF32(), exponent.unless(subnormal, exponent - 23).toF32()};
}

Number logOfMantissa(Number mantissa) {
  Number f = mantissa - 1;
  return (f * f).fma(polynomial(f, {-0.499999881, 0.333333254, -0.250016034, 0.200020015, -0.166086569, 0.141811207,
                                    -0.132456467, 0.129096061, -0.076216504}),
                     f);
}

Number withEdgesOfLog(Number log, Number x) {
  return x.unless(x < INFINITY, log).unless(x.equals(0), -INFINITY).unless(x < 0, NAN);
}

Number sineInQuadrant(Number r, Number quadrant) {
  Number square = r * r;
  Number sine = (r * square).fma(polynomial(square, {-0.166666552, 0.00833219104, -0.000195186207}), r);
  Number cosine = polynomial(square, {1, -0.5, 0.0416666456, -0.00138873048, 2.44313451e-05});
  Number value = sine.unless((quadrant & 1).differs(0), cosine);
  return value.unless((quadrant & 2).differs(0), -value);
}

/// The sine of |x| plus so many quarter turns.
Number sineOfMagnitude(Number x, int extraQuarters) {
  // 2/pi in pieces of 28 bits, so that a piece times an f32 is exact in f64. Whole turns are dropped from each product
  // and whole quarters from each sum, which keeps the bits that matter however large x is.
  static constexpr std::array pieces{0xA2F9836p-28,  0xE4E4415p-56,  0x29FC275p-84, 0x7D1F534p-112,
                                     0xDDC0DB6p-140, 0x295993Cp-168, 0x439041Fp-196};
  Number wide = x.abs().toF64(), fraction = wide.like(0), quarters = wide.like(extraQuarters);
  for (double piece : pieces) {
    Number product = wide * piece;
    fraction = fraction + (product * 0.25).apply<math::RoundEvenOp>().fma(-4, product);
    Number whole = fraction.apply<math::RoundEvenOp>();
    quarters = quarters + whole;
    fraction = fraction - whole;
  }
  return sineInQuadrant((fraction * (std::numbers::pi / 2)).toF32(), (quarters.toF32() + kRounder).bits());
}

/// The same by integers: the significand times 64 bits of 2/pi wraps to the quarter turns, with 62 bits of fraction.
Number sineOfMagnitudeInF32(Number x, int extraQuarters) {
  static constexpr std::array<uint64_t, 3> words{0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041};
  Number bits = x.abs().bits().resize(64), shift = (bits >> kMantissaBits).atLeast(126) - 88, within = shift & 63;
  Number high = bits.like(0).unless(shift >= 64, words[0]).unless(shift >= 128, words[1]);
  Number low = bits.like(words[0]).unless(shift >= 64, words[1]).unless(shift >= 128, words[2]);
  Number turns = ((bits & 0x7FFFFF) | 0x800000) * (high << within | low >> 1 >> (within ^ 63));
  Number quarters = (turns + (1LL << 61)) >> 62, isSmall = x.abs() < 0.5;
  Number r = (turns - (quarters << 62)).toF32() * (std::numbers::pi * 0x1p-63);
  return sineInQuadrant(r.unless(isSmall, x.abs()) + (x - x), quarters.resize(32).unless(isSmall, 0) + extraQuarters);
}

/// Given |x| to the power of y.
Number withEdgesOfPow(Number value, Number x, Number y) {
  auto hasFraction = [](Number number) { return number.apply<math::TruncOp>().differs(number); };
  Number fractional = hasFraction(y), odd = (fractional ^ 1) & hasFraction(y * 0.5);
  value = value.unless(odd & (x.bits() < 0), -value).unless(fractional & (x < 0) & (x > -INFINITY), NAN);
  return value.unless(y.equals(0) | x.equals(1) | (x.equals(-1) & y.abs().equals(INFINITY)), 1);
}

} // namespace

Number polynomial(Number x, ArrayRef<double> coefficients) {
  Number sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum.fma(x, coefficient);
  return sum;
}

Number emitExp(Number x) {
  x = x.atLeast(-104).atMost(89);
  Number rounded = x.fma(std::numbers::log2e, kRounder), n = rounded - kRounder;
  Number r = n.fma(-kLn2Low, n.fma(-kLn2High, x));
  return scaleByPowerOfTwo(polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682661, 0.0083686756, 0.00138207432}),
                           rounded);
}

Number emitExp2(Number x) {
  x = x.atLeast(-151).atMost(129);
  Number rounded = x + kRounder;
  return scaleByPowerOfTwo(exp2NearZero(x - (rounded - kRounder)), rounded);
}

Number emitLog(Number x) {
  auto [mantissa, exponent] = split(x);
  return withEdgesOfLog(exponent.fma(kLn2High, exponent.fma(kLn2Low, logOfMantissa(mantissa))), x);
}

Number emitLog2(Number x) {
  auto [mantissa, exponent] = split(x);
  return withEdgesOfLog(logOfMantissa(mantissa).fma(std::numbers::log2e, exponent), x);
}

Number emitTanh(Number x) {
  Number magnitude = x.abs(), square = x * x;
  Number series = polynomial(square, {-0.333332837, 0.133314863, -0.0537431724, 0.0206497088, -0.00571620278});
  Number far = x.like(1) - x.like(2) / (emitExp(magnitude * 2) + 1);
  return far.unless(magnitude < 0.625, (magnitude * square).fma(series, magnitude)).apply<math::CopySignOp>(x);
}

Number emitErf(Number x) {
  Number magnitude = x.abs().atMost(4);
  Number series = polynomial(
      x * x, {0.128379166, -0.376126289, 0.112836182, -0.026855126, 0.00519073382, -0.000803076138, 7.92036808e-05});
  Number logOfComplement = polynomial(magnitude - 1, {-1.84960556, -2.63896275, -0.843173027, -0.0412565246,
                                                      0.00943767279, -0.00146614155, 8.52671728e-05});
  Number far = x.like(1) - emitExp(logOfComplement);
  return far.unless(magnitude < 1, magnitude.fma(series, magnitude)).apply<math::CopySignOp>(x);
}

Number emitSigmoid(Number x) { return x.like(1) / (emitExp(-x) + 1); }

Number emitSin(Number x) {
  Number value = sineOfMagnitude(x, 0);
  return value.unless(x.bits() < 0, -value);
}

Number emitCos(Number x) { return sineOfMagnitude(x, 1); }

// Pi / 2 in three parts, each of which is taken away with one rounding.
Number emitSinOfModerate(Number x, int extraQuarters) {
  Number rounded = x.fma(2 / std::numbers::pi, kRounder), n = rounded - kRounder;
  Number r = n.fma(0x1.ee59dap-50, n.fma(0x1.777a5cp-25, n.fma(-0x1.921fb6p0, x)));
  return sineInQuadrant(r, rounded.bits() + extraQuarters);
}

Number emitPow(Number x, Number y) {
  Number magnitude = x.abs();
  auto [mantissa, exponent] = split(magnitude);
  // log(m) = 2 artanh(s), by its series.
  Number s = (mantissa.toF64() - 1) / (mantissa.toF64() + 1);
  Number artanh = s * polynomial(s * s, {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13});
  Number log2 = withEdgesOfLog(artanh.fma(2 * std::numbers::log2e, exponent.toF64()), magnitude.toF64());
  Number power = (log2 * y.toF64()).atLeast(-151).atMost(129), whole = power.apply<math::RoundEvenOp>();
  return withEdgesOfPow(scaleByPowerOfTwo(exp2NearZero((power - whole).toF32()), whole.toF32() + kRounder), x, y);
}

// The exponent of x times y is split exactly, so that only the mantissa's logarithm has an error.
Number emitFractionalPow(Number x, Number y, function_ref<Number(StringRef, Number)> apply) {
  auto [mantissa, exponent] = split(x);
  Number rounded = (exponent * y).atLeast(-160).atMost(140) + kRounder;
  Number value = scaleByPowerOfTwo(
      apply("ex2", y.fma(apply("lg2", mantissa), exponent.fma(y, x.like(kRounder) - rounded))), rounded);
  Number ofZero = x.like(0).unless(y < 0, INFINITY), ofInfinity = x.like(INFINITY).unless(y < 0, 0);
  return x.like(NAN).unless(x > 0, value).unless(x.equals(0), ofZero).unless(x.abs().equals(INFINITY), ofInfinity);
}

Number emitSinInF32(Number x) {
  Number value = sineOfMagnitudeInF32(x, 0);
  return value.unless(x.bits() < 0, -value);
}

Number emitCosInF32(Number x) { return sineOfMagnitudeInF32(x, 1); }

// Each factor is cut into a head of 12 bits and a tail, so that the product of two heads is exact.
Number emitPowInF32(Number x, Number y) {
  auto headOf = [](Number number) { return (number.bits() & -4096).asF32(); };
  constexpr double factor = 2 * std::numbers::log2e, factorHead = 0x1.714p1;
  auto [mantissa, exponent] = split(x.abs());
  Number f = mantissa - 1, s = f / (f + 2), sHead = headOf(s);
  Number sTail = (f - sHead * 2 - sHead * headOf(f) - sHead * (f - headOf(f))) / (f + 2);
  Number series = s * s * s * polynomial(s * s, {1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11});
  Number most = sHead * factorHead, rest = sHead * (factor - factorHead) + (sTail + series) * factor;
  Number logHead = headOf(exponent + most + rest), logTail = exponent - logHead + most + rest;
  Number head = headOf(y) * logHead, tail = (y - headOf(y)) * logHead + y * logTail;
  Number rough = y * emitLog2(x.abs()), rounded = rough + kRounder;
  Number value = scaleByPowerOfTwo(exp2NearZero(head - (rounded - kRounder) + tail), rounded);
  return withEdgesOfPow(emitExp2(rough).unless(rough.abs() < 150, value), x, y);
}

} // namespace tilec
