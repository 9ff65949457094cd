#pragma once

// Every float format that PTX has, converted through double, which holds all of them exactly.

#include "sim/ptx/Type.h"

namespace tile::sim {

enum class Rounding : uint8_t { NearestEven, NearestAway, TowardZero, Down, Up };

struct FloatFormat {
  int exponentBits, fractionBits;
  /// Unused bits below the fraction: TF32 sits at the top of an f32.
  int paddingBits = 0;
  /// E4M3 spends its top exponent on numbers, and has one NaN for each sign.
  bool hasInfinity = true;

  int minExponent() const { return 2 - (1 << (exponentBits - 1)); }

  double decode(uint64_t bits) const;
  /// Rounds once. NaN becomes the canonical one. `saturate` turns overflow and infinity into the largest finite value.
  uint64_t encode(double value, Rounding rounding = Rounding::NearestEven, bool saturate = false) const;
  /// Replaces a subnormal by a zero of its sign.
  uint64_t flush(uint64_t bits) const;
};

/// The format of a float type, or of the elements of a pair.
FloatFormat formatOf(Type type);

/// The sum with its last bit set if it is inexact, so that rounding it to a narrower format rounds the true sum.
double sumToOdd(double a, double b);

double roundToIntegral(double value, Rounding rounding);

} // namespace tile::sim
