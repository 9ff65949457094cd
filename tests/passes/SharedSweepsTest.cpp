// Long rows that the cores of a cluster sweep together.
#include "tests/support/OnDevice.h"
#include "tile/shapes.h"

namespace tile::test {
namespace {

class SharedSweeps : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, SharedSweeps, testing::Values("sim:sm_90a", "sim:sm_100a", "cuda"), deviceTestName);

const Kernel softmax("softmax", [] {
  Tensor x = inout("x", f32, {"M", "N"}), peaks = output("peaks", f32, {"M", 1});
  for (Index m : loop(0, dim("M"), 1)) {
    Tile row = view(x, {1, all}, {m, 0}), peak = reduce_max(row, 1), weights = exp(row - peak);
    assemble(peak, {m, 0}, peaks);
    assemble(weights / reduce_sum(weights, 1), {m, 0}, x);
  }
});

const Kernel counting("counting", [] {
  Tensor x = input("x", f32, {"M", "N"}), out = output("out", f32, {"M", "N"}), total = inout("total", f32, {1, 1});
  for (Index m : loop(0, dim("M"), 1)) {
    Tile row = view(x, {1, all}, {m, 0}), sum = reduce_sum(row, 1);
    atomic_add(sum, {0, 0}, total);
    assemble(row - sum + cast(argmax(row, 1), f32), {m, 0}, out);
  }
});

TEST_P(SharedSweeps, OfAnyLengthInClustersOfAnySize) {
  for (int64_t length : {9001, 70000})
    for (const char *schedule : {"cluster=2", "cluster=8"}) {
      EXPECT_TRUE(agreesWithRef(softmax, {{"x", random(f32, {3, length})}, {"schedule", schedule}}, 0, 1e-4))
          << length << ", " << schedule;
      EXPECT_TRUE(agreesWithRef(
          counting, {{"x", integers(f32, {2, length})}, {"total", filled(f32, {1, 1}, 1)}, {"schedule", schedule}}))
          << length << ", " << schedule;
    }
}

TEST(SharedSweepCode, IsChosenOnlyForLongRowsAndNotWithoutClusters) {
  auto isShared = [](const char *target, int64_t rows, int64_t length) {
    Arguments arguments{{"x", describe_array(bf16, {rows, length})}};
    return kernels::softmax.emit("scheduled", target, arguments).find("tile.meet") != std::string::npos;
  };
  EXPECT_TRUE(isShared("sm_90a", 4, 128256));
  EXPECT_FALSE(isShared("sm_90a", 4096, 4096));
  EXPECT_FALSE(isShared("sm_80", 4, 128256));
}

} // namespace
} // namespace tile::test
