// Programs with several matmuls in a loop: none is computed twice, and their vector work overlaps the multiplies.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

class ChainedMatmuls : public OnDevice {
protected:
  /// Runs a kernel here and on `ref`. Its matmuls come to `flops` as it is written.
  void check(const Kernel &kernel, const std::map<std::string, Array> &inputs, const Sizes &shape, int64_t flops) {
    Array out = blank(f32, shape), expected(Device("ref"), f32, shape);
    Arguments here{{"out", out}}, there{{"out", expected}};
    for (const auto &[name, array] : inputs) {
      here.emplace_back(name, array);
      Array copy(Device("ref"), array.dtype(), array.shape());
      copy.copy_from(valuesOf(array));
      there.emplace_back(name, copy);
    }
    auto counts = countDuring([&] { kernel(here); });
    kernel(there);
    EXPECT_TRUE(holds(out, valuesOf(expected)));
    if (GetParam() != "cuda")
      EXPECT_EQ(counts["matrix flops"], flops);
  }

  Array small(const Sizes &shape) { return integers(bf16, shape, -1, 1); }
};
INSTANTIATE_TEST_SUITE_P(, ChainedMatmuls, testing::Values("sim:sm_90a", "cuda"), deviceTestName);

constexpr MatmulOptions kTransposed{.b_trans = true};

/// Whole numbers that bf16 holds exactly.
Tile weightsOf(const Tile &scores) { return cast(min(max(scores, 0), 4), bf16); }

const Kernel reluAttention("relu_attention", [] {
  Tensor q = input("q", bf16, {"S", 128}), k = input("k", bf16, {"T", 128}), v = input("v", bf16, {"T", 128});
  Tensor out = output("out", f32, {"S", 128});
  for (Index m : loop(0, dim("S"), 128)) {
    Tile queries = view(q, {128, 128}, {m, 0}), sum = full({128, 128}, 0, f32);
    for (Index n : loop(0, dim("T"), 128)) {
      Tile scores = matmul(queries, view(k, {128, 128}, {n, 0}), f32, kTransposed);
      sum += matmul(weightsOf(scores), view(v, {128, 128}, {n, 0}), f32);
    }
    assemble(sum, {m, 0}, out);
  }
});

TEST_P(ChainedMatmuls, AttentionWithoutASoftmax) {
  check(reluAttention, {{"q", small({256, 128})}, {"k", small({384, 128})}, {"v", small({384, 128})}}, {256, 128},
        int64_t{2} * 2 * 256 * 384 * 128);
}

TEST_P(ChainedMatmuls, AProductIsDividedExactlyByAnyNumber) {
  Kernel divide("divide", [] {
    Tile product = matmul(input("a", bf16, {128, 64}), input("b", bf16, {64, 128}), f32);
    Tile scaled = product * input("scales", f32, {1, 128});
    assemble(scaled / input("divisors", f32, {128, 1}), output("out", f32, {128, 128}));
  });
  const Values divisors{3, -7, 6, 0, -0.0, kInf, kNan, 0x1p-149, 0x1.8p126, 0x1.fffffep127, 1e-30, 10, 0x1.8p-100};
  const Values scales{1, 0x1p-149, 0x1.8p-148, 0x1p120, -0.0, kInf, 1.1, 0x1.234568p-127, -1e-20};
  Array a = small({128, 64}), b = small({64, 128}), out = blank(f32, {128, 128});
  auto cycle = [](const Values &values, int64_t i) { return static_cast<float>(values[i % std::ssize(values)]); };
  divide({{"a", a},
          {"b", b},
          {"scales", array(f32, Matrix(1, 128, [&](int64_t, int64_t j) { return cycle(scales, j); }))},
          {"divisors", array(f32, Matrix(128, 1, [&](int64_t i, int64_t) { return cycle(divisors, i); }))},
          {"out", out}});
  Matrix product = Matrix(a) * Matrix(b);
  Matrix expected(128, 128, [&](int64_t i, int64_t j) {
    return static_cast<float>(product(i, j)) * cycle(scales, j) / cycle(divisors, i);
  });
  EXPECT_TRUE(near(valuesOf(out), expected.values));
  EXPECT_TRUE(std::ranges::equal(valuesOf(out), expected.values, [](double found, double wanted) {
    return std::isnan(wanted) || std::signbit(found) == std::signbit(wanted);
  }));
}

TEST(ChainedMatmulCode, WarpgroupsPingPongWithoutASoftmax) {
  Array tall = describe_array(bf16, {65536, 128});
  std::string code = reluAttention.emit("gpu", "sm_90a", {{"q", tall}, {"k", tall}, {"v", tall}});
  EXPECT_NE(code.find("tile.take_turn"), std::string::npos);
}

