// A product and the sum that it feeds, which a GPU computes as one instruction.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(MultiplyAdds);

const Kernel signs("signs", [] {
  Tile a = input("a", f32, {"N"}), b = input("b", f32, {"N"});
  Tensor out = output("out", f32, {4, "N"});
  assemble(a * 3 + b, {0, 0}, out);
  assemble(b - a * 5, {1, 0}, out);
  assemble(a * 7 - b * b, {2, 0}, out);
  assemble(a * 9 - b, {3, 0}, out);
});

TEST_P(MultiplyAdds, KeepTheirSigns) {
  Array out = blank(f32, {4, 2});
  signs({{"a", array(f32, {2}, {2, -1})}, {"b", array(f32, {2}, {10, 4})}, {"out", out}});
  EXPECT_TRUE(holds(out, {16, 1, 0, 9, -86, -23, 8, -13}));
}

TEST_P(MultiplyAdds, LeaveTheLargestOfHugeScaledScoresAtZero) {
  // The row is too long for one tile, so its products are computed again once the largest is known.
  const int64_t length = 20000;
  Values scores(length, 1);
  scores[5] = 0x1.234566p100;
  Values total = compute({1}, {{"x", array(f32, {length}, scores)}}, [] {
    Tile scaled = input("x", f32, {"N"}) * 0.3;
    return reduce_sum(exp2(scaled - reduce_max(scaled, 0)), 0);
  });
  EXPECT_TRUE(near(total, {1}));
}

TEST_P(MultiplyAdds, AreRoundedAlikeInEverySweepOfALongRow) {
  const int64_t length = 40000;
  Values row(length, 0);
  row[0] = 13;
  Values found = compute({2}, {{"x", array(f32, {length}, row)}}, [] {
    Tile x = input("x", f32, {"N"}), scaled = x * 0.3, shifted = scaled + 0.7, tenth = x * 0.1;
    Tile peaks = reduce_sum(where(shifted == reduce_max(shifted, 0) && scaled > 0, 1.0, 0.0), 0);
    return concat(peaks, reduce_min(abs(reduce_max(tenth, 0) - tenth), 0), 0);
  });
  EXPECT_TRUE(near(found, {1, 0}));
}

TEST(MultiplyAddCode, HasNoSeparateSum) {
  Array list = describe_array(f32, {1 << 20});
  std::string code = signs.emit("asm", "sm_90a", {{"a", list}, {"b", list}});
  EXPECT_NE(code.find("fma.rn.f32"), std::string::npos);
  EXPECT_EQ(code.find("add.rn.f32"), std::string::npos);
  EXPECT_EQ(code.find("sub.rn.f32"), std::string::npos);
}

} // namespace
} // namespace tile::test
