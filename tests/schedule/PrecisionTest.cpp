// No schedule, and so no size, lowers the precision of a sum.
#include "tests/support/OnDevice.h"
#include "tile/shapes.h"

#include <set>

namespace tile::test {
namespace {

class Precision : public OnDevice {
protected:
  Array repeated(DType type, const Sizes &shape, const Values &pattern) {
    return array(type, Matrix(shape[0], shape[1], [&](int64_t, int64_t k) { return pattern[k % pattern.size()]; }));
  }

  /// In each 128 of K, one block of large terms cancels beside three of ones.
  Arguments withOutliers(DType type, DType scaleType, const Array &out) {
    Values a(128, 1), b(128, 1), scales(128 / scale_block(scaleType), 1);
    for (int k = 32; k < 64; ++k) {
      a[k] = 6;
      b[k] = k % 2 ? 6 : -6;
      scales[k / scale_block(scaleType)] = 64;
    }
    Array scale = repeated(scaleType, {kSize, kSize / scale_block(scaleType)}, scales);
    return {{"a", repeated(type, {kSize, kSize}, a)},
            {"b", repeated(type, {kSize, kSize}, b)},
            {"scale_a", scale},
            {"scale_b", scale},
            {"b_trans", true},
            {"out", out}};
  }

  std::string chosenFor(DType type, DType scaleType, int64_t rows, int64_t size, bool allowsFp8 = false) const {
    int64_t blocks = size / scale_block(scaleType);
    return kernels::scaled_mm
        .report(device().target(), {{"a", describe_array(type, {rows, size})},
                                    {"b", describe_array(type, {size, size})},
                                    {"scale_a", describe_array(scaleType, {rows, blocks})},
                                    {"scale_b", describe_array(scaleType, {size, blocks})},
                                    {"b_trans", true},
                                    {"fp8_sums", allowsFp8}})
        .schedule;
  }

  static constexpr int64_t kSize = 256;
};
INSTANTIATE_TEST_SUITE_P(, Precision, testing::Values("sim:sm_90a", "cuda"), deviceTestName);

TEST_P(Precision, OfBlockScaledProductsIsTheSameAtEverySize) {
  for (auto [type, scaleType] : {std::pair(f4e2m1, f8e8m0), {f8e4m3, f8e8m0}, {f4e2m1, f8e4m3}}) {
    // The first is as a tuning record of release 0.1 may have it.
    std::set<std::string> schedules{"rows=128,columns=128,cluster=2,rebase=1"};
    for (auto [rows, size] : {std::pair(16, 8192), {256, 2048}, {8192, 8192}})
      schedules.insert(chosenFor(type, scaleType, rows, size));
    for (const std::string &schedule : schedules) {
      Array out = blank(f32, {kSize, kSize});
      Arguments arguments = withOutliers(type, scaleType, out);
      arguments.emplace_back("schedule", schedule);
      kernels::scaled_mm(arguments);
      EXPECT_TRUE(holds(out, Values(out.size(), 192))) << name_of(type) << " " << name_of(scaleType) << " " << schedule;
    }
  }
}

TEST_P(Precision, IsLoweredOnlyOnRequestWhichASavedProgramKeeps) {
  if (device().target() != "sm_90a")
    GTEST_SKIP() << "this chip multiplies MXFP4 as it is";
  EXPECT_EQ(chosenFor(f4e2m1, f8e8m0, 8192, 8192).find("rebase"), std::string::npos);
  EXPECT_NE(chosenFor(f4e2m1, f8e8m0, 8192, 8192, /*allowsFp8=*/true).find("rebase=1"), std::string::npos);
  Arguments arguments = withOutliers(f4e2m1, f8e8m0, blank(f32, {kSize, kSize}));
  EXPECT_EQ(kernels::scaled_mm.emit("program", "cpu", arguments).find("fp8_sums"), std::string::npos);
  arguments.insert(arguments.end(), {{"fp8_sums", true}, {"schedule", "rebase=1"}});
  EXPECT_NE(kernels::scaled_mm.emit("program", "cpu", arguments).find("fp8_sums"), std::string::npos);
  EXPECT_NE(kernels::scaled_mm.emit("asm", "sm_90a", arguments).find("f32.e4m3.e4m3"), std::string::npos);
}

TEST_P(Precision, OfFp8IsRestoredEvery128OfKWhateverTheStep) {
  // The FP8 units would drop every one that followed the first term.
  Values row(1024, 0);
  row[0] = 256;
  std::fill(row.begin() + 128, row.end(), 1);
  Array a = repeated(f8e4m3, {64, 1024}, row);
  for (const char *schedule : {"default", "depth=256", "rows=64,columns=64,depth=512", "swap=1,depth=256", "split=2"}) {
    Array out = blank(f32, {64, 64});
    kernels::matmul({{"a", a}, {"b", a}, {"out", out}, {"b_trans", true}, {"schedule", schedule}});
    EXPECT_TRUE(holds(out, Values(out.size(), 65536 + 896))) << schedule;
  }
}

} // namespace
} // namespace tile::test
