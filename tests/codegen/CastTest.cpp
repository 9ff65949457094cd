// Casts in kernels, against tables that are worked out here from the formats' definitions.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Casts);

/// The value of each code.
Values tableOf(DType type) {
  int codes = 1 << bit_width(type);
  int mantissaBits = type == f16 ? 10 : type == bf16 ? 7 : type == f8e4m3 ? 3 : type == f8e5m2 ? 2 : 1;
  int exponents = codes / 2 >> mantissaBits, bias = exponents / 2 - 1;
  Values table;
  for (int code = 0; code < codes; ++code) {
    int exponent = code % (codes / 2) >> mantissaBits, mantissa = code % (1 << mantissaBits);
    double value =
        std::ldexp(mantissa + (exponent ? 1 << mantissaBits : 0), std::max(exponent, 1) - bias - mantissaBits);
    if (exponent == exponents - 1 && type != f4e2m1 && (type != f8e4m3 || mantissa == 7))
      value = mantissa ? kNan : kInf;
    if (type == f8e8m0)
      table.push_back(code == 255 ? kNan : std::ldexp(1, code - 127));
    else if (!is_float(type))
      table.push_back(type != u8 && code >= codes / 2 ? code - codes : code);
    else
      table.push_back(code < codes / 2 ? value : -value);
  }
  return table;
}

std::vector<uint8_t> everyCode(DType type) {
  std::vector<uint8_t> bytes;
  for (int code = 0; code < 1 << bit_width(type); code += bit_width(type) == 4 ? 2 : 1) {
    bytes.push_back(bit_width(type) == 4 ? code | (code + 1) << 4 : code);
    if (bit_width(type) == 16)
      bytes.push_back(code >> 8);
  }
  return bytes;
}

/// Rounds to the nearest finite value of a float type, and at a tie to the even code.
Values nearest(const Values &values, DType type) {
  Values table = tableOf(type), rounded;
  table.resize(table.size() / 2);
  std::erase_if(table, [](double value) { return !std::isfinite(value); });
  for (double value : values) {
    double magnitude = std::min(std::abs(value), table.back());
    if (std::isnan(value)) {
      rounded.push_back(type == f4e2m1 ? 6 : kNan);
      continue;
    }
    int64_t above = std::max<int64_t>(std::ranges::lower_bound(table, magnitude) - table.begin(), 1);
    double up = table[above] - magnitude, down = magnitude - table[above - 1];
    double choice = table[up < down || (up == down && above % 2 == 0) ? above : above - 1];
    rounded.push_back(std::isinf(value) && bit_width(type) == 16 ? value : std::copysign(choice, value));
  }
  return rounded;
}

const Kernel convert("convert", [] {
  Tensor x = input("x", any, {"N"}), out = output("out", any, {"N"});
  assemble(cast(x, out.dtype()), out);
});

TEST_P(Casts, EveryNarrowCodeDecodes) {
  for (DType type : {f8e4m3, f8e5m2, f8e8m0, f4e2m1, i4, i8, u8, f16}) {
    Values table = tableOf(type);
    Array out = blank(f32, {std::ssize(table)});
    convert({{"x", fromBytes(type, out.shape(), everyCode(type))}, {"out", out}});
    Values found = valuesOf(out);
    EXPECT_TRUE(near(found, table)) << name_of(type);
    if (is_float(type) && type != f8e8m0) {
      EXPECT_TRUE(std::signbit(found[found.size() / 2])) << "-0 of " << name_of(type);
    }
  }
}

TEST_P(Casts, EveryHalfRoundsToNearestEvenAndSaturates) {
  Values halves = tableOf(f16);
  Array x = fromBytes(f16, {65536}, everyCode(f16));
  for (DType type : {f8e4m3, f8e5m2, f4e2m1, bf16, i8, i4}) {
    Array out = blank(type, x.shape());
    convert({{"x", x}, {"out", out}});
    Values expected = is_float(type) ? nearest(halves, type) : halves;
    double limit = type == i8 ? 128 : 8;
    if (!is_float(type))
      for (double &value : expected)
        value = std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), -limit, limit - 1);
    EXPECT_TRUE(near(valuesOf(out), expected)) << name_of(type);
  }
}

TEST_P(Casts, F32IsRoundedOnce) {
  auto casted = [&](DType type, const Values &values) {
    Array out = blank(type, {std::ssize(values)});
    convert({{"x", array(f32, out.shape(), values)}, {"out", out}});
    return valuesOf(out);
  };
  EXPECT_TRUE(near(casted(f8e4m3, {1.0625, std::nextafter(1.0625F, 2.0F), 126.24, 1.97, 500, kNan}),
                   {1, 1.125, 128, 2, 448, kNan}));
  EXPECT_TRUE(near(casted(f8e5m2, {9, 11, kInf, -kInf, kNan}), {8, 12, 57344, -57344, kNan}));
  EXPECT_TRUE(near(casted(f4e2m1, {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 7}), {0, 1, 1, 2, 2, 4, 4, 6}));
}

} // namespace
} // namespace tile::test
