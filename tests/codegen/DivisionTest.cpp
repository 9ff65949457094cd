// Tiles whose elements are divided by one number, which a GPU does with a reciprocal.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

#include <bit>
#include <cstring>

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(UniformDivision);

/// The powers of two near the limits of 32 and 64 bits, their neighbours, and a few others; each with both signs.
std::vector<int64_t> tellingIntegers() {
  std::vector<int64_t> all;
  auto add = [&](uint64_t value) {
    all.insert(all.end(), {static_cast<int64_t>(value), static_cast<int64_t>(-value)});
  };
  for (int exponent : {0, 4, 31, 32, 62, 63})
    for (uint64_t power = uint64_t{1} << exponent; uint64_t value : {power - 1, power, power + 1})
      add(value);
  for (uint64_t value : {3ULL, 7ULL, 641ULL, 0xAAAAAAABULL, 0x5555555555555555ULL})
    add(value);
  return all;
}

int64_t quotientOf(int64_t x, int64_t by) {
  return by == 0 ? 0 : by == -1 ? static_cast<int64_t>(-static_cast<uint64_t>(x)) : x / by;
}
int64_t remainderOf(int64_t x, int64_t by) { return by == 0 || by == -1 ? 0 : x % by; }

template <typename T> std::vector<uint8_t> bytesOf(const std::vector<T> &values) {
  std::vector<uint8_t> bytes(values.size() * sizeof(T));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

/// With `widens`, both sides are computed in `i64`, though they are known to be narrower.
Kernel dividing(bool widens) {
  return {"dividing", [widens] {
            Tensor x = input("x", any, {"N"}), by = input("by", x.dtype(), {"D"});
            DType type = widens ? i64 : x.dtype();
            Tensor out = output("out", type, {"D", 2, "N"});
            for (Index d : loop(0, dim("D"))) {
              Tile dividend = cast(x, type), divisor = cast(view(by, {1}, {d}), type);
              assemble(dividend / divisor, {d, 0, 0}, out);
              assemble(dividend % divisor, {d, 1, 0}, out);
            }
          }};
}

TEST_P(UniformDivision, IsExactForEverySignAndWidth) {
  auto check = [&]<typename Stored, typename Result>(Stored, Result) {
    std::vector<int64_t> wide = tellingIntegers();
    std::vector<Stored> values(wide.begin(), wide.end());
    std::vector<Result> expected;
    for (Stored by : values)
      for (auto *operation : {quotientOf, remainderOf})
        for (Stored x : values)
          expected.push_back(static_cast<Result>(operation(x, by)));
    int64_t count = std::ssize(values);
    Array x = fromBytes(sizeof(Stored) == 4 ? i32 : i64, {count}, bytesOf(values));
    Array out = blank(sizeof(Result) == 4 ? i32 : i64, {count, 2, count});
    dividing(sizeof(Stored) < sizeof(Result))({{"x", x}, {"by", x}, {"out", out}});
    std::vector<Result> found = out.to_vector<Result>();
    EXPECT_EQ(found, expected) << sizeof(Stored) << " bytes as " << sizeof(Result);
  };
  check(int32_t(), int32_t());
  check(int32_t(), int64_t());
  check(int64_t(), int64_t());
}

const Kernel pages("pages", [] {
  input("x", f32, {"page"});
  Tile positions = iota({"N"}, 0);
  assemble(positions / dim("page") * 1000 + positions % dim("page"), output("out", i64, {"N"}));
});

TEST_P(UniformDivision, SplitsPositionsByASize) {
  for (int64_t page : {0, 1, 7, 16, 999}) {
    Array out = blank(i64, {3000});
    pages({{"x", blank(f32, {page})}, {"out", out}});
    Values expected;
    for (int64_t position = 0; position < 3000; ++position)
      expected.push_back(static_cast<double>(quotientOf(position, page) * 1000 + remainderOf(position, page)));
    EXPECT_TRUE(holds(out, expected)) << page;
  }
}

TEST_P(UniformDivision, RoundsFloatsCorrectly) {
  constexpr int64_t rows = 96, columns = 4096;
  std::mt19937 bits(1); // NOLINT(bugprone-random-generator-seed)
  auto draw = [&](int spread) {
    // Significands that are nearly all ones or all zeros are the hardest.
    uint32_t significand = bits() % 4 ? bits() : bits() % 8 - 4;
    return std::ldexp(std::bit_cast<float>(0x3F800000 | (significand & 0x807FFFFF)),
                      static_cast<int>(bits() % (2 * spread + 1)) - spread);
  };
  std::vector<float> x(rows * columns), by(rows);
  for (int64_t row = 0; row < rows; ++row) {
    by[row] = row < 4 ? std::array{0.0F, INFINITY, NAN, -1.0F}[row] : std::abs(draw(row % 2 ? 39 : 45));
    for (float &each : std::span(x).subspan(row * columns, columns))
      each = bits() % 64 ? draw(row % 2 ? 79 : 80) : std::array{0.0F, -0.0F, row % 2 ? 1 : INFINITY}[bits() % 3];
  }
  Array out = blank(f32, {rows, columns});
  run({{"x", fromBytes(f32, {rows, columns}, bytesOf(x))},
       {"by", fromBytes(f32, {rows, 1}, bytesOf(by))},
       {"out", out}},
      [] { assemble(input("x", f32, {"M", "N"}) / input("by", f32, {"M", 1}), output("out", f32, {"M", "N"})); });
  std::vector<float> found = out.to_vector<float>();
  for (size_t i = 0; i < x.size(); ++i)
    if (float wanted = x[i] / by[i / columns]; std::fpclassify(wanted) != FP_SUBNORMAL)
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(found[i])
                                     : std::bit_cast<uint32_t>(found[i]) == std::bit_cast<uint32_t>(wanted))
          << x[i] << " / " << by[i / columns] << " gives " << found[i];
}

TEST(UniformDivisionCode, HasOneNarrowDivisionForAllPositions) {
  std::string code =
      pages.emit("asm", "sm_90a", {{"x", describe_array(f32, {7})}, {"out", describe_array(i64, {1 << 20})}});
  EXPECT_EQ(code.find("div.s64"), std::string::npos);
  EXPECT_EQ(code.find("div.u64"), std::string::npos);
  EXPECT_NE(code.find("div.u32"), std::string::npos);
  EXPECT_EQ(code.find("div.u32"), code.rfind("div.u32"));
}

} // namespace
} // namespace tile::test
