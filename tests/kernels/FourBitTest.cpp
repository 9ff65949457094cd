// 4-bit weights beside 16-bit activations, where each count of rows has its own way to dequantise them.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

struct Format {
  DType codes, scales;
  int64_t group;
  std::optional<DType> offsets;
};

const std::vector<Format> kFormats{{i4, f32, 128, {}},       {i4, bf16, 128, {}}, {i4, f16, 128, i8},
                                   {i4, bf16, 64, f32},      {i4, f32, 128, f32}, {f4e2m1, f8e8m0, 32, {}},
                                   {f4e2m1, f8e4m3, 16, {}}, {i4, f16, 32, i8}};

Matrix magnitudesOf(Matrix matrix) {
  std::ranges::transform(matrix.values, matrix.values.begin(), [](double value) { return std::abs(value); });
  return matrix;
}

Matrix dequantized(const Array &codes, const Array &scales, const std::optional<Array> &offsets, int64_t group) {
  Matrix q(codes), offset(offsets.value_or(scales));
  auto step = [&](int64_t n, int64_t k) { return q(n, k) - (offsets ? offset(n, k / group) : 0); };
  return Matrix(q.rows, q.columns, step).scaled(Matrix(scales), group);
}

class FourBit : public OnDevice {
protected:
  /// Adds weights whose every product is exact in 16 bits, and gives their values.
  Matrix addExactWeights(Arguments &arguments, const Format &format, Sizes shape) {
    Array codes = integers(format.codes, shape, -8, 7);
    shape.back() = ceil_div(shape.back(), format.group);
    Array scales = integers(format.scales, shape, 1, 4);
    arguments.insert(arguments.end(), {{"w", codes}, {"w_scale", scales}, {"w_group_size", format.group}});
    std::optional<Array> offsets;
    if (format.offsets)
      arguments.emplace_back("w_offset", offsets.emplace(integers(*format.offsets, shape, -8, 7)));
    return dequantized(codes, scales, offsets, format.group);
  }
};
INSTANTIATE_TEST_SUITE_P(, FourBit, testing::Values("sim:sm_80", "sim:sm_90a", "sim:sm_100a", "cuda"), deviceTestName);

TEST_P(FourBit, FewRowsOfEveryFormatWithAShortLastStep) {
  for (const Format &format : kFormats)
    for (const auto &[rows, tile] :
         {std::pair<int64_t, std::string>(1, "8"), {9, "8"}, {1, "16"}, {8, "16"}, {9, "16"}, {16, "16"}}) {
      Array x = integers(bf16, {rows, 640}), out = blank(f32, {rows, 136});
      Arguments arguments{{"x", x}, {"out", out}, {"schedule", "swap=1,rows=128,depth=256,stages=4,columns=" + tile}};
      Matrix weights = addExactWeights(arguments, format, {136, 640});
      kernels::quant_linear(arguments);
      EXPECT_TRUE(holds(out, (Matrix(x) * weights.transposed()).values)) << rows << " rows, groups of " << format.group;
    }
}

TEST_P(FourBit, ManyRowsOfEveryFormatWithAShortLastBlock) {
  for (const Format &format : kFormats)
    for (std::string tile : {"96", "128", "224"}) {
      Array x = integers(bf16, {130, 288}), out = blank(f32, {130, 72});
      Arguments arguments{{"x", x}, {"out", out}, {"schedule", "swap=1,rows=128,columns=" + tile}};
      Matrix weights = addExactWeights(arguments, format, {72, 288});
      kernels::quant_linear(arguments);
      EXPECT_TRUE(holds(out, (Matrix(x) * weights.transposed()).values))
          << "tiles of " << tile << ", groups of " << format.group;
    }
}

TEST(FourBitSchedules, HaveTilesThatFitTheRows) {
  for (auto [rows, shape] : {std::pair(96, "m64n96k16"), {150, "m64n160k16"}, {384, "m64n192k16"}}) {
    Arguments arguments{{"x", describe_array(bf16, {rows, 4096})},
                        {"w", describe_array(i4, {14336, 4096})},
                        {"w_scale", describe_array(bf16, {14336, 32})}};
    EXPECT_NE(kernels::quant_linear.emit("asm", "sm_90a", arguments).find(shape), std::string::npos) << rows;
  }
}

TEST_P(FourBit, ExpertsWithFewerAndMoreThanEightRows) {
  Values sizes{8, 0, 9, 1, 19};
  Array x = integers(bf16, {37, 512}), out = blank(f32, {37, 128});
  Arguments arguments{{"x", x},
                      {"group_sizes", array(i32, {5}, sizes)},
                      {"out", out},
                      {"schedule", "swap=1,rows=128,columns=16,depth=256,stages=4"}};
  Matrix weights = addExactWeights(arguments, {f4e2m1, f8e8m0, 32, {}}, {5, 128, 512});
  kernels::grouped_matmul(arguments);
  Values expected;
  for (int64_t expert = 0, first = 0; expert < 5; first += static_cast<int64_t>(sizes[expert++])) {
    Matrix rows = Matrix(x).rowRange(first, static_cast<int64_t>(sizes[expert]));
    std::ranges::copy((rows * weights.rowRange(128 * expert, 128).transposed()).values, std::back_inserter(expected));
  }
  EXPECT_TRUE(holds(out, expected));
}

