// Long reductions whose few results are wanted for every element again.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

#include <numeric>

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(LongReductions);

const Kernel belowPeak("below_peak", [] {
  Tensor x = inout("x", f32, {"M", "N"});
  Tile peak = reduce_max(x, 0);
  assemble(x - (option("whole", false) ? reduce_max(peak, 1) : peak), x);
});

const Kernel lessTotal("less_total", [] {
  Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"});
  Tile total = full({1}, 0, f32);
  for (Index n : loop(0, dim("N"), 1024))
    total += reduce_sum(view(x, {1024}, {n}), 0);
  for (Index n : loop(0, dim("N"), 1024))
    assemble(view(x, {1024}, {n}) - total, {n}, out);
});

TEST_P(LongReductions, AreTakenFromTheirOwnInput) {
  for (bool whole : {false, true}) {
    Matrix before(3000, 50, [](int64_t i, int64_t j) { return static_cast<double>(i == 59 * j ? j : -1 - i % 7); });
    Array x = array(f32, before);
    belowPeak({{"x", x}, {"whole", whole}});
    Matrix expected(3000, 50, [&](int64_t i, int64_t j) { return before(i, j) - static_cast<double>(whole ? 49 : j); });
    EXPECT_TRUE(holds(x, expected.values)) << whole;
  }
}

TEST_P(LongReductions, InALoopAreComputedOnce) {
  const int64_t length = 140000;
  Array x = integers(f32, {length}), out = blank(f32, {length});
  lessTotal({{"x", x}, {"out", out}});
  Values expected = valuesOf(x);
  double total = std::reduce(expected.begin(), expected.end());
  for (double &each : expected)
    each -= total;
  EXPECT_TRUE(holds(out, expected));
}

TEST(LongReductionCode, HasALaunchOfItsOwnOnlyIfItIsLong) {
  for (const char *target : {"cpu", "sm_90a", "metal", "ascend-a2"}) {
    auto launchesFor = [&](const Kernel &kernel, const Sizes &shape) {
      return kernel.report(target, {{"x", describe_array(f32, shape)}}).launches.size();
    };
    EXPECT_EQ(launchesFor(lessTotal, {1 << 24}), 2) << target;
    // Where reductions are not split, one core finds both the largest and the sum.
    EXPECT_EQ(launchesFor(kernels::softmax, {1 << 24}), std::string_view(target) == "sm_90a" ? 3 : 2) << target;
    EXPECT_EQ(launchesFor(kernels::softmax, {4, 16384}), 1) << target;
    EXPECT_EQ(launchesFor(kernels::softmax, {4096, 1 << 17}), 1) << target;
  }
}

} // namespace
} // namespace tile::test
