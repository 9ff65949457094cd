// The library's kernels for quantisation, rows and attention.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(LlmKernels);

Values blockMaxima(const Values &values, size_t block) {
  Values maxima(ceil_div(values.size(), block), 0);
  for (size_t i = 0; i < values.size(); ++i)
    maxima[i / block] = std::max(maxima[i / block], std::abs(values[i]));
  return maxima;
}

Values divided(Values values, const Values &scales, size_t block) {
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = scales[i / block] == 0 ? 0 : values[i] / scales[i / block];
  return values;
}

TEST_P(LlmKernels, BlockwiseQuantAndBack) {
  for (auto [shape, block] : {std::pair<Sizes, int>({4, 1024}, 256), {{7, 131}, 48}, {{5}, 256}}) {
    Array x = random(f32, shape);
    Values values = valuesOf(x);
    if (std::ssize(values) > 2 * block)
      std::fill_n(values.begin() + block, block, 0);
    x.copy_from(values);
    Values expected = blockMaxima(values, block);
    for (double &scale : expected)
      scale = scale == 0 ? 1 : scale / 127;

    Array q = blank(i8, shape), scales = blank(f32, {std::ssize(expected)}), offsets = blank(f32, scales.shape());
    kernels::blockwise_quant({{"x", x}, {"q", q}, {"scales", scales}, {"offsets", offsets}, {"block", block}});
    EXPECT_TRUE(holds(scales, expected, 0, 0x1p-22));
    EXPECT_TRUE(holds(q, divided(values, expected, block), 0.5001));
    EXPECT_TRUE(holds(offsets, Values(expected.size(), 0)));

    Array back = blank(f32, shape);
    kernels::dequantize({{"q", q}, {"scales", scales}, {"offsets", offsets}, {"out", back}, {"block", block}});
    EXPECT_TRUE(near(divided(valuesOf(back), valuesOf(scales), block), valuesOf(q), 0, 0x1p-23));
  }
}

TEST_P(LlmKernels, QuantizeRoundsBeforeItAddsTheOffset) {
  Array out = blank(i8, {2, 3});
  kernels::quantize({{"x", array(f32, {2, 3}, {0.5, 1.5, 300, 1, 3, -500})},
                     {"scale", array(f32, {2, 1}, {1, 2})},
                     {"offset", array(f32, {3}, {1, -1, 0})},
                     {"out", out}});
  EXPECT_TRUE(holds(out, {1, 1, 127, 1, 1, -128}));
}

TEST_P(LlmKernels, QuantizeMx) {
  Values values = valuesOf(random(bf16, {5, 64}, -100, 100));
  std::fill_n(values.begin() + 32, 32, 0);
  for (auto [type, largest, rule] : {std::tuple(f8e4m3, 448.0, "floor"), std::tuple(f4e2m1, 6.0, "ceil")}) {
    Array q = blank(type, {5, 64}), scales = blank(f8e8m0, {5, 2});
    kernels::quantize_mx({{"x", array(bf16, q.shape(), values)}, {"q", q}, {"scales", scales}, {"rule", rule}});
    Values expected = blockMaxima(values, 32);
    for (double &top : expected)
      top = std::exp2(std::max(-127.0, type == f4e2m1 ? std::ceil(std::log2(top / largest))
                                                      : std::floor(std::log2(top)) - std::ilogb(largest)));
    EXPECT_TRUE(holds(scales, expected));
    EXPECT_TRUE(holds(q, valuesOf(array(type, q.shape(), divided(values, expected, 32)))));
  }
}

TEST_P(LlmKernels, QuantizeNvfp4) {
  Values values(48, 0);
  std::ranges::copy(Values{3, -1, 0.26, 0.1}, values.begin());
  std::ranges::copy(Values{-4000, 100}, values.begin() + 32);
  Array q = blank(f4e2m1, {1, 48}), scales = blank(f8e4m3, {1, 3});
  kernels::quantize_nvfp4(
      {{"x", array(f32, q.shape(), values)}, {"global_scale", filled(f32, {1}, 0.25)}, {"q", q}, {"scales", scales}});
  std::ranges::copy(Values{6, -2, 0.5, 0}, values.begin());
  std::ranges::copy(Values{-6, 1}, values.begin() + 32);
  EXPECT_TRUE(holds(scales, {2, 0, 448}));
  EXPECT_TRUE(holds(q, values));
}

