// Integers that are known when a kernel runs, and the shapes that are made of them.
#pragma once

#include <concepts>
#include <cstdint>
#include <source_location>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace tile {

/// Where in the user's source a call was made. It is always left to its default.
using Site = std::source_location;

namespace detail {

struct Access;

/// A variable of the kernel that is being traced.
struct Variable {
  std::uint32_t trace = 0, id = 0;
};

/// A new variable that holds what `source` holds now, or nothing if `source` is null.
Variable declare(const Variable *source, Site site);
Variable declare_constant(std::int64_t value, Site site);
void assign(Variable &target, Variable source);

template <typename> inline constexpr bool never = false;
template <typename T>
concept Number = std::integral<T> || std::floating_point<T>;

} // namespace detail

/// A signed 64-bit integer variable of a kernel. Comparisons give 0 or 1.
class Index {
public:
  Index(Site site = Site::current()) : variable_(detail::declare(nullptr, site)) {}
  template <std::integral T>
  Index(T value, Site site = Site::current())
      : variable_(detail::declare_constant(static_cast<std::int64_t>(value), site)) {}
  Index(const Index &other, Site site = Site::current()) : variable_(detail::declare(&other.variable_, site)) {}

  Index &operator=(Index other) & {
    detail::assign(variable_, other.variable_);
    return *this;
  }

  template <typename T = void> explicit operator bool() const {
    static_assert(detail::never<T>,
                  "an Index is not known until the kernel runs: use when(condition, then, otherwise)");
    return false;
  }

private:
  friend detail::Access;
  explicit Index(detail::Variable variable) : variable_(variable) {}
  detail::Variable variable_;
};

// Sums and products wrap. `/` and `%` truncate, and dividing by zero gives 0.
Index operator+(Index lhs, Index rhs);
Index operator-(Index lhs, Index rhs);
Index operator*(Index lhs, Index rhs);
Index operator/(Index lhs, Index rhs);
Index operator%(Index lhs, Index rhs);
Index operator-(Index value);
Index floor_div(Index lhs, Index rhs);
Index ceil_div(Index lhs, Index rhs);
Index min(Index lhs, Index rhs);
Index max(Index lhs, Index rhs);
Index clamp(Index value, Index low, Index high);

Index operator==(Index lhs, Index rhs);
Index operator!=(Index lhs, Index rhs);
Index operator<(Index lhs, Index rhs);
Index operator<=(Index lhs, Index rhs);
Index operator>(Index lhs, Index rhs);
Index operator>=(Index lhs, Index rhs);
// Both sides are always evaluated.
Index operator&&(Index lhs, Index rhs);
Index operator||(Index lhs, Index rhs);
Index operator&&(bool lhs, Index rhs);
Index operator&&(Index lhs, bool rhs);
Index operator||(bool lhs, Index rhs);
Index operator||(Index lhs, bool rhs);
Index operator!(Index value);
Index select(Index condition, Index if_true, Index if_false);

Index &operator+=(Index &lhs, Index rhs);
Index &operator-=(Index &lhs, Index rhs);
Index &operator*=(Index &lhs, Index rhs);
Index &operator/=(Index &lhs, Index rhs);
Index &operator%=(Index &lhs, Index rhs);

// Plain numbers stay plain, so that they can size a tile.
template <std::integral A, std::integral B> constexpr std::int64_t floor_div(A lhs, B rhs) {
  const auto a = static_cast<std::int64_t>(lhs), b = static_cast<std::int64_t>(rhs);
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <std::integral A, std::integral B> constexpr std::int64_t ceil_div(A lhs, B rhs) {
  const auto a = static_cast<std::int64_t>(lhs), b = static_cast<std::int64_t>(rhs);
  return b == 0 ? 0 : a / b + (a % b != 0 && (a < 0) == (b < 0));
}
template <detail::Number A, detail::Number B> constexpr std::common_type_t<A, B> min(A lhs, B rhs) {
  return rhs < lhs ? rhs : lhs;
}
template <detail::Number A, detail::Number B> constexpr std::common_type_t<A, B> max(A lhs, B rhs) {
  return lhs < rhs ? rhs : lhs;
}
template <detail::Number A, detail::Number B, detail::Number C>
constexpr std::common_type_t<A, B, C> clamp(A value, B low, C high) {
  return tile::min(tile::max(value, low), high);
}

struct All {};
/// The whole of an axis.
inline constexpr All all;

/// One entry of a shape: a number, an Index, the name of a size that is bound at launch, or `all`.
class Dim {
public:
  template <std::integral T> Dim(T size) : number_(static_cast<std::int64_t>(size)) {}
  Dim(const Index &size, Site site = Site::current());
  Dim(const char *name) : kind_(Kind::name), name_(name) {}
  Dim(std::string name) : kind_(Kind::name), name_(std::move(name)) {}
  Dim(All) : kind_(Kind::whole) {}

private:
  friend detail::Access;
  enum class Kind { number, index, name, whole };
  Kind kind_ = Kind::number;
  std::int64_t number_ = 0;
  detail::Variable index_;
  std::string name_;
};

using Shape = std::vector<Dim>;
using Offsets = std::vector<Index>;

} // namespace tile
