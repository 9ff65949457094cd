// The library's matmul, scaled_mm, gather_matmul, quant_linear and grouped_matmul.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(MatmulKernels);

Arguments operator+(Arguments arguments, const Arguments &more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

Matrix plusRow(const Matrix &matrix, const Matrix &row) {
  return {matrix.rows, matrix.columns, [&](int64_t i, int64_t j) { return matrix(i, j) + row(0, j); }};
}

/// For 16-bit and 32-bit types.
Values toNz(const Matrix &matrix) {
  return Matrix(matrix.columns / 16 * matrix.rows, 16,
                [&](int64_t i, int64_t j) { return matrix(i % matrix.rows, i / matrix.rows * 16 + j); })
      .values;
}

TEST_P(MatmulKernels, EveryTypeWithRaggedEdgesAndBias) {
  for (DType type : {f16, bf16, f32, i8, f8e4m3}) {
    DType sum = type == i8 ? i32 : f32;
    Array a = integers(type, {131, 200}), b = integers(type, {200, 77}), bias = integers(sum, {77});
    Array out = blank(sum, {131, 77});
    kernels::matmul({{"a", a}, {"b", b}, {"bias", bias}, {"out", out}});
    EXPECT_TRUE(holds(out, plusRow(Matrix(a) * Matrix(b), Matrix(bias)).values)) << name_of(type);
  }
}

TEST_P(MatmulKernels, EveryTransposition) {
  Matrix a(integers(bf16, {144, 320})), b(integers(bf16, {320, 80}));
  for (int form = 0; form < 4; ++form) {
    bool aTrans = form & 1, bTrans = form & 2;
    Array out = blank(bf16, {144, 80});
    kernels::matmul({{"a", array(bf16, aTrans ? a.transposed() : a)},
                     {"b", array(bf16, bTrans ? b.transposed() : b)},
                     {"out", out},
                     {"a_trans", aTrans},
                     {"b_trans", bTrans}});
    EXPECT_TRUE(holds(out, (a * b).values)) << form;
  }
}

TEST_P(MatmulKernels, OddSizesViewsAndSplitK) {
  const std::vector<std::pair<Sizes, Arguments>> cases{{{1, 1, 1}, {}},
                                                       {{0, 8, 16}, {}},
                                                       {{8, 8, 0}, {}},
                                                       {{200, 150, 96}, {{"view", "150x70"}}},
                                                       {{16, 64, 2056}, {{"split_k", 4}, {"cube", "64x64"}}}};
  for (const auto &[sizes, options] : cases) {
    Array a = integers(f16, {sizes[0], sizes[2]}), b = integers(f16, {sizes[2], sizes[1]});
    Array out = blank(f32, {sizes[0], sizes[1]});
    kernels::matmul(options + Arguments{{"a", a}, {"b", b}, {"out", out}});
    EXPECT_TRUE(holds(out, (Matrix(a) * Matrix(b)).values)) << sizes[0];
  }
}

TEST_P(MatmulKernels, LongSumsOfNarrowTypesStayWide) {
  for (DType type : {f8e4m3, i8}) {
    Array a = type == i8 ? integers(i8, {16, 4096}, 100, 127) : random(type, {16, 4096}, 0, 3);
    Array out = blank(type == i8 ? i32 : f32, {16, 16});
    kernels::matmul({{"a", a}, {"b", a}, {"out", out}, {"b_trans", true}});
    EXPECT_TRUE(holds(out, (Matrix(a) * Matrix(a).transposed()).values, 0, type == i8 ? 0 : 0x1p-9));
  }
}

TEST_P(MatmulKernels, NzLayouts) {
  Matrix a(integers(f16, {64, 128})), b(integers(f16, {128, 96}));
  Array out = blank(f32, {6, 4, 16, 16});
  kernels::matmul({{"a", array(f16, {8, 4, 16, 16}, toNz(a))},
                   {"b", array(f16, {6, 8, 16, 16}, toNz(b))},
                   {"out", out},
                   {"a_nz", true},
                   {"b_nz", true},
                   {"out_nz", true}});
  EXPECT_TRUE(holds(out, toNz(a * b)));
}

TEST_P(MatmulKernels, EveryBlockScaledFormat) {
  for (auto [aType, bType, scaleType] :
       {std::tuple(f8e4m3, f8e4m3, f8e8m0), std::tuple(f8e5m2, f4e2m1, f8e8m0), std::tuple(f4e2m1, f4e2m1, f8e4m3),
        std::tuple(f8e4m3, f8e4m3, f32), std::tuple(bf16, f4e2m1, f8e8m0)}) {
    int64_t block = scale_block(scaleType), blocks = ceil_div(288, block);
    Array a = integers(aType, {70, 288}), b = integers(bType, {136, 288}), bias = integers(f32, {136});
    Array scaleA = integers(scaleType, {70, blocks}, 1, 4), scaleB = integers(scaleType, {136, blocks}, 1, 4);
    Array out = blank(f32, {70, 136});
    Arguments arguments{{"a", a},       {"b", b},     {"scale_b", scaleB}, {"alpha", filled(f32, {1}, 0.5)},
                        {"bias", bias}, {"out", out}, {"b_trans", true}};
    kernels::scaled_mm(aType == bf16 ? arguments : arguments + Arguments{{"scale_a", scaleA}});
    Matrix left = aType == bf16 ? Matrix(a) : Matrix(a).scaled(Matrix(scaleA), block);
    Matrix product = left * Matrix(b).scaled(Matrix(scaleB), block).transposed();
    for (double &value : product.values)
      value *= 0.5;
    EXPECT_TRUE(holds(out, plusRow(product, Matrix(bias)).values)) << name_of(aType) << " " << name_of(scaleType);
  }
}

TEST_P(MatmulKernels, EveryScaleLayout) {
  Array a = integers(f8e4m3, {150, 192}), b = integers(f8e4m3, {192, 45});
  Matrix scaleA(integers(f8e8m0, {150, 6}, 1, 8)), scaleB(integers(f8e8m0, {45, 6}, 1, 8));
  auto paired = [&](const Matrix &scales) { return array(f8e8m0, {scales.rows, 3, 2}, scales.values); };
  auto pairsFirst = [&](const Matrix &scales) {
    Matrix moved(3 * scales.rows, 2,
                 [&](int64_t i, int64_t j) { return scales(i % scales.rows, i / scales.rows * 2 + j); });
    return array(f8e8m0, {3, scales.rows, 2}, moved.values);
  };
  auto chunked = [&](const Matrix &scales) {
    Values flat(ceil_div(scales.rows, 128) * 2 * 512, kNan);
    for (int64_t r = 0; r < scales.rows; ++r)
      for (int64_t c = 0; c < 6; ++c)
        flat[(r / 128 * 2 + c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4] = scales(r, c);
    return array(f8e8m0, {std::ssize(flat)}, flat);
  };
  Matrix expected = Matrix(a).scaled(scaleA, 32) * Matrix(b).transposed().scaled(scaleB, 32).transposed();
  for (const Arguments &scales :
       std::vector<Arguments>{{{"scale_a", paired(scaleA)}, {"scale_b", pairsFirst(scaleB)}, {"view", "128x32"}},
                              {{"scale_a", pairsFirst(scaleA)},
                               {"scale_b", paired(scaleB)},
                               {"scale_a_trans", true},
                               {"scale_b_trans", true}},
                              {{"scale_a", chunked(scaleA)}, {"scale_b", chunked(scaleB)}}}) {
    Array out = blank(f32, {150, 45});
    kernels::scaled_mm(scales + Arguments{{"a", a}, {"b", b}, {"out", out}});
    EXPECT_TRUE(holds(out, expected.values));
  }
}

TEST_P(MatmulKernels, GatheredRowsInEveryRoleWithHoles) {
  const Values table{4, -1, 0, 1 << 30, 2};
  Array src = integers(bf16, {50, 72}), indices = integers(i32, {1, 90}, -3, 53);
  Matrix source(src);
  std::vector<int> chosen = indices.to_vector<int>();
  Matrix rows(90, 64, [&](int64_t i, int64_t j) {
    double page = chosen[i] < 0 || chosen[i] >= 50 ? -1 : table[chosen[i] / 10];
    return page < 0 || page > 4 ? 0 : source(page * 10 + chosen[i] % 10, j);
  });
  for (int form = 0; form < 8; ++form) {
    bool isB = form & 1, isTrans = form & 2;
    Matrix gathered = isTrans ? rows.transposed() : rows;
    Array other = integers(bf16, isB ? Sizes{40, gathered.rows} : Sizes{gathered.columns, 40});
    Matrix expected = isB ? Matrix(other) * gathered : gathered * Matrix(other);
    Array out = blank(f32, {expected.rows, expected.columns});
    Arguments arguments{{"src", src},         {"indices", indices}, {"page_table", array(i32, {1, 5}, table)},
                        {"other", other},     {"out", out},         {"block_size", 10},
                        {"is_b_matrix", isB}, {"size", 64},         {"is_trans", isTrans}};
    kernels::gather_matmul(form < 4 ? arguments : arguments + Arguments{{"view", "48x24"}});
    EXPECT_TRUE(holds(out, expected.values)) << form;
  }
}

TEST_P(MatmulKernels, Nvfp4ScalesHaveNoSign) {
  Array a = integers(f4e2m1, {20, 64}), b = integers(f4e2m1, {24, 64}), out = blank(f32, {20, 24});
  kernels::scaled_mm({{"a", a},
                      {"b", b},
                      {"scale_a", filled(f8e4m3, {20, 4}, -2)},
                      {"scale_b", filled(f8e4m3, {24, 4}, 0.5)},
                      {"out", out},
                      {"b_trans", true}});
  EXPECT_TRUE(holds(out, (Matrix(a) * Matrix(b).transposed()).values));
}

/// (q - offset) * scale, where the parameters are for all, for each row, or for each block of 128.
Matrix decoded(const Matrix &q, const Array &scale, const Array &offset) {
  Values scales = valuesOf(scale), offsets = valuesOf(offset);
  int64_t perRow = std::ssize(scales) / q.rows;
  return {q.rows, q.columns, [&](int64_t i, int64_t j) {
            int64_t at = i * perRow + (perRow > 1 ? j / 128 : 0);
            return (q(i, j) - offsets[at]) * scales[at];
          }};
}

TEST_P(MatmulKernels, QuantLinearWithOffsets) {
  Array x = integers(i8, {37, 256}, -100, 100), codes = integers(u8, {72, 128}, 0, 255);
  Matrix bytes(codes), w(72, 256, [&](int64_t i, int64_t j) { return (int(bytes(i, j / 2)) >> j % 2 * 4 & 15) - 8; });
  for (const auto &[xShape, wShape] : {std::pair<Sizes, Sizes>({37}, {72}), {{1}, {1}}, {{37}, {72, 2}}}) {
    Array xScale = integers(f32, xShape, 1, 2), xOffset = integers(f32, xShape);
    Array wScale = integers(f32, wShape, 1, 2), wOffset = integers(f32, wShape), out = blank(f32, {37, 72});
    kernels::quant_linear({{"x", x},
                           {"w", codes},
                           {"x_scale", xScale},
                           {"x_offset", xOffset},
                           {"w_scale", wScale},
                           {"w_offset", wOffset},
                           {"out", out}});
    EXPECT_TRUE(holds(out, (decoded(Matrix(x), xScale, xOffset) * decoded(w, wScale, wOffset).transposed()).values));
  }
}

TEST_P(MatmulKernels, GroupedMatmulWithSwiglu) {
  Array x = integers(f8e4m3, {140, 64}), xScale = random(f32, {140}, 0.1, 0.2);
  Array w = integers(f8e4m3, {3, 96, 64}), wScale = random(f32, {3, 96}, 0.1, 0.2), bias = random(f32, {3, 96});
  Matrix sums = Matrix(x) * Matrix(w).transposed();
  Values xScales = valuesOf(xScale), wScales = valuesOf(wScale), biases = valuesOf(bias);
  for (bool interleaved : {false, true}) {
    Array out = blank(f32, {140, 48});
    kernels::grouped_matmul({{"x", x},
                             {"w", w},
                             {"x_scale", xScale},
                             {"w_scale", wScale},
                             {"bias", bias},
                             {"alpha", array(f32, {3}, {1, 2, 3})},
                             {"group_sizes", array(i32, {3}, {130, 0, 7})},
                             {"out", out},
                             {"swiglu", true},
                             {"swiglu_limit", 1.5},
                             {"interleaved", interleaved}});
    Matrix expected(140, 48, [&](int64_t i, int64_t j) {
      auto at = [&](int64_t n) { return sums(i, n) * xScales[i] * wScales[n] * (n < 96 ? 1 : 3) + biases[n]; };
      int64_t gate = (i < 130 ? 0 : 192) + (interleaved ? j / 8 * 16 + j % 8 : j);
      return i >= 137 ? kNan : swiGlu(at(gate), at(gate + (interleaved ? 8 : 48)), 1.5);
    });
    EXPECT_TRUE(holds(out, expected.values, 1e-4));
  }
}

TEST_P(MatmulKernels, GroupsMayBeSeparateTensors) {
  std::vector<kernels::Group> groups{
      {.x = integers(f16, {2, 24}), .w = integers(f16, {16, 24})},
      {.x = integers(f16, {0, 24}), .w = integers(f16, {16, 24})},
      {.x = integers(f16, {3, 40}), .w = integers(f16, {16, 40}), .bias = integers(f32, {16})}};
  Array out = blank(f32, {5, 16});
  kernels::grouped_matmul_list(groups, out);
  Values expected = (Matrix(groups[0].x) * Matrix(groups[0].w).transposed()).values;
  std::ranges::copy(plusRow(Matrix(groups[2].x) * Matrix(groups[2].w).transposed(), Matrix(*groups[2].bias)).values,
                    back_inserter(expected));
  EXPECT_TRUE(holds(out, expected));

  out = blank(f32, {5, 16});
  groups[2].bias = integers(f32, {15});
  EXPECT_TRUE(refused([&] { kernels::grouped_matmul_list(groups, out); }, {"group 2", "'bias'"}));
  EXPECT_TRUE(holds(out, Values(80, kNan)));
}

} // namespace
} // namespace tile::test