TEST_P(ChainedMatmuls, TwoAccumulatorsShareTheScoresOfABackwardPass) {
  const Kernel backward("backward", [] {
    Tensor q = input("q", bf16, {"S", 128}), grad = input("grad", bf16, {"S", 128});
    Tensor k = input("k", bf16, {"T", 128}), v = input("v", bf16, {"T", 128}), out = output("out", f32, {2, "T", 128});
    for (Index n : loop(0, dim("T"), 128)) {
      Tile keys = view(k, {128, 128}, {n, 0}), values = view(v, {128, 128}, {n, 0});
      Tile sumK = full({128, 128}, 0, f32), sumV = sumK;
      for (Index m : loop(0, dim("S"), 64)) {
        Tile queries = view(q, {64, 128}, {m, 0}), grads = view(grad, {64, 128}, {m, 0});
        Tile weights = weightsOf(matmul(keys, queries, f32, kTransposed));
        sumV += matmul(weights, grads, f32);
        sumK += matmul(weightsOf(weights * matmul(values, grads, f32, kTransposed)), queries, f32);
      }
      assemble(sumK, {0, n, 0}, out);
      assemble(sumV, {1, n, 0}, out);
    }
  });
  check(backward,
        {{"q", small({192, 128})}, {"grad", small({192, 128})}, {"k", small({128, 128})}, {"v", small({128, 128})}},
        {2, 128, 128}, int64_t{4} * 2 * 128 * 192 * 128);
}

TEST_P(ChainedMatmuls, WarpgroupsShareAWideAccumulatorByColumnsAndOneLoadServesBothMatmuls) {
  const Kernel latent("latent", [] {
    Tensor q = input("q", bf16, {64, 576}), cache = input("cache", bf16, {"T", 576});
    Tile queries = view(q, {64, 576}, {0, 0}), sum = full({64, 512}, 0, f32);
    for (Index n : loop(0, dim("T"), 64)) {
      Tile keys = view(cache, {64, 576}, {n, 0});
      sum += matmul(weightsOf(matmul(queries, keys, f32, kTransposed)), view(keys, {64, 512}, {0, 0}), f32);
    }
    assemble(sum, output("out", f32, {64, 512}));
  });
  check(latent, {{"q", small({64, 576})}, {"cache", small({192, 576})}}, {64, 512},
        int64_t{2} * 64 * 192 * (576 + 512));
}

TEST_P(ChainedMatmuls, FewRowsBecomeTheColumnsOfEachMultiply) {
  const Kernel decode("decode", [] {
    Tensor q = input("q", bf16, {16, 128}), k = input("k", bf16, {"T", 128}), v = input("v", bf16, {"T", 128});
    Tile sum = full({16, 128}, 0, f32);
    for (Index n : loop(0, dim("T"), 128))
      sum +=
          matmul(weightsOf(matmul(q, view(k, {128, 128}, {n, 0}), f32, kTransposed)), view(v, {128, 128}, {n, 0}), f32);
    assemble(sum, output("out", f32, {16, 128}));
  });
  check(decode, {{"q", small({16, 128})}, {"k", small({256, 128})}, {"v", small({256, 128})}}, {16, 128},
        int64_t{2} * 2 * 16 * 256 * 128);
}

TEST(ChainedMatmulCode, ARaggedBatchWithAWindowIsSpreadOverTheDevice) {
  const Kernel windowed("windowed", [] {
    Tensor x = input("x", bf16, {"T", 64}), out = output("out", f32, {"T", 64});
    Index window = scalar_index("window");
    for (auto [sequence, start, size] : segments(input("lengths", i32, {"B"})))
      for (Index m : loop(start, start + size, 128)) {
        Tile rows = view(x, {128, 64}, {m, 0}, {start + size - m, all}), sum = full({128, 64}, 0, f32);
        for (Index n : loop(max(start, m - window + 1), min(m + 128, start + size), 128)) {
          Tile keys = view(x, {128, 64}, {n, 0}, {start + size - n, all});
          sum += matmul(weightsOf(matmul(rows, keys, f32, kTransposed)), keys, f32);
        }
        assemble(sum, {m, 0}, out);
      }
  });
  Arguments arguments{{"x", describe_array(bf16, {65536, 64})}, {"lengths", describe_array(i32, {8})}, {"window", 512}};
  EXPECT_EQ(windowed.report("sm_90a", arguments).launches.back().grid, 132);
}

TEST(ChainedMatmulCode, GroupsOfWarpsShareKOfAGatedPairWithFewRows) {
  const Kernel gated("gated", [] {
    Tile x = input("x", bf16, {"M", "K"});
    auto times = [&](const std::string &name) {
      Tensor weights = input(name, f4e2m1, {"N", "K"}), scales = input(name + "_scale", f8e8m0, {"N", dim("K") / 32});
      return scaled_mm(x, weights, f32, {}, scales, kTransposed);
    };
    Tile gate = times("gate"), up = times("up");
    assemble(gate * sigmoid(gate) * up, output("out", f32, {"M", "N"}));
  });
  Arguments arguments{{"x", describe_array(bf16, {16, 4096})}};
  for (std::string name : {"gate", "up"}) {
    arguments.emplace_back(name, describe_array(f4e2m1, {8192, 4096}));
    arguments.emplace_back(name + "_scale", describe_array(f8e8m0, {8192, 128}));
  }
  EXPECT_NE(gated.emit("gpu", "sm_90a", arguments).find("tile.sum_groups"), std::string::npos);
  std::string code = kernels::grouped_matmul.emit("gpu", "sm_90a",
                                                  {{"x", describe_array(bf16, {16, 4096})},
                                                   {"w", describe_array(f4e2m1, {1, 8192, 4096})},
                                                   {"w_scale", describe_array(f8e8m0, {1, 8192, 128})},
                                                   {"group_sizes", describe_array(i32, {1})},
                                                   {"swiglu", true}});
  EXPECT_NE(code.find("tile.sum_groups"), std::string::npos);
}

} // namespace
} // namespace tile::test
