// Operations on each element. Operands broadcast as in NumPy, and the result is valid where all of them are.
#pragma once

#include "tile/values.h"

namespace tile {

Tile operator+(const Operand &lhs, const Operand &rhs);
Tile operator-(const Operand &lhs, const Operand &rhs);
Tile operator*(const Operand &lhs, const Operand &rhs);
Tile operator/(const Operand &lhs, const Operand &rhs);
Tile operator%(const Operand &lhs, const Operand &rhs);
Tile operator-(const Operand &value);

Tile operator&(const Operand &lhs, const Operand &rhs);
Tile operator|(const Operand &lhs, const Operand &rhs);
Tile operator^(const Operand &lhs, const Operand &rhs);
Tile operator<<(const Operand &lhs, const Operand &rhs);
Tile operator>>(const Operand &lhs, const Operand &rhs);
Tile operator~(const Operand &value);

Tile operator==(const Operand &lhs, const Operand &rhs);
Tile operator!=(const Operand &lhs, const Operand &rhs);
Tile operator<(const Operand &lhs, const Operand &rhs);
Tile operator<=(const Operand &lhs, const Operand &rhs);
Tile operator>(const Operand &lhs, const Operand &rhs);
Tile operator>=(const Operand &lhs, const Operand &rhs);

Tile logical_and(const Operand &lhs, const Operand &rhs);
Tile logical_or(const Operand &lhs, const Operand &rhs);
Tile logical_not(const Operand &value);

// These match exactly, so that they are preferred to the built-in operators on bool.
template <typename A, typename B>
  requires std::derived_from<A, detail::Shaped> || std::derived_from<B, detail::Shaped>
Tile operator&&(const A &lhs, const B &rhs) {
  Site site = detail::site_of(lhs, rhs);
  return logical_and(Operand(lhs, site), Operand(rhs, site));
}
template <typename A, typename B>
  requires std::derived_from<A, detail::Shaped> || std::derived_from<B, detail::Shaped>
Tile operator||(const A &lhs, const B &rhs) {
  Site site = detail::site_of(lhs, rhs);
  return logical_or(Operand(lhs, site), Operand(rhs, site));
}
template <std::derived_from<detail::Shaped> A> Tile operator!(const A &value) {
  return logical_not(Operand(value, detail::site_of(value)));
}

Tile &operator+=(Tile &lhs, const Operand &rhs);
Tile &operator-=(Tile &lhs, const Operand &rhs);
Tile &operator*=(Tile &lhs, const Operand &rhs);
Tile &operator/=(Tile &lhs, const Operand &rhs);

Tile where(const Operand &condition, const Operand &if_true, const Operand &if_false);

// These propagate NaN. The overloads for tiles are preferred to the templates of namespace std.
Tile min(const Operand &lhs, const Operand &rhs);
Tile max(const Operand &lhs, const Operand &rhs);
Tile clamp(const Operand &value, const Operand &low, const Operand &high);
Tile min(const Tile &lhs, const Tile &rhs, Site site = Site::current());
Tile max(const Tile &lhs, const Tile &rhs, Site site = Site::current());
Tile clamp(const Tile &value, const Tile &low, const Tile &high, Site site = Site::current());
Tile min(const Tensor &lhs, const Tensor &rhs, Site site = Site::current());
Tile max(const Tensor &lhs, const Tensor &rhs, Site site = Site::current());
Tile clamp(const Tensor &value, const Tensor &low, const Tensor &high, Site site = Site::current());

/// The upper half of the exact product of two integers.
Tile mul_high(const Operand &lhs, const Operand &rhs);
/// The same, with the bits of both read as unsigned.
Tile mul_high_unsigned(const Operand &lhs, const Operand &rhs);

Tile abs(const Operand &x);
Tile exp(const Operand &x);
Tile exp2(const Operand &x);
Tile log(const Operand &x);
Tile log2(const Operand &x);
Tile sqrt(const Operand &x);
Tile rsqrt(const Operand &x);
Tile tanh(const Operand &x);
Tile erf(const Operand &x);
Tile sigmoid(const Operand &x);
Tile sin(const Operand &x);
Tile cos(const Operand &x);
Tile pow(const Operand &base, const Operand &exponent);
Tile floor(const Operand &x);
Tile ceil(const Operand &x);
Tile trunc(const Operand &x);
/// To the nearest integer, ties to even.
Tile rint(const Operand &x);
/// To the nearest integer, ties away from zero.
Tile round(const Operand &x);

/// `approximate` is `nearest_even`, unless a product of dequantised weights and their scales goes on to a matmul. It
/// may then be computed in the narrow type, with up to three roundings, or the scales may be applied to the sums.
enum class Rounding { nearest_even, toward_zero, up, down, approximate };

/// Converts with one rounding. Casts to integers, FP8 and FP4 saturate.
Tile cast(const Operand &x, DType type, Rounding rounding = Rounding::nearest_even);
/// Reads the bits as another type. If its width differs, the last axis grows or shrinks, with the low bits first.
Tile bitcast(const Operand &x, DType type);

} // namespace tile
