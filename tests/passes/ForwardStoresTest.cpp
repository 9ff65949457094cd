// Statements that fuse across a temporary, as those of called kernels can.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(ForwardStores);

const Kernel projection("projection", [] {
  Tensor x = input("x", f16, {"M", "K"}), residual = input("residual", f16, {"M", "N"});
  Tensor y = call_kernel(kernels::quant_linear, {{"x", x}, {"w", input("w", f16, {"N", "K"})}});
  assemble(max(y, 0) + residual, output("out", f16, residual.shape()));
});

TEST_P(ForwardStores, AnActivationAndAResidualSeeTheRoundedProduct) {
  // Sums above 2,048 are rounded in f16.
  Arguments arguments{{"x", integers(f16, {19, 200}, 0, 9)},
                      {"w", integers(f16, {40, 200}, -2, 9)},
                      {"residual", integers(f16, {19, 40}, -3000, -2000)}};
  EXPECT_TRUE(agreesWithRef(projection, arguments));
}

TEST_P(ForwardStores, ANormAddsThePartsOfASplitProduct) {
  const Kernel normed("normed", [] {
    Tensor x = input("x", f16, {"M", "K"}), residual = input("residual", f16, {"M", "N"});
    Tensor y = call_kernel(kernels::quant_linear, {{"x", x}, {"w", input("w", f16, {"N", "K"})}, {"split_k", 3}});
    call_kernel(kernels::add_rms_norm,
                {{"x", y}, {"residual", residual}, {"out", output("out", f16, residual.shape())}}, "norm.");
  });
  Arguments arguments{{"x", integers(f16, {3, 768})},
                      {"w", integers(f16, {96, 768})},
                      {"residual", integers(f16, {3, 96})},
                      {"norm.weight", random(f16, {96})}};
  EXPECT_TRUE(agreesWithRef(normed, arguments, 1e-3, 2e-3));
  EXPECT_EQ(normed.report("sm_90a", arguments).launches.size(), 2);
}

TEST_P(ForwardStores, KeepsWhatWasStoredBeforeItsSourceChanged) {
  Array x = integers(f32, {5, 40}), out = blank(f32, {5, 40});
  Matrix before(x);
  run({{"x", x}, {"out", out}}, [] {
    Tensor x = inout("x", f32, {"M", "N"}), doubled = temporary(f32, x.shape());
    assemble(x * 2, doubled);
    assemble(full(x.shape(), 7, f32), x);
    assemble(doubled + x, output("out", f32, x.shape()));
  });
  EXPECT_TRUE(holds(out, Matrix(5, 40, [&](int64_t i, int64_t j) { return 2 * before(i, j) + 7; }).values));
}

TEST(ForwardedStores, LeaveOneLaunchAndNoWorkspace) {
  Array square = describe_array(f16, {2048, 2048});
  auto report = projection.report("sm_90a", {{"x", square}, {"w", square}, {"residual", square}});
  EXPECT_EQ(report.launches.size(), 1);
  EXPECT_EQ(report.workspace_bytes, 0);
}

TEST(ForwardedStores, CutAChainWhoseTensorsWouldNotFitOneLaunchsParameters) {
  constexpr int kLayers = 300;
  const Kernel deep("deep", [] {
    Tensor x = input("x", f32, {"M", 64});
    for (int layer = 0; layer < kLayers; ++layer)
      x = call_kernel(kernels::swiglu, {{"gate", x}}, std::to_string(layer) + ".");
    assemble(x, output("out", f32, x.shape()));
  });
  Arguments arguments{{"x", describe_array(f32, {300, 64})}};
  for (int layer = 0; layer < kLayers; ++layer)
    arguments.emplace_back(std::to_string(layer) + ".up", describe_array(f32, {300, 64}));
  size_t launches = deep.report("sm_90a", arguments).launches.size();
  EXPECT_GE(launches, kLayers / 20);
  EXPECT_LE(launches, kLayers / 10);
}

} // namespace
} // namespace tile::test
