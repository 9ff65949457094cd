// Random indices.
#include "tests/random/Generator.h"

#include <algorithm>

namespace tile::random {
namespace {

Index apply(int64_t kind, const Index &a, const Index &b) {
  switch (kind) {
  case 0:
    return a + b;
  case 1:
    return a - b;
  case 2:
    return a * clamp(b, -2, 3);
  case 3:
    return min(a, b);
  case 4:
    return max(a, b);
  case 5:
    return a / b;
  case 6:
    return a % b;
  case 7:
    return floor_div(a, b);
  case 8:
    return ceil_div(a, b);
  case 9:
    return select(a < b, a + 1, b);
  case 10:
    return a * 2 + (a != b && b >= 1);
  default:
    return -a + (a == b || !b);
  }
}

/// Where the sum or the product wraps, a proof that took it not to would get the sign or the size wrong.
Index overflowed(int64_t kind, const Index &x) {
  constexpr int64_t kQuarter = int64_t{1} << 62, kGoldenRatio = 0x61C8864680B583EB;
  switch (kind) {
  case 0:
    return (max(x, 0) + 1) * kGoldenRatio;
  case 1:
    return max(x, 0) + (INT64_MAX - 2);
  case 2:
    return min(-x, 0) + (INT64_MIN + 2);
  case 3:
    return x * kQuarter * 2 + x;
  case 4:
    return (x + kQuarter) * 4;
  case 5:
    return (x + kPast32Bits) * (x + kPast32Bits);
  case 6:
    return x * (3 * (kQuarter / 2));
  default:
    return x * kQuarter * 4;
  }
}

/// Mostly back among the offsets up to `most`, so that a wrong value shows.
Index narrowed(int64_t kind, const Index &x, int64_t most) {
  switch (kind) {
  case 0:
    return x % (most + 1);
  case 1:
    return min(x, most);
  case 2:
    return clamp(x, 0, most);
  case 3:
    return x / (int64_t{1} << 61);
  case 4:
    return x - floor_div(x, most + 1) * (most + 1);
  case 5:
    return select(x < 0, 1, 0);
  case 6:
    return ceil_div(x, 3) % 4;
  case 7:
    return x - (INT64_MAX - 2);
  default:
    return x;
  }
}

} // namespace

Position Generator::wrapped(Choices c, const Position &x, int64_t most) {
  int64_t overflow = c.below(8), narrowing = c.below(9);
  return makePosition(x.level, [=] { return narrowed(narrowing, overflowed(overflow, *x), most); });
}

Position Generator::anyPosition(Choices c, int depth) {
  Choices first = c.fork(), second = c.fork();
  if (wraps && c.chance(25))
    return wrapped(second, anyPosition(first, depth), 5);
  enum Kind : uint8_t { Number, Known, Counter, Scalar, NamedSize, FromTensor, FromTile, Computed };
  switch (c.weighted({3, scope.positions.empty() ? 0 : 8, scope.counters.empty() ? 0 : 5, 2, 1, 3, depth > 0 ? 2 : 0,
                      depth > 0 ? 6 : 0})) {
  case Known:
    return scope.positions[scope.positions.size() - 1 - c.below(std::ssize(scope.positions))];
  case Counter: {
    Position counter = scope.counters[c.below(std::ssize(scope.counters))].first;
    return makePosition(scope.level, [=] { return *counter; });
  }
  case Scalar: {
    std::string name = "p" + std::to_string(program.scalars.size());
    program.scalars[name] = 1 + c.below(8) - (c.chance(15) ? 4 : 0);
    return makePosition(0, [=] { return scalar_index(name); });
  }
  case NamedSize: {
    Size size = sized(palette[c.below(std::ssize(palette))].second.value, true);
    return makePosition(0, [=] { return dim(size.name()); });
  }
  case FromTensor: {
    std::optional<Memory> old = pickMemory(c, [](const Memory &memory) { return !is_float(memory.type); });
    Memory source = old && old->most <= kAccumulated && c.chance(50)
                        ? *old
                        : declare(first, Use::Read, {{5}}, c.pick({i32, i64, i8, u8, i4, boolean}), -1, 7);
    std::vector<Position> at;
    for (Size size : source.shape)
      at.push_back(depth > 0 ? offsetUpTo(second.fork(), size.value - 1) : constant(c.below(size.value)));
    // It may be used again after the tensor has changed.
    return scope.positions.emplace_back(makePosition(scope.level, [=] { return read_index(*source, offsetsOf(at)); }));
  }
  case FromTile: {
    Sizes shape = {anySize(c.fork(), std::min<int64_t>(room(), 40))};
    Value source = limit(c.fork(), tile(first, {shape, i32, 1}), 64);
    if (c.chance(30))
      return makePosition(scope.level, [=] { return valid_extent(*source, 0); });
    Position at = offsetUpTo(second, shape[0].value - 1);
    return makePosition(scope.level, [=] { return read_index(*source, {*at}); });
  }
  case Computed: {
    Position a = anyPosition(first, depth - 1);
    if (!c.always())
      return a;
    Position b = anyPosition(second, depth - 1);
    int64_t kind = c.below(12);
    return makePosition(std::max(a.level, b.level), [=] { return apply(kind, *a, *b); });
  }
  default:
    return constant(1 + c.below(5));
  }
}

Position Generator::offsetFrom(Choices c, const Position &at, int64_t size, int64_t whole) {
  Position other = c.chance(50) ? anyPosition(c.fork(), 0) : constant(2);
  size_t kind = c.weighted({1, 1, 1, 1, 1, 1});
  return makePosition(std::max(at.level, other.level), [=] {
    return Offsets{*at - size, *at + size, *at + 1, whole - size - *at, *at * *other, *other * size}[kind];
  });
}

Position Generator::offsetUpTo(Choices c, int64_t most) {
  most = std::max<int64_t>(most, 0);
  Choices first = c.fork();
  if (rough && c.chance(10))
    return c.chance(50) ? anyPosition(first, 1)
                        : constant(c.pick<int64_t>({-1, -3, most + 1, most + 40, kPast32Bits, -kPast32Bits}));
  if (wraps && fuel > 0 && c.chance(12))
    return wrapped(c.fork(), anyPosition(first, 0), most);
  if (overhangs && c.chance(20)) {
    int64_t by = c.pick({1, 2, 3, 8, 17});
    if (!c.chance(40))
      return constant(c.chance(25) ? most + by : -by);
    Position x = anyPosition(first, 0);
    return makePosition(x.level, [=] { return *x % 4 - by; });
  }
  if (most == 0 || fuel <= 0 || !c.chance(35))
    return constant(c.below(most + 1));
  --fuel;
  Position x = anyPosition(first, 1);
  bool takesRemainder = c.chance(60);
  return makePosition(x.level, [=] { return takesRemainder ? max(*x, 0) % (most + 1) : clamp(*x, 0, most); });
}

} // namespace tile::random
