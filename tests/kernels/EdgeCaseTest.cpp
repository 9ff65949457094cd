// The library's kernels on inputs that are degenerate, mixed or out of range, and as checkpoints hold them.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(KernelEdges);

Values chunksOf(const Matrix &scales, double padding = 0) {
  int64_t across = ceil_div(scales.columns, 4);
  Values flat(ceil_div(scales.rows, 128) * across * 512, padding);
  for (int64_t r = 0; r < scales.rows; ++r)
    for (int64_t c = 0; c < scales.columns; ++c)
      flat[(r / 128 * across + c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4] = scales(r, c);
  return flat;
}

Values joined(Values first, const Values &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TEST_P(KernelEdges, TokensOnPagesOutOfRangeAreSkipped) {
  constexpr int64_t size = 16;
  for (auto [page, slots] : {std::pair<int64_t, int64_t>(1, 140), {7, 40}, {200, 6}}) {
    // Each key's score is far below the 0 of a key of zeros, and each page has a value of its own.
    Array q = filled(f16, {2, 1, size}, 8), k = filled(f16, {3, page, 1, size}, -8), v = blank(f16, k.shape());
    v.copy_from(Matrix(3, page * size, [](int64_t number, int64_t) { return 1 + number; }).values);
    const Values cycle{2, -1, 0, 3, 1, INT32_MIN, 2};
    Matrix table(2, slots, [&](int64_t b, int64_t slot) { return b == 0 ? cycle[slot % 7] : -1; });
    double sum = 0, count = 0, length = static_cast<double>(page * slots - 1);
    for (int64_t token = 0; token < page * slots - 1; ++token)
      if (double number = table(0, token / page); number >= 0 && number < 3) {
        sum += 1 + number;
        ++count;
      }
    Array indices = array(i32, {2, page * slots}, joined(sequence(page * slots, -1), sequence(page * slots, 1)));
    for (bool sparse : {false, true}) {
      Array out = blank(f32, q.shape());
      (sparse ? kernels::sparse_attention : kernels::paged_attention)(
          {{"q", q},
           {"k_cache", k},
           {"v_cache", v},
           {"page_table", array(i32, table)},
           sparse ? Argument("indices", indices) : Argument("lengths", filled(i32, {2}, length)),
           {"out", out}});
      EXPECT_TRUE(holds(out, joined(Values(size, sum / count), Values(size, 0)), 1e-4)) << page << ", " << sparse;
    }
  }
}

TEST_P(KernelEdges, APositionOutsideTheRotaryTableGivesNan) {
  Array out = blank(f32, {3, 1, 2});
  kernels::rotary_embedding({{"x", filled(f32, {3, 1, 2}, 1)},
                             {"cos", filled(f32, {4, 1}, 1)},
                             {"sin", filled(f32, {4, 1}, 0)},
                             {"positions", array(i32, {3}, {4, 3, -1})},
                             {"out", out}});
  EXPECT_TRUE(holds(out, {kNan, kNan, 1, 1, kNan, kNan}));
}

TEST_P(KernelEdges, ScaleChunksArePaddedWithZeros) {
  for (auto [type, block] : {std::pair(f8e8m0, 32), {f8e4m3, 16}}) {
    Array x = random(bf16, {2, 70, int64_t{5} * block}, -100, 100);
    auto quantize = [&, type = type](const Array &scales, const char *layout) {
      Array q = blank(f4e2m1, x.shape());
      Arguments arguments{{"x", x}, {"q", q}, {"scales", scales}, {"scale_layout", layout}};
      if (type == f8e4m3)
        arguments.emplace_back("global_scale", filled(f32, {1}, 0.5));
      (type == f8e4m3 ? kernels::quantize_nvfp4 : kernels::quantize_mx)(arguments);
      return valuesOf(q);
    };
    Array plain = blank(type, {2, 70, 5}), flat = blank(type, {2048}), padded = blank(type, {2, 128, 8});
    Values codes = quantize(plain, "plain");
    EXPECT_EQ(quantize(flat, "128x4"), codes);
    EXPECT_EQ(quantize(padded, "128x4"), codes);
    Matrix scales(plain);
    double zeroBits = type == f8e8m0 ? 0x1p-127 : 0;
    EXPECT_TRUE(near(valuesOf(flat), chunksOf(scales, zeroBits)));
    EXPECT_TRUE(near(valuesOf(padded),
                     joined(chunksOf(scales.rowRange(0, 70), zeroBits), chunksOf(scales.rowRange(70, 70), zeroBits))));
  }
}

TEST_P(KernelEdges, BytesBesideAMicroscaleAreFp4) {
  // Both codes of each byte are 1.0 in FP4, and -6 in int4.
  Array x = filled(f32, {2, 32}, 1), bytes = filled(u8, {2, 16}, 0x22);
  for (DType type : {f8e4m3, f8e8m0}) {
    int block = scale_block(type);
    Array scales = filled(type, {2, 32 / block}, 2), out = blank(f32, {2, 2}), values = blank(f32, {2, 32});
    kernels::quant_linear({{"x", x}, {"w", bytes}, {"w_scale", scales}, {"out", out}});
    EXPECT_TRUE(holds(out, Values(4, 64)));
    kernels::scaled_mm(
        {{"a", bytes}, {"b", bytes}, {"scale_a", scales}, {"scale_b", scales}, {"out", out}, {"b_trans", true}});
    EXPECT_TRUE(holds(out, Values(4, 128)));
    kernels::dequantize({{"q", bytes}, {"scales", filled(type, {64 / block}, 2)}, {"block", block}, {"out", values}});
    EXPECT_TRUE(holds(values, Values(64, 2)));
    Arguments withOffset{
        {"x", x}, {"w", bytes}, {"w_scale", scales}, {"w_offset", filled(f32, scales.shape(), 1)}, {"out", out}};
    EXPECT_TRUE(refused([&] { kernels::quant_linear(withOffset); }, {"'w' is u8", "FP4 has no 'w_offset'"}));
  }
}

TEST_P(KernelEdges, ChunksOfGroupsNeedTheirLayoutNamed) {
  // Either way there are two chunks.
  Array x = integers(bf16, {2, 64}), w = integers(f4e2m1, {2, 96, 64}), sizes = filled(i32, {2}, 1);
  Matrix scales(integers(f8e4m3, {192, 4}, 1, 4)), weights = Matrix(w).scaled(scales, 16);
  Values expected = joined((Matrix(x).rowRange(0, 1) * weights.rowRange(0, 96).transposed()).values,
                           (Matrix(x).rowRange(1, 1) * weights.rowRange(96, 96).transposed()).values);
  Values each = joined(chunksOf(scales.rowRange(0, 96)), chunksOf(scales.rowRange(96, 96)));
  auto multiply = [&](const Sizes &shape, const Values &chunks, const char *layout) {
    Array out = blank(f32, {2, 96});
    Arguments arguments{
        {"x", x}, {"w", w}, {"w_scale", array(f8e4m3, shape, chunks)}, {"group_sizes", sizes}, {"out", out}};
    if (layout)
      arguments.emplace_back("w_scale_layout", layout);
    kernels::grouped_matmul(arguments);
    return out;
  };
  EXPECT_TRUE(holds(multiply({1024}, each, "128x4_each_group"), expected));
  EXPECT_TRUE(holds(multiply({2, 128, 4}, each, "128x4"), expected));
  EXPECT_TRUE(holds(multiply({1024}, chunksOf(scales), "128x4_across_groups"), expected));
  EXPECT_TRUE(refused([&] { multiply({1024}, each, nullptr); }, {"multiple of 128", "w_scale_layout"}));
  EXPECT_TRUE(refused([&] { multiply({256, 4}, each, "128x4"); }, {"multiple of 128", "128x4_each_group"}));
  EXPECT_TRUE(refused([&] { multiply({1024}, each, "swizzled"); }, {"'swizzled'", "128x4"}));
}

TEST_P(KernelEdges, ChunksMayComeAsAMatrix) {
  Array x = integers(bf16, {3, 128}), w = integers(f4e2m1, {128, 128}), out = blank(f32, {3, 128});
  Matrix scales(integers(f8e4m3, {128, 8}, 1, 4));
  Array chunks = array(f8e4m3, {128, 8}, chunksOf(scales)), again = blank(f32, {3, 128});
  Values expected = (Matrix(x) * Matrix(w).scaled(scales, 16).transposed()).values;
  kernels::quant_linear({{"x", x}, {"w", w}, {"w_scale", chunks}, {"w_scale_layout", "128x4"}, {"out", out}});
  EXPECT_TRUE(holds(out, expected));
  Arguments arguments{{"scale_b", chunks},         {"a", x},       {"b", w},
                      {"scale_b_layout", "128x4"}, {"out", again}, {"b_trans", true}};
  kernels::scaled_mm(arguments);
  EXPECT_TRUE(holds(again, expected));
  arguments[0].value = chunks.as_strided({128, 8}, {1, 128});
  EXPECT_TRUE(refused([&] { kernels::scaled_mm(arguments); }, {"'scale_b'", "no gaps"}));
}

TEST_P(KernelEdges, Nvfp4KeepsZerosAndMarksWhatItCannotHold) {
  const Values firsts{0, kInf, -kInf, kNan, 6};
  Array x = array(f32, Matrix(5, 16, [&](int64_t i, int64_t j) { return j == 0 ? firsts[i] : 0; }));
  for (double global : {1, 0}) {
    Array q = blank(f4e2m1, {5, 16}), scales = blank(f8e4m3, {5, 1});
    kernels::quantize_nvfp4({{"x", x}, {"global_scale", filled(f32, {1}, global)}, {"q", q}, {"scales", scales}});
    EXPECT_TRUE(holds(scales, {0, kNan, kNan, kNan, global == 0 ? kNan : 1}));
    EXPECT_TRUE(near(Matrix(q).rowRange(0, 1).values, Values(16, 0)));
  }
}

TEST_P(KernelEdges, AResidualSumHasTheWiderType) {
  for (auto [type, residualType, residual] : {std::tuple(f16, f32, 1e5), {bf16, f32, 1000}, {f16, bf16, 0x1p17}}) {
    Arguments arguments{{"x", filled(type, {2, 64}, 1)},
                        {"residual", filled(residualType, {2, 64}, residual)},
                        {"weight", filled(type, {64}, 1)}};
    Arguments outputs = kernels::add_rms_norm2.outputs_for(arguments);
    arguments.insert(arguments.end(), outputs.begin(), outputs.end());
    kernels::add_rms_norm2(arguments);
    EXPECT_TRUE(near(valuesOf(std::get<Array>(outputs[0].value)), Values(128, 1)));
    EXPECT_TRUE(near(valuesOf(std::get<Array>(outputs[1].value)), Values(128, residual + 1)));
  }
}

TEST_P(KernelEdges, ZeroPointsOfIntegersComeOutExactly) {
  // As after a ReLU, nearly every activation is at its zero point, so terms of 2^25 cancel.
  constexpr int64_t depth = 4099;
  Matrix x(3, depth, [](int64_t m, int64_t k) { return -128 + (k % 100 == 0 ? m : 0); });
  Array w = integers(i8, {8, depth}, 85, 97);
  for (auto [type, zero] : {std::pair(i32, 91.0), {f32, 91.0}, {f32, 90.75}}) {
    Array out = blank(f32, {3, 8});
    kernels::quant_linear({{"x", array(i8, x)},
                           {"w", w},
                           {"x_scale", filled(f32, {1}, 1)},
                           {"x_offset", filled(type, {1}, -128)},
                           {"w_scale", filled(f32, {8}, 1)},
                           {"w_offset", filled(type, {8}, zero)},
                           {"out", out}});
    Matrix stored(w), left(3, depth, [&](int64_t m, int64_t k) { return x(m, k) + 128; });
    Matrix right(depth, 8, [&, zero = zero](int64_t k, int64_t n) { return stored(n, k) - zero; });
    EXPECT_TRUE(holds(out, (left * right).values)) << name_of(type) << " " << zero;
  }
}

TEST_P(KernelEdges, TheLeastAndGreatestScalesMeet) {
  // Each block of K gives 32, but the last of one column, whose scale is NaN.
  const Values powers{0x1p-127, 0x1p127, 1, 0x1p-110};
  for (DType type : {f8e4m3, f4e2m1})
    for (int64_t rows : {1, 40}) {
      Array scaleA = array(f8e8m0, Matrix(rows, 4, [&](int64_t, int64_t block) { return powers[block]; }));
      Array scaleB = array(f8e8m0, Matrix(16, 4, [&](int64_t n, int64_t block) {
                             return n == 5 && block == 3 ? kNan : 1 / powers[block];
                           }));
      Array out = blank(f32, {rows, 16});
      kernels::scaled_mm({{"a", filled(type, {rows, 128}, 1)},
                          {"b", filled(type, {16, 128}, 1)},
                          {"scale_a", scaleA},
                          {"scale_b", scaleB},
                          {"out", out},
                          {"b_trans", true}});
      EXPECT_TRUE(holds(out, Matrix(rows, 16, [](int64_t, int64_t n) { return n == 5 ? kNan : 128; }).values))
          << name_of(type) << " " << rows;

      kernels::quant_linear({{"x", filled(bf16, {rows, 32}, 0x1p126)},
                             {"w", filled(type, {16, 32}, 0.5)},
                             {"w_scale", filled(f8e8m0, {16, 1}, 0x1p-127)},
                             {"out", out}});
      EXPECT_TRUE(holds(out, Values(out.size(), 8))) << name_of(type) << " " << rows;
    }
  Array out = blank(f32, {4});
  kernels::dequantize(
      {{"q", array(f8e4m3, {4}, {1, -0.125, 0, 448})}, {"scales", filled(f8e8m0, {1}, 0x1p-127)}, {"out", out}});
  EXPECT_TRUE(near(valuesOf(out), {0x1p-127, -0x1p-130, 0, 448 * 0x1p-127}));
}

} // namespace
} // namespace tile::test
