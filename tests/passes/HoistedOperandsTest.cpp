// Operands of matmuls that an earlier launch computes once.
#include "tests/support/OnDevice.h"
#include "tile/shapes.h"

namespace tile::test {
namespace {

class HoistedOperands : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, HoistedOperands, testing::Values("sim:sm_80", "sim:sm_90a", "sim:sm_100a", "cuda"),
                         deviceTestName);

const Kernel centred("centred", [] {
  Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), out = output("out", f32, {"M", "N"});
  for (Index m : loop(0, dim("M"), 64)) {
    Tile rows = view(x, {64, all}, {m, 0}), peak = reduce_max(rows, 1);
    for (Index n : loop(0, dim("N"), 64))
      assemble(matmul(cast(rows - peak, bf16), view(w, {64, all}, {n, 0}), f32, {.b_trans = true}) + peak, {m, n}, out);
  }
});

const Kernel codebook("codebook", [] {
  Tensor x = input("x", bf16, {"M", "K"}), codes = input("codes", i32, {"K", "N"}), book = input("book", bf16, {16});
  Tensor out = output("out", f32, {"M", "N"});
  for (Index m : loop(0, dim("M"), 64))
    for (Index n : loop(0, dim("N"), 64)) {
      Tile sum = full({64, 64}, 1, f32);
      for (Index k : loop(0, dim("K"), 32))
        sum += matmul(view(x, {64, 32}, {m, k}) + 1, gather(book, view(codes, {32, 64}, {k, n}), 0), f32);
      assemble(sum, {m, n}, out);
    }
});

TEST_P(HoistedOperands, KeepTheirEdgesAndWhatElseNeedsThem) {
  for (const char *schedule : {"ahead=1", "ahead=2", "ahead=3", "rows=64,columns=64,swap=1"}) {
    Array x = integers(bf16, {70, 72});
    EXPECT_TRUE(agreesWithRef(centred, {{"x", x}, {"w", integers(bf16, {90, 72})}, {"schedule", schedule}}))
        << schedule;
    EXPECT_TRUE(agreesWithRef(
        codebook,
        {{"x", x}, {"codes", integers(i32, {72, 90}, -1, 16)}, {"book", integers(bf16, {16})}, {"schedule", schedule}}))
        << schedule;
  }
}

TEST_P(HoistedOperands, SoIsAProductThatIsReduced) {
  Kernel counts("counts", [] {
    Tile product = matmul(input("x", bf16, {"M", "K"}) + 1, input("w", bf16, {"K", "N"}), f32);
    assemble(max(product, 0), output("out", f32, {"M", "N"}));
    assemble(reduce_sum(product, 1), output("sums", f32, {"M", 1}));
  });
  Arguments arguments{{"x", integers(bf16, {20, 264})},
                      {"w", integers(bf16, {264, 264})},
                      {"out", blank(f32, {20, 264})},
                      {"sums", blank(f32, {20, 1})},
                      {"schedule", "ahead=5"}};
  EXPECT_TRUE(agreesWithRef(counts, arguments));
  EXPECT_GT(counts.prepare(arguments).workspace_bytes(), 20 * 264 * 4);
}

TEST_P(HoistedOperands, StayWhereTheirTensorIsWritten) {
  Kernel steps("steps", [] {
    Tensor x = inout("x", bf16, {64, 64}), w = input("w", bf16, {"N", 64});
    for (Index n : loop(0, dim("N"), 64))
      assemble(cast(clamp(matmul(x + 1, view(w, {64, 64}, {n, 0}), f32), -3, 3), bf16), x);
  });
  EXPECT_TRUE(agreesWithRef(
      steps, {{"x", integers(bf16, {64, 64})}, {"w", integers(bf16, {192, 64})}, {"schedule", "ahead=1"}}));
}

TEST(HoistedOperandCode, IsChosenWhereItIsUsedOften) {
  Report report = codebook.report(
      "sm_90a", {{"x", describe_array(bf16, {4096, 4096})}, {"codes", describe_array(i32, {4096, 4096})}});
  EXPECT_NE(report.schedule.find("ahead"), std::string::npos) << report.schedule;
}

TEST(HoistedOperandCode, AStoredProductIsReducedOnEveryCore) {
  Kernel normalized("normalized", [] {
    Tile product = matmul(input("a", bf16, {"B", "M", "K"}), input("b", bf16, {"B", "K", "N"}), f32);
    assemble(product * rsqrt(reduce_sum(reduce_sum(product * product, 2), 1)), output("out", f32, {"B", "M", "N"}));
  });
  Array square = describe_array(bf16, {48, 1024, 1024});
  Report report = normalized.report("sm_90a", {{"a", square}, {"b", square}});
  for (const LaunchReport &launch : report.launches)
    EXPECT_GE(launch.grid.value_or(0), 128) << report.str();
}

} // namespace
} // namespace tile::test