// Each row of x picks out one weight of each block. A step takes the shorter way only if all of a warp's scales are at
// most 2, so the rows of weights lie on both sides of that in every mix. With 17 blocks, the scales are not aligned.
TEST_P(FourBit, MxScalesOfEverySizeAreExact) {
  constexpr int64_t columns = 256;
  for (int64_t blocks : {16, 17})
    for (int64_t rows : {5, 16}) {
      const int64_t depth = 32 * blocks;
      Matrix powers(columns, blocks, [](int64_t n, int64_t block) {
        return std::exp2(n % 37 == block ? std::array{2, 3, 60, 124}[n % 4]
                         : n % 16 == 0   ? 1
                                         : 1 - (n + 7 * block) % 126);
      });
      Matrix picks(rows, depth, [&](int64_t m, int64_t k) { return k == 33 * m ? 1 : 0; });
      Array codes = random(f4e2m1, {columns, depth}, -6, 6), scales = array(f8e8m0, powers);
      Array out = blank(f32, {rows, columns});
      kernels::quant_linear({{"x", array(bf16, picks)},
                             {"w", codes},
                             {"w_scale", scales},
                             {"out", out},
                             {"schedule", "swap=1,rows=128,columns=16,depth=256,stages=4"}});
      EXPECT_TRUE(holds(out, (picks * dequantized(codes, scales, {}, 32).transposed()).values))
          << rows << " rows, " << blocks << " blocks";
    }
}

// Rows of the identity pick out each weight as the matmul saw it.
TEST_P(FourBit, AnApproximateWeightIsWithinThreeRoundings) {
  constexpr int64_t depth = 256;
  for (DType type : {bf16, f16})
    for (int64_t rows : {int64_t{16}, depth})
      for (double farthestOffset : {8.0, 3000.0}) {
        Matrix picks(rows, depth, [&](int64_t m, int64_t k) { return k == m * depth / rows ? 1 : 0; });
        Array codes = integers(i4, {64, depth}, -8, 7), scales = random(f32, {64, 4}, 0.01, 2);
        Array offsets = random(f32, {64, 4}, -farthestOffset, farthestOffset), out = blank(f32, {rows, 64});
        kernels::quant_linear({{"x", array(type, picks)},
                               {"w", codes},
                               {"w_scale", scales},
                               {"w_offset", offsets},
                               {"out", out},
                               {"schedule", rows == depth ? "swap=1,columns=256" : "swap=1,columns=16,depth=256"}});
        Matrix expected = picks * dequantized(codes, scales, offsets, 64).transposed();
        EXPECT_TRUE(holds(out, expected.values, 1e-7, type == bf16 ? 3 * 0x1p-8 : 3 * 0x1p-11)) << rows << " rows";
      }
}

TEST_P(FourBit, ScalesOutsideTheValidBoxAreNotUsed) {
  const Kernel prefix("prefix", [] {
    Tensor x = input("x", bf16, {8, 512}), codes = input("codes", i4, {64, 512}),
           scales = input("scales", f32, {64, 4});
    Tile steps = reshape(cast(codes, f32), {64, 4, 128}) * unsqueeze(scales, 2);
    Tile weights = cast(reshape(steps, {64, 512}), bf16, Rounding::approximate);
    Tile valid = view(x, {all, all}, {0, 0}, {all, scalar_index("depth")});
    assemble(matmul(valid, weights, f32, {.b_trans = true}), output("out", f32, {8, 64}));
  });
  Array x = integers(bf16, {8, 512}), codes = integers(i4, {64, 512}, -8, 7), out = blank(f32, {8, 64});
  Matrix scales(64, 4, [](int64_t, int64_t block) { return block < 3 ? 2 : kNan; }), inputs(x), steps(codes);
  for (int64_t depth : {384, 300}) {
    prefix({{"x", x}, {"codes", codes}, {"scales", array(f32, scales)}, {"depth", depth}, {"out", out}});
    Matrix left(8, depth, [&](int64_t m, int64_t k) { return inputs(m, k); });
    EXPECT_TRUE(holds(out, (left * Matrix(depth, 64, [&](int64_t k, int64_t n) { return 2 * steps(n, k); })).values));
  }
}

TEST_P(FourBit, AProductThatIsAlsoStoredIsRoundedOnceThere) {
  const Kernel both("both", [] {
    Tile product = cast(input("codes", i4, {64, 256}), f32) * input("scales", f32, {64, 256});
    Tile weights = cast(product, bf16, Rounding::approximate);
    assemble(matmul(input("x", bf16, {4, 256}), weights, f32, {.b_trans = true}), output("out", f32, {4, 64}));
    assemble(cast(product, bf16), output("rounded", bf16, {64, 256}));
  });
  Array x = random(bf16, {4, 256}), codes = integers(i4, {64, 256}, -8, 7), scales = random(f32, {64, 256});
  Array out = blank(f32, {4, 64}), rounded = blank(bf16, {64, 256});
  both({{"x", x}, {"codes", codes}, {"scales", scales}, {"out", out}, {"rounded", rounded}});
  Matrix weights = dequantized(codes, scales, {}, 1);
  EXPECT_EQ(valuesOf(rounded), valuesOf(array(bf16, Matrix(array(f32, weights)))));
  double greatest = std::ranges::max((magnitudesOf(Matrix(x)) * magnitudesOf(weights).transposed()).values);
  EXPECT_TRUE(holds(out, (Matrix(x) * weights.transposed()).values, 3 * 0x1p-8 * greatest));
}

TEST(FourBitOnHopper, MultipliesByWarpsForUpTo16Rows) {
  auto instructionFor = [](int64_t rows) {
    Arguments arguments{{"x", describe_array(bf16, {rows, 4096})},
                        {"w", describe_array(i4, {14336, 4096})},
                        {"w_scale", describe_array(bf16, {14336, 32})}};
    std::string code = kernels::quant_linear.emit("asm", "sm_90a", arguments);
    return code.find("wgmma.mma_async") != std::string::npos ? "wgmma" : "mma.sync";
  };
  EXPECT_STREQ(instructionFor(16), "mma.sync");
  EXPECT_STREQ(instructionFor(64), "wgmma");
}

} // namespace
} // namespace tile::test