TEST_P(LlmKernels, RmsNorm) {
  for (int64_t columns : {1000, 70001}) {
    Array x = integers(bf16, {3, columns}), residual = integers(bf16, x.shape()), weight = random(bf16, {columns});
    Array sum = blank(bf16, x.shape()), out = blank(f32, x.shape()), again = blank(f32, x.shape());
    kernels::add_rms_norm2(
        {{"x", x}, {"residual", residual}, {"weight", weight}, {"out", out}, {"sum", sum}, {"eps", 0.5}});
    kernels::rms_norm({{"x", sum}, {"weight", weight}, {"out", again}, {"eps", 0.5}});

    Matrix a(x), b(residual), w(weight), h(3, columns, [&](int64_t i, int64_t j) { return a(i, j) + b(i, j); });
    Matrix squares = h * h.transposed(), expected(3, columns, [&](int64_t i, int64_t j) {
      return h(i, j) / std::sqrt(squares(i, i) / columns + 0.5) * w(0, j);
    });
    EXPECT_TRUE(holds(sum, h.values));
    EXPECT_TRUE(holds(out, expected.values, 0, 2e-6));
    EXPECT_TRUE(holds(again, expected.values, 0, 2e-6));
  }
}

Matrix softmaxOf(const Matrix &x) {
  return {x.rows, x.columns, [&](int64_t i, int64_t j) {
            double total = 0;
            for (int64_t other = 0; other < x.columns; ++other)
              total += std::exp(x(i, other) - x(i, j));
            return 1 / total;
          }};
}

TEST_P(LlmKernels, SoftmaxAndSwiglu) {
  Array x = random(f32, {2, 3, 77}, 95, 105), up = random(f32, x.shape()), out = blank(f32, x.shape());
  kernels::softmax({{"x", x}, {"out", out}});
  EXPECT_TRUE(holds(out, softmaxOf(Matrix(x)).values, 0, 1e-5));

  Array gate = random(f32, x.shape(), -5, 5);
  kernels::swiglu({{"gate", gate}, {"up", up}, {"out", out}});
  Matrix g(gate), u(up);
  EXPECT_TRUE(
      holds(out, Matrix(6, 77, [&](int64_t i, int64_t j) { return swiGlu(g(i, j), u(i, j)); }).values, 0, 1e-5));
}

TEST_P(LlmKernels, RotaryEmbedding) {
  const Values positions{4, 0, 2};
  Array x = integers(f16, {3, 2, 12}), cosines = integers(f32, {5, 6}), sines = integers(f32, {5, 6});
  Matrix v(x), c(cosines), s(sines);
  for (bool interleaved : {false, true}) {
    Array out = blank(f16, x.shape());
    kernels::rotary_embedding({{"x", x},
                               {"cos", cosines},
                               {"sin", sines},
                               {"positions", array(i32, {3}, positions)},
                               {"out", out},
                               {"interleaved", interleaved}});
    Matrix expected(6, 12, [&](int64_t i, int64_t j) {
      int64_t pair = interleaved ? j / 2 : j % 6, partner = interleaved ? j ^ 1 : (j + 6) % 12;
      return v(i, j) * c(positions[i / 2], pair) + (partner > j ? -1 : 1) * v(i, partner) * s(positions[i / 2], pair);
    });
    EXPECT_TRUE(holds(out, expected.values));
  }
}

TEST_P(LlmKernels, TopKRouter) {
  Array logits = random(f32, {9, 20});
  Matrix probabilities = softmaxOf(Matrix(logits));
  for (bool renormalize : {false, true}) {
    Array weights = blank(f32, {9, 2}), experts = blank(i32, {9, 2});
    kernels::top_k_router(
        {{"logits", logits}, {"weights", weights}, {"experts", experts}, {"renormalize", renormalize}});
    Values expectedWeights, expectedExperts;
    for (int64_t token = 0; token < 9; ++token) {
      Values order = sequence(20);
      auto probabilityOf = [&](double expert) { return probabilities(token, expert); };
      std::ranges::sort(order, std::greater(), probabilityOf);
      for (int i : {0, 1}) {
        expectedExperts.push_back(order[i]);
        expectedWeights.push_back(probabilityOf(order[i]) /
                                  (renormalize ? probabilityOf(order[0]) + probabilityOf(order[1]) : 1));
      }
    }
    EXPECT_TRUE(holds(experts, expectedExperts));
    EXPECT_TRUE(holds(weights, expectedWeights, 0, 1e-5));
  }
}

