// Several reductions of one input, which share a loop and its loads.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(SiblingReductions);

/// The sum and the largest of each column. With `in_place`, the sums replace the first row before the largest are
/// found.
const Kernel summary("summary", [] {
  Tensor x = inout("x", f32, {"M", "N"}), out = output("out", f32, {2, "N"});
  for (Index n : loop(0, dim("N"), 32)) {
    assemble(reduce_sum(view(x, {all, 32}, {0, n}), 0), {0, n}, option("in_place", false) ? x : out);
    assemble(reduce_max(view(x, {all, 32}, {0, n}), 0), {1, n}, out);
  }
});

TEST_P(SiblingReductions, SeeWhatIsWrittenBetweenThem) {
  for (bool inPlace : {false, true}) {
    Array x = integers(f32, {3000, 40}, 1, 9), out = filled(f32, {2, 40}, 0);
    Matrix before(x);
    summary({{"x", x}, {"out", out}, {"in_place", inPlace}});
    Matrix sums = Matrix(1, 3000, [](int64_t, int64_t) { return 1.0; }) * before;
    Matrix expected(
        2, 40, [&](int64_t i, int64_t j) { return (i == 0) != inPlace ? sums(0, j) : 9.0 * static_cast<double>(i); });
    EXPECT_TRUE(holds(out, expected.values)) << inPlace;
  }
}

TEST(SiblingReductionCode, LoadsItsInputOnce) {
  std::string code =
      summary.emit("scheduled", "sm_90a", {{"x", describe_array(f32, {1 << 16, 1 << 16})}, {"schedule", "default"}});
  EXPECT_NE(code.find("tile.load"), std::string::npos);
  EXPECT_EQ(code.find("tile.load"), code.rfind("tile.load"));
}

} // namespace
} // namespace tile::test
