// What a consumer's threads read from the ring for themselves: scales, and operands that they dequantise.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

class Fetches : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, Fetches, testing::Values("sim:sm_90a", "cuda"), deviceTestName);

bool holdsText(const std::string &code, const char *text) { return code.find(text) != std::string::npos; }

TEST_P(Fetches, AFewScalesOfEachRowComeWithTheWeights) {
  constexpr int64_t rows = 20, columns = 200;
  struct Format {
    DType weight, scale;
    int64_t block;
  };
  for (auto [weight, scale, block] :
       {Format{f4e2m1, f8e8m0, 32}, {f4e2m1, f8e4m3, 16}, {i4, f32, 128}, {i4, bf16, 128}, {i4, bf16, 64}})
    for (int64_t depth : {1024, 1024 - 128}) {
      // The scales past the end of K are NaN.
      Matrix scales(columns, 1024 / block, [&, block = block](int64_t i, int64_t j) {
        return j * block < depth ? 1 << (i + j * j) % 3 : kNan;
      });
      Array all = array(scale, scales), own = all.as_strided({columns, depth / block}, all.strides());
      Array x = integers(bf16, {rows, depth}), w = integers(weight, {columns, depth});
      for (const char *tile : {scale == f8e8m0 ? "rows=128,depth=64" : "rows=64,depth=128", "rows=128,depth=128",
                               "rows=64,depth=128,split=2"}) {
        Array out = blank(f32, {rows, columns});
        Arguments arguments{{"x", x},         {"w", w},
                            {"w_scale", own}, {"w_group_size", block},
                            {"out", out},     {"schedule", std::string("swap=1,columns=32,") + tile}};
        SCOPED_TRACE(testing::Message() << name_of(scale) << " for " << block << ", K = " << depth << ", " << tile);
        EXPECT_TRUE(holdsText(kernels::quant_linear.emit("gpu", "sm_90a", arguments), " shift "));
        kernels::quant_linear(arguments);
        EXPECT_TRUE(holds(out, (Matrix(x) * Matrix(w).scaled(scales, block).transposed()).values));
      }
    }
}

TEST_P(Fetches, EveryCodeIsWidenedBeforeItsOffsetIsTakenOff) {
  constexpr int64_t columns = 128, depth = 512;
  Matrix offsets(columns, depth / 128,
                 [](int64_t i, int64_t j) { return 0.25 * static_cast<double>((i + j) % 9 - 4); });
  Array x = integers(bf16, {3, depth}), scales = filled(f32, {columns, depth / 128}, 2);
  for (Array w : {integers(i4, {columns, depth}, -8, 7), integers(u8, {columns, depth / 2}, 0, 255)})
    EXPECT_TRUE(agreesWithRef(kernels::quant_linear, {{"x", x},
                                                      {"w", w},
                                                      {"w_scale", scales},
                                                      {"w_offset", array(f32, offsets)},
                                                      {"out", blank(f32, {3, columns})}}));
}

TEST_P(Fetches, ValuesOfOneByteAreTransposedAsTheyAreRead) {
  Array table = array(i32, {1, 20}, sequence(20));
  Arguments arguments{{"q", random(bf16, {1, 4, 128}, -0.5, 0.5)},
                      {"k_cache", random(f8e4m3, {20, 16, 1, 128})},
                      {"v_cache", random(f8e4m3, {20, 16, 1, 128})},
                      {"page_table", table},
                      {"lengths", filled(i32, {1}, 300)},
                      {"batch_invariant", true},
                      {"out", blank(f32, {1, 4, 128})}};
  EXPECT_TRUE(
      holdsText(kernels::paged_attention.emit("asm", "sm_90a", arguments), "ldmatrix.sync.aligned.m8n8.x4.trans"));
  EXPECT_TRUE(agreesWithRef(kernels::paged_attention, arguments, 1e-3));
}

} // namespace
} // namespace tile::test