TEST_P(LlmKernels, CausalAttentionWithQueriesThatSeeNoKey) {
  Array q = random(f16, {1, 2, 140, 80}), k = random(f16, {1, 1, 133, 80}), v = random(f16, k.shape());
  Array out = blank(f16, q.shape());
  kernels::attention({{"q", q}, {"k", k}, {"v", v}, {"out", out}, {"causal", true}});
  EXPECT_TRUE(
      holds(out, attend(Matrix(q), Matrix(k), Matrix(v), [](int64_t row) { return row % 140 - 6; }).values, 2e-3));
}

TEST_P(LlmKernels, Int8AttentionRoundsItsProbabilities) {
  // Equal scores give each of 5 keys 25.4 steps, which round to 25.
  Array v = integers(i8, {1, 1, 5, 32}, -100, 100), out = blank(f32, {1, 1, 3, 32});
  kernels::attention({{"q", filled(i8, out.shape(), 2)},
                      {"k", filled(i8, v.shape(), 3)},
                      {"v", v},
                      {"q_scale", filled(f32, {1}, 0.25)},
                      {"kv_scale", filled(f32, {1}, 0.5)},
                      {"prob_scale", filled(f32, {1}, 1.0 / 127)},
                      {"out", out}});
  EXPECT_TRUE(
      holds(out, (Matrix(3, 5, [](int64_t, int64_t) { return 25.0 / 127 * 0.5; }) * Matrix(v)).values, 0, 1e-6));
}

TEST_P(LlmKernels, PagedAndSparseAttention) {
  const int64_t page = 16, size = 32;
  // The longer lists are cut into three parts, of which some are empty.
  for (auto [pages, longest, chosen] : {std::array<int64_t, 3>{10, 150, 40}, {100, 700, 1540}}) {
    const Values lengths{static_cast<double>(longest), 0, 3};
    Values table = sequence(3 * pages);
    std::ranges::reverse(table);
    Array q = random(f16, {3, 4, size}), k = random(f16, {3 * pages, page, 2, size}), v = random(f16, k.shape());
    Array indices = integers(i32, {3, chosen}, -20, page * pages - 1);
    Matrix keys(k), values(v), picks(indices);

    for (bool sparse : {false, true}) {
      Array out = blank(f16, q.shape());
      (sparse ? kernels::sparse_attention : kernels::paged_attention)(
          {{"q", q},
           {"k_cache", k},
           {"v_cache", v},
           {"page_table", array(i32, {3, pages}, table)},
           sparse ? Argument("indices", indices) : Argument("lengths", array(i32, {3}, lengths)),
           {"out", out}});
      Values expected;
      for (int64_t b = 0; b < 3; ++b)
        for (int64_t head = 0; head < 2; ++head) {
          Values tokens = sparse ? picks.rowRange(b, 1).values : sequence(lengths[b]);
          std::erase_if(tokens, [](double token) { return token < 0; });
          auto rowsOf = [&](const Matrix &cache) {
            return Matrix(std::ssize(tokens), size, [&](int64_t i, int64_t j) {
              auto token = static_cast<int64_t>(tokens[i]);
              return cache((table[b * pages + token / page] * page + token % page) * 2 + head, j);
            });
          };
          Matrix result = attend(Matrix(q).rowRange(b * 4 + head * 2, 2), rowsOf(keys), rowsOf(values),
                                 [&](int64_t) { return std::ssize(tokens); });
          std::ranges::copy(result.values, back_inserter(expected));
        }
      EXPECT_TRUE(holds(out, expected, 2e-3)) << sparse << ", " << pages << " pages";
    }
  }
}

} // namespace
} // namespace tile::test
