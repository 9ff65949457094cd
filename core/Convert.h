// Elements on the host: their values, their place in memory, and conversions as `tile.cast` defines them.
#pragma once

#include "tile/dtype.h"

namespace tile::core {

/// In the order of the dialect's enum of the same name.
enum class Rounding : uint8_t { NearestEven, TowardZero, Up, Down };

/// An element's code, in the low bits with the rest zero.
using Bits = uint64_t;

/// Exact, but for an i64 past 2^53.
double toDouble(Bits bits, DType type);
/// The value of an integer or a boolean.
int64_t toInteger(Bits bits, DType type);

/// Each rounds once. Integers, FP8 and FP4 saturate; NaN becomes 0 in an integer and +6 in FP4. E8M0 rounds the
/// magnitude, and a tie goes up.
Bits fromDouble(double value, DType type, Rounding rounding = Rounding::NearestEven);
Bits fromInteger(int64_t value, DType type, Rounding rounding = Rounding::NearestEven);
Bits convert(Bits bits, DType from, DType to, Rounding rounding = Rounding::NearestEven);

/// The element at an offset, which counts elements and may be negative. Any nonzero byte of a boolean reads as 1.
Bits loadElement(const void *base, int64_t offset, DType type);
void storeElement(void *base, int64_t offset, DType type, Bits bits);

/// The bytes that so many packed elements take.
inline int64_t bytesOf(int64_t elements, DType type) {
  return bit_width(type) == 4 ? (elements + 1) / 2 : elements * (bit_width(type) / 8);
}

} // namespace tile::core
