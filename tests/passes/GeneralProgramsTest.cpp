#include "tests/programs/General.h"
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(GeneralPrograms);

TEST_P(GeneralPrograms, Attention) {
  const int64_t queries = 150, keys = 200, size = 64;
  Array q = random(bf16, {1, 2, queries, size}), k = random(bf16, {1, 1, keys, size}), v = random(bf16, k.shape());
  for (bool causal : {false, true}) {
    Array out = blank(bf16, q.shape());
    general::attention({{"q", q}, {"k", k}, {"v", v}, {"out", out}, {"causal", causal}});
    Matrix expected = attend(Matrix(q), Matrix(k), Matrix(v),
                             [&](int64_t row) { return causal ? row % queries + keys - queries + 1 : keys; });
    EXPECT_TRUE(holds(out, expected.values, 0x1p-8));
  }
}

TEST_P(GeneralPrograms, GroupedMatmul) {
  const Values sizes{130, 0, 7, -4, 20};
  const int64_t columns = 272;
  Array x = integers(bf16, {160, 96}), w = integers(bf16, {5, columns, 96}), out = blank(bf16, {160, columns});
  general::grouped({{"x", x}, {"w", w}, {"group_sizes", array(i32, {5}, sizes)}, {"out", out}});

  Values expected;
  for (int64_t g = 0; g < 5; ++g) {
    Matrix rows = Matrix(x).rowRange(std::ssize(expected) / columns, std::max<int64_t>(sizes[g], 0));
    std::ranges::copy((rows * Matrix(w).rowRange(g * columns, columns).transposed()).values, back_inserter(expected));
  }
  expected.resize(out.size(), kNan);
  EXPECT_TRUE(holds(out, expected));
}

TEST_P(GeneralPrograms, GatherReluAndNormalize) {
  const int64_t n = 140;
  const Values table{3, 0, 2};
  Array src = integers(bf16, {64, 80}), indices = integers(i32, {1, n}, 0, 47), w = integers(bf16, {80, 128});
  Array bias = integers(f32, {128}), out = blank(bf16, {n, 128});
  general::gatherRelu({{"src", src},
                       {"indices", indices},
                       {"page_table", array(i32, {1, 3}, table)},
                       {"w", w},
                       {"bias", bias},
                       {"out", out}});

  Matrix source(src), biases(bias);
  std::vector<int> chosen = indices.to_vector<int>();
  Matrix product =
      Matrix(n, 80, [&](int64_t i, int64_t j) { return source(table[chosen[i] / 16] * 16 + chosen[i] % 16, j); }) *
      Matrix(w);
  Matrix y(n, 128, [&](int64_t i, int64_t j) { return std::max(product(i, j) + biases(0, j), 0.0); });
  Matrix expected(n, 128, [&](int64_t i, int64_t j) { return y(i, j) / std::ranges::max(y.rowRange(i, 1).values); });
  EXPECT_TRUE(holds(out, expected.values, 1e-6));
}

TEST_P(GeneralPrograms, GroupedNvfp4Swiglu) {
  const int64_t half = 48, depth = 64;
  Array x = random(f4e2m1, {150, depth}), xScale = random(f8e4m3, {150, 4}, 0.1, 1);
  Array w = random(f4e2m1, {3, 2 * half, depth}), wScale = random(f8e4m3, {3, 2 * half, 4}, 0.1, 1);
  Array out = blank(f32, {150, half});
  general::groupedSwiglu({{"x", x},
                          {"w", w},
                          {"x_scale", xScale},
                          {"w_scale", wScale},
                          {"group_sizes", array(i32, {3}, {135, 0, 15})},
                          {"out", out},
                          {"limit", 3.0}});

  Matrix all = Matrix(x).scaled(Matrix(xScale), 16) * Matrix(w).scaled(Matrix(wScale), 16).transposed();
  Matrix expected(150, half, [&](int64_t i, int64_t j) {
    int64_t gate = (i < 135 ? 0 : 2) * 2 * half + j;
    return swiGlu(all(i, gate), all(i, gate + half), 3);
  });
  EXPECT_TRUE(holds(out, expected.values, 1e-3));
}

} // namespace
} // namespace tile::test
