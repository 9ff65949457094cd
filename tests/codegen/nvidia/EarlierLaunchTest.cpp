// Where a launch that starts early waits for the one before it.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TEST(EarlierLaunch, InputsAreReadBeforeTheWaitAndResultsAfterIt) {
  Kernel pick("pick", [] {
    Tensor x = input("x", f32, {"M", 64}), rows = input("rows", i32, {1}), doubled = temporary(f32, {"M", 64});
    assemble(x * 2, doubled);
    assemble(view(doubled, {1, 64}, {read_index(rows, {0}), 0}), output("out", f32, {1, 64}));
  });
  std::string code =
      pick.emit("asm", "sm_90a", {{"x", describe_array(f32, {4096, 64})}, {"rows", describe_array(i32, {1})}});
  code = code.substr(code.rfind(".entry"));
  size_t wait = code.find("griddepcontrol.wait");
  ASSERT_NE(wait, std::string::npos);
  EXPECT_LT(code.find("ld.global"), wait);
  EXPECT_LT(wait, code.rfind("ld.global"));
}

TEST(EarlierLaunch, ANormOfASplitMatmulLoadsItsWeightBeforeTheWaitAndAllPartsAtOnce) {
  Kernel normed("normed", [] {
    Tensor y =
        call_kernel(kernels::quant_linear, {{"x", input("x", bf16, {"M", "K"})}, {"w", input("w", bf16, {2048, "K"})}});
    call_kernel(kernels::rms_norm,
                {{"x", y}, {"weight", input("weight", bf16, {2048})}, {"out", output("out", bf16, y.shape())}});
  });
  std::string code = normed.emit("asm", "sm_90a",
                                 {{"x", describe_array(bf16, {1, 8192})},
                                  {"w", describe_array(bf16, {2048, 8192})},
                                  {"weight", describe_array(bf16, {2048})},
                                  {"schedule", "swap=1,rows=64,columns=8,split=4"}});
  code = code.substr(code.rfind(".entry"));
  size_t wait = code.find("griddepcontrol.wait"), lastLoad = code.rfind("ld.global");
  EXPECT_LT(code.find("ld.global"), wait);
  EXPECT_EQ(code.find("ld.global.nc"), std::string::npos);
  EXPECT_LT(lastLoad, code.find("bra", wait));
}

class EarlyStarts : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, EarlyStarts, testing::Values("sim:sm_90a", "sim:sm_100a", "cuda"), deviceTestName);

TEST_P(EarlyStarts, EveryRoleWaitsForBoundsThatAnEarlierLaunchWrites) {
  Kernel experts("experts", [] {
    Tensor sizes = temporary(i32, {3});
    assemble(input("halves", i32, {3}) * 2, sizes);
    call_kernel(kernels::grouped_matmul, {{"x", input("x", bf16, {"M", "K"})},
                                          {"w", input("w", bf16, {3, "N", "K"})},
                                          {"group_sizes", sizes},
                                          {"out", output("out", f32, {"M", "N"})}});
  });
  EXPECT_TRUE(agreesWithRef(experts, {{"halves", array(i32, {3}, {100, 0, 156})},
                                      {"x", integers(bf16, {512, 128})},
                                      {"w", integers(bf16, {3, 256, 128})},
                                      {"out", blank(f32, {512, 256})},
                                      {"schedule", "rows=128"}}));
}

const Kernel scaledLinear("scaled_linear", [] {
  Tensor x = input("x", bf16, {"M", "K"}), doubled = temporary(bf16, x.shape());
  assemble(x * 2, doubled);
  call_kernel(kernels::quant_linear,
              {{"x", doubled}, {"w", input("w", bf16, {"N", "K"})}, {"out", output("out", f32, {"M", "N"})}});
});
constexpr const char *kStreamsWeights = "swap=1,rows=64,columns=16,depth=64,stages=4,cluster=1,stream=1";

TEST(EarlierLaunch, WeightsOfEverySlotAreFetchedBeforeTheWait) {
  Arguments arguments{
      {"x", describe_array(bf16, {1, 4096})}, {"w", describe_array(bf16, {4096, 4096})}, {"schedule", kStreamsWeights}};
  std::string code = scaledLinear.emit("asm", "sm_90a", arguments);
  code = code.substr(code.rfind(".entry"));
  EXPECT_LT(code.find("cp.async.bulk.tensor"), code.find("cp.async.bulk.prefetch"));
  EXPECT_LT(code.find("cp.async.bulk.prefetch"), code.find("expect_tx"));
}

// The steps along K are fewer than the slots, as many, and more. The second width gives blocks a second work item,
// and on a simulator has the launch before end at every point of their early copies.
TEST_P(EarlyStarts, WeightsThatComeEarlyMeetTheirActivations) {
  for (int64_t columns : {int64_t{100}, int64_t{64} * (device().cores() + 1)})
    for (int64_t depth : {64, 256, 328, 1024})
      EXPECT_TRUE(agreesWithRef(
          scaledLinear,
          {{"x", integers(bf16, {2, depth})}, {"w", integers(bf16, {columns, depth})}, {"schedule", kStreamsWeights}}))
          << columns << " columns, K = " << depth;
}

} // namespace
} // namespace tile::test
