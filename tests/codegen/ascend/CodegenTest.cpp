// Which way each kind of work goes, as the text and the simulator's counts show. The suites that every device runs
// check the values more widely.
#include "tests/codegen/ascend/Harness.h"
#include "tests/support/LibraryCalls.h"

namespace tile::test {
namespace {

class Codegen : public OnAscend {
protected:
  static bool usesVectorCores() { return emitted("#if defined(__DAV_VEC__)\n"); }
};
TILE_ASCEND_SUITE(Codegen, "a2", "a5");

Matrix plus(const Matrix &matrix, const Values &row) {
  return {matrix.rows, matrix.columns, [&](int64_t i, int64_t j) { return matrix(i, j) + row[j]; }};
}

TEST_P(Codegen, BiasAndCastStayOnTheCubeCore) {
  for (DType type : {f32, bf16}) {
    Array a = integers(bf16, {150, 70}), b = integers(bf16, {70, 45}), bias = integers(type, {45}),
          out = blank(f16, {150, 45});
    auto counts = launch(kernels::matmul, {{"a", a}, {"b", b}, {"bias", bias}, {"out", out}});
    EXPECT_EQ(valuesOf(out), plus(Matrix(a) * Matrix(b), valuesOf(bias)).values);
    EXPECT_FALSE(usesVectorCores());
    EXPECT_EQ(counts["blocks"], 2);
    EXPECT_EQ(counts["full_barriers"], 0);
    EXPECT_EQ(counts["gm_bytes_written"], 150 * 45 * 2);
  }
}

TEST_P(Codegen, BothLevelsOfTheHintAreFollowed) {
  Kernel hinted("hinted", [] {
    Tensor a = input("a", f16, {"M", "K"}), b = input("b", f16, {"K", "N"}), bias = input("bias", f32, {"N"});
    set_cube_tile_shapes({32, 64}, {16, 96}, {48, 96});
    Tile product = matmul(a, b, f32) + bias;
    assemble(product, output("out", f32, {"M", "N"}));
    assemble(max(product, 0), output("positive", f32, {"M", "N"}));
  });
  Array a = integers(f16, {300, 280}), b = integers(f16, {280, 270}), bias = integers(f32, {270});
  Array out = blank(f32, {300, 270}), positive = blank(f32, {300, 270});
  launch(hinted, {{"a", a}, {"b", b}, {"bias", bias}, {"out", out}, {"positive", positive}});
  Values expected = plus(Matrix(a) * Matrix(b), valuesOf(bias)).values;
  EXPECT_EQ(valuesOf(out), expected);
  std::ranges::transform(expected, expected.begin(), [](double value) { return std::max(value, 0.0); });
  EXPECT_EQ(valuesOf(positive), expected);
  for (const char *tile :
       {"L1Nz<half, 64, 96>", "L1Nz<half, 96, 96>", "TileLeft<half, 32, 16>", "TileRight<half, 16, 48>"})
    EXPECT_TRUE(emitted(tile)) << tile;
}

TEST_P(Codegen, SplitKSpreadsOneTileOverTheCores) {
  Array a = integers(f8e4m3, {16, 1000}), b = integers(f8e4m3, {24, 1000}), out = blank(f32, {16, 24});
  Array scaleA = array(f8e8m0, Matrix(16, 32, [](int64_t i, int64_t j) { return 1 << (i + j) % 3; }));
  Array scaleB = filled(f8e8m0, {24, 32}, 0.5);
  auto counts = launch(
      kernels::scaled_mm,
      {{"a", a}, {"b", b}, {"scale_a", scaleA}, {"scale_b", scaleB}, {"out", out}, {"b_trans", true}, {"split_k", 4}});
  EXPECT_EQ(valuesOf(out),
            (Matrix(a).scaled(Matrix(scaleA), 32) * Matrix(b).scaled(Matrix(scaleB), 32).transposed()).values);
  EXPECT_EQ(emitted("TMATMUL_MX"), isA5());
  EXPECT_EQ(counts["launches"], 2);
  EXPECT_GE(counts["gm_bytes_written"], (4 + 1) * 16 * 24 * 4);
}

class MxOnA5 : public Codegen {
protected:
  /// Paired scales, with NaN for the partner of an odd last one.
  Array paired(const Matrix &scales, bool pairsComeFirst) {
    int64_t pairs = (scales.columns + 1) / 2, outer = pairsComeFirst ? pairs : scales.rows,
            inner = pairsComeFirst ? scales.rows : pairs;
    Matrix stored(outer, 2 * inner, [&](int64_t i, int64_t j) {
      int64_t row = pairsComeFirst ? j / 2 : i, block = pairsComeFirst ? 2 * i + j % 2 : j;
      return block < scales.columns ? scales(row, block) : kNan;
    });
    return array(f8e8m0, {outer, inner, 2}, stored.values);
  }
};
TILE_ASCEND_SUITE(MxOnA5, "a5");

TEST_P(MxOnA5, ScalesGoStraightToL1InEachLayout) {
  for (int64_t depth : {320, 288})
    for (bool isTransposed : {false, true}) {
      DType type = isTransposed ? f4e2m1 : f8e4m3;
      Array a = integers(type, {40, depth}), b = integers(type, {24, depth}), bias = integers(f32, {24}),
            out = blank(f32, {40, 24});
      auto powers = [](int64_t i, int64_t j) { return 1 << (i + 2 * j) % 3; };
      Matrix scaleA(40, depth / 32, powers), scaleB(24, depth / 32, powers);
      auto counts = launch(kernels::scaled_mm, {{"a", a},
                                                {"b", b},
                                                {"bias", bias},
                                                {"out", out},
                                                {"b_trans", true},
                                                {"scale_a", paired(scaleA, isTransposed)},
                                                {"scale_a_trans", isTransposed},
                                                {"scale_b", paired(scaleB, !isTransposed)},
                                                {"scale_b_trans", isTransposed}});
      EXPECT_EQ(valuesOf(out),
                plus(Matrix(a).scaled(scaleA, 32) * Matrix(b).scaled(scaleB, 32).transposed(), valuesOf(bias)).values);
      EXPECT_TRUE(emitted(isTransposed ? "MX_A_DN" : "MX_A_ND") && emitted(isTransposed ? "MX_B_DN" : "MX_B_ND"));
      EXPECT_EQ(counts["launches"], 1);
      EXPECT_GT(counts["TMATMUL_MX"], 0);
      // Only a step that ends in half a pair has its scales from a vector core.
      EXPECT_EQ(counts["TINSERT"], depth == 320 ? 0 : 2);
    }
}

TEST_P(Codegen, GatheredRowsGoStraightToL1) {
  Array source = integers(f16, {40, 24}), table = array(i32, {1, 4}, {3, 0, -1, 2});
  Matrix rows(source);
  Values chosen{5, 31, 12, 25, 39, 0, 77};
  Matrix gathered(7, 24, [&](int64_t i, int64_t j) {
    auto index = static_cast<int64_t>(chosen[i]);
    int64_t page = index < 40 ? std::array{3, 0, -1, 2}[index / 10] : -1;
    return page < 0 ? 0 : rows(page * 10 + index % 10, j);
  });
  for (bool isB : {false, true})
    for (bool isTransposed : {false, true}) {
      Matrix operand = isTransposed ? gathered.transposed() : gathered;
      Array other = integers(f16, isB ? Sizes{9, operand.rows} : Sizes{operand.columns, 9});
      Matrix expected = isB ? Matrix(other) * operand : operand * Matrix(other);
      Array out = blank(f32, {expected.rows, expected.columns});
      launch(kernels::gather_matmul, {{"src", source},
                                      {"indices", array(i32, {1, 7}, chosen)},
                                      {"page_table", table},
                                      {"other", other},
                                      {"out", out},
                                      {"block_size", 10},
                                      {"is_b_matrix", isB},
                                      {"is_trans", isTransposed}});
      EXPECT_EQ(valuesOf(out), expected.values);
      EXPECT_FALSE(usesVectorCores());
    }
}

TEST_P(Codegen, APitchPastTheTransferUnitsRangeGoesByRows) {
  Array a = integers(f16, {3, 70000}).as_strided({3, 40}, {70000, 1}, 0), b = integers(f16, {40, 24}),
        out = blank(f32, {3, 24});
  auto counts = launch(kernels::matmul, {{"a", a}, {"b", b}, {"out", out}});
  EXPECT_EQ(valuesOf(out), (Matrix(a) * Matrix(b)).values);
  EXPECT_EQ(counts["TLOAD"], isA5() ? 2 : 4);
}

TEST_P(Codegen, AColumnMajorResultIsTransposedInUb) {
  Array a = integers(f16, {50, 40}), b = integers(f16, {40, 45}), out = blank(f32, {45, 50});
  auto counts = launch(kernels::matmul, {{"a", a}, {"b", b}, {"out", out.as_strided({50, 45}, {1, 50})}});
  EXPECT_EQ(valuesOf(out), (Matrix(a) * Matrix(b)).transposed().values);
  EXPECT_EQ(counts["scalar_accesses"], 0);
}

TEST_P(Codegen, ATileWithThreeAxesOfAMatmulNeedNotFit) {
  Kernel distances("distances", [] {
    Tile a = input("a", i8, {32, 32}), b = input("b", i8, {32, 32}), product = matmul(a, b, i32);
    Tile gaps = unsqueeze(cast(a, i64), 2) - unsqueeze(cast(b, i64), 0);
    assemble(squeeze(reduce_sum(abs(gaps), 1), 1) + product, output("out", i64, {32, 32}));
  });
  Array a = integers(i8, {32, 32}), b = integers(i8, {32, 32}), out = blank(i64, {32, 32});
  launch(distances, {{"a", a}, {"b", b}, {"out", out}});
  Matrix left(a), right(b), expected(32, 32, [&](int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t k = 0; k < 32; ++k)
      sum += std::abs(left(i, k) - right(k, j)) + left(i, k) * right(k, j);
    return sum;
  });
  EXPECT_EQ(valuesOf(out), expected.values);
}

TEST_P(Codegen, AttentionIsOneMixedKernel) {
  auto argumentsFor = [&](int64_t queries, int64_t keys) -> Arguments {
    return {{"q", random(f16, {1, 1, queries, 64})},
            {"k", random(f16, {1, 1, keys, 64})},
            {"v", random(f16, {1, 1, keys, 64})},
            {"out", blank(f16, {1, 1, queries, 64})},
            {"causal", true}};
  };
  Arguments arguments = argumentsFor(272, 304);
  auto counts = launch(kernels::attention, arguments);
  auto matrixOf = [&](size_t position) { return Matrix(std::get<Array>(arguments[position].value)); };
  EXPECT_TRUE(near(matrixOf(3).values,
                   attend(matrixOf(0), matrixOf(1), matrixOf(2), [](int64_t row) { return row + 33; }).values, 5e-3));
  EXPECT_EQ(counts["launches"], 1);
  EXPECT_EQ(counts["full_barriers"], 0);
  EXPECT_FALSE(emitted("get_subblockid() == 0")) << "both vector cores have rows";
  EXPECT_EQ(counts["gm_bytes_written"] == 272 * 64 * 2, isA5());
  size_t ring = kernels::attention.prepare(arguments).workspace_bytes();
  EXPECT_EQ(ring == 0, isA5());
  EXPECT_EQ(kernels::attention.prepare(argumentsFor(1024, 4096)).workspace_bytes(), ring);
}

TEST_P(Codegen, TheLibraryIsRightAndStaysOffTheScalarUnit) {
  // Each number of a page table or a list is read where it is used: for keys, for values, and to mask the scores.
  // Each part of a list also reads its length.
  const std::map<std::string, uint64_t> indices{
      {"gather_matmul", 2 * 64},  {"grouped_matmul", 2 * 2}, {"paged_attention", 3084}, {"sparse_attention", 5120},
      {"latent_attention", 3084}, {"varlen_attention", 18},  {"cross_entropy", 32},     {"cross_entropy_backward", 32}};
  // A tile of one element is a scalar: a row's loss, its gradient or its token, the scale of a whole tensor, or the
  // peak and the total with which a head's parts are joined.
  const std::map<std::string, uint64_t> scalars{
      {"cross_entropy", 4 * 32},   {"cross_entropy_backward", 2 * 32}, {"quantize_nvfp4", 24},      {"sample", 3 * 32},
      {"paged_attention", 3 * 16}, {"sparse_attention", 3 * 16},       {"latent_attention", 3 * 16}};
  for (const LibraryCall &call : libraryCalls()) {
    Arguments tensors = call.tensorsOn(device());
    auto counts = launch(*call.kernel, call.argumentsWith(tensors));
    EXPECT_TRUE(call.agreesWithReference(tensors));
    auto allowed = [&](const auto &table) { return table.contains(call.name) ? table.at(call.name) : 0; };
    EXPECT_LE(counts["scalar_accesses"], allowed(indices) + allowed(scalars)) << call.name;
  }
}

TEST_P(Codegen, FewRowsPayForSixteen) {
  auto cycles = [&](int64_t rows) {
    Array a = integers(f16, {rows, 512}), b = integers(f16, {512, 256}), out = blank(f32, {rows, 256});
    auto counts = launch(kernels::matmul, {{"a", a}, {"b", b}, {"out", out}});
    EXPECT_EQ(valuesOf(out), (Matrix(a) * Matrix(b)).values);
    return counts["cycles"];
  };
  uint64_t few = cycles(3);
  EXPECT_TRUE(emitted("TileAcc<float, 16, "));
  EXPECT_LT(few, cycles(128));

  Array x = integers(f16, {7, 128}), w = integers(f16, {3, 64, 128}), out = blank(f32, {7, 64});
  launch(kernels::grouped_matmul, {{"x", x}, {"w", w}, {"group_sizes", array(i32, {3}, {7, 0, 0})}, {"out", out}});
  EXPECT_EQ(valuesOf(out), (Matrix(x) * Matrix(w).rowRange(0, 64).transposed()).values);
  EXPECT_TRUE(emitted("TileAcc<float, 16, "));
}

TEST_P(Codegen, AFewRowLayerDequantisesOnChip) {
  constexpr int64_t rows = 4, columns = 256, depth = 1024;
  for (auto [type, scaleType, block] : {std::tuple(f4e2m1, f8e8m0, 32), {f4e2m1, f8e4m3, 16}, {i4, f32, 128}}) {
    SCOPED_TRACE(block);
    Array x = integers(bf16, {rows, depth}), w = integers(type, {columns, depth}), out = blank(f32, {rows, columns});
    Matrix scales(columns, depth / block, [](int64_t i, int64_t j) { return 1 << (i + j) % 3; });
    auto counts =
        launch(kernels::quant_linear, {{"x", x}, {"w", w}, {"w_scale", array(scaleType, scales)}, {"out", out}});
    EXPECT_EQ(valuesOf(out), (Matrix(x) * Matrix(w).scaled(scales, block).transposed()).values);
    EXPECT_EQ(counts["launches"], 1);
    int64_t operands = rows * depth * 2 + columns * depth / 2 + columns * depth / block * bit_width(scaleType) / 8 +
                       rows * columns * 4;
    EXPECT_LE(counts["gm_bytes_read"] + counts["gm_bytes_written"], operands * 6 / 5);
    // On A2, a tile that changed cores would go through GM.
    EXPECT_EQ(emitted("TMATMUL"), isA5());
  }
}

TEST_P(Codegen, AFewRowLayerWithOffsetsDequantisesOnChip) {
  constexpr int64_t rows = 4, columns = 256, depth = 1024;
  for (auto [type, scaleType, offsetType, block] :
       {std::tuple(bf16, f32, f32, 64), {f16, f16, i8, 128}, {f16, f16, f16, 32}, {bf16, bf16, bf16, 32}}) {
    SCOPED_TRACE(testing::Message() << bit_width(scaleType) << "-bit scales for blocks of " << block);
    Array scales = filled(scaleType, {columns, depth / block}, 2), offsets = integers(offsetType, scales.shape());
    Array x = integers(type, {rows, depth}), w = integers(i4, {columns, depth}), out = blank(f32, {rows, columns});
    auto counts =
        launch(kernels::quant_linear, {{"x", x}, {"w", w}, {"w_scale", scales}, {"w_offset", offsets}, {"out", out}});
    Matrix codes(w), zeros(offsets);
    Matrix weights(depth, columns, [&](int64_t k, int64_t n) { return 2 * (codes(n, k) - zeros(n, k / block)); });
    EXPECT_EQ(valuesOf(out), (Matrix(x) * weights).values);
    int64_t operands = x.size() * 2 + w.size() / 2 +
                       scales.size() * (bit_width(scaleType) + bit_width(offsetType)) / 8 + out.size() * 4;
    EXPECT_LE(counts["gm_bytes_read"] + counts["gm_bytes_written"], operands * 6 / 5);
  }
}

TEST_P(Codegen, FewRowsOfNarrowWeightsAreRightAtRaggedSizes) {
  constexpr int64_t columns = 150, depth = 352;
  for (auto [type, scaleType, block] : {std::tuple(f4e2m1, f8e8m0, 32), {i4, f32, 128}})
    for (int64_t rows : {1, 3}) {
      Array x = integers(f16, {rows, depth}), w = integers(type, {columns, depth}), out = blank(f32, {rows, columns});
      Matrix scales(columns, (depth + block - 1) / block, [](int64_t i, int64_t j) { return 1 << (i + j) % 3; });
      launch(kernels::quant_linear, {{"x", x}, {"w", w}, {"w_scale", array(scaleType, scales)}, {"out", out}});
      EXPECT_EQ(valuesOf(out), (Matrix(x) * Matrix(w).scaled(scales, block).transposed()).values) << block;
    }
}

TEST_P(Codegen, EveryPairOfNibblesIsDecoded) {
  const Values fp4{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  const Values int4{0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
  Kernel widen("widen", [] {
    Tensor out = output("out", any, {8, 64});
    assemble(cast(input("x", any, {8, 64}), out.dtype()), out);
  });
  for (auto [from, to] : {std::pair(f4e2m1, f32), {f4e2m1, bf16}, {f4e2m1, f16}, {i4, f32}, {i4, f16}, {i4, i8}}) {
    Values values;
    for (int byte = 0; byte < 256; ++byte)
      for (int code : {byte % 16, byte / 16})
        values.push_back((from == i4 ? int4 : fp4)[code]);
    Array out = blank(to, {8, 64});
    launch(widen, {{"x", array(from, {8, 64}, values)}, {"out", out}});
    EXPECT_EQ(valuesOf(out), values) << name_of(from) << " to " << name_of(to);
    EXPECT_TRUE(std::ranges::equal(valuesOf(out), values, [](double found, double wanted) {
      return std::signbit(found) == std::signbit(wanted);
    }));
  }
}

TEST_P(Codegen, Exp2IsShortOnlyWhereItsLastBitsAreLost) {
  Kernel powers("powers", [] {
    Tensor out = output("out", any, {4, 256});
    assemble(cast(exp2(input("x", f32, {4, 256})), out.dtype()), out);
  });
  Array x = array(f32, Matrix(4, 256, [](int64_t i, int64_t j) { return j - 126 + 0.3 * i - 3 * (j > 250); }));
  for (DType type : {f32, bf16}) {
    Array out = blank(type, {4, 256});
    EXPECT_EQ(launch(powers, {{"x", x}, {"out", out}})["TSHLS"] > 0, type == f32);
    Values exponents = valuesOf(x), found = valuesOf(out);
    for (size_t i = 0; i < found.size(); ++i)
      ASSERT_NEAR(found[i] / std::exp2(exponents[i]), 1, type == f32 ? 0x1p-21 : 0x1p-8) << exponents[i];
  }
}

TEST_P(Codegen, LongIntegersAreComparedAsPairsOfWords) {
  Kernel ordering("ordering", [] {
    Tile x = cast(input("x", i32, {16, 64}), i64), shifted = x * (int64_t{1} << 30) + x;
    assemble(cast(shifted < scalar("limit", i64), i32) + cast(shifted >> 31, i32), output("out", i32, {16, 64}));
  });
  constexpr int64_t limit = -(int64_t{7} << 30) - 7;
  Array x = integers(i32, {16, 64}, -12, 12), out = blank(i32, {16, 64});
  auto counts = launch(ordering, {{"x", x}, {"limit", limit}, {"out", out}});
  Values expected = valuesOf(x);
  for (double &value : expected) {
    int64_t shifted = static_cast<int64_t>(value) * ((int64_t{1} << 30) + 1);
    value = static_cast<double>((shifted < limit) + (shifted >> 31));
  }
  EXPECT_EQ(valuesOf(out), expected);
  EXPECT_EQ(counts["scalar_accesses"], 0);
}

} // namespace
} // namespace tile::test
