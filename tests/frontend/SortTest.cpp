// Sorting, and the largest k for a k that takes a sort.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Sorts);

/// For each row, the columns of its first `count` elements in a stable order.
Matrix orderOf(const Matrix &x, int64_t count, Order order) {
  Matrix result(x.rows, count, [](int64_t, int64_t) { return 0.0; });
  for (int64_t i = 0; i < x.rows; ++i) {
    Values columns = sequence(x.columns);
    std::ranges::sort(columns, {}, [&](double j) {
      return std::pair(x(i, static_cast<int64_t>(j)) * (order == Order::ascending ? 1 : -1), j);
    });
    std::copy_n(columns.begin(), count, result.values.begin() + i * count);
  }
  return result;
}

Matrix picked(const Matrix &x, const Matrix &columns) {
  return {x.rows, columns.columns, [&](int64_t i, int64_t j) { return x(i, static_cast<int64_t>(columns(i, j))); }};
}

TEST_P(Sorts, AreStableAtLengthsThatEndInEitherBuffer) {
  Kernel kernel("sort", [] {
    // The view bounds the length, and so the number of passes.
    Tile x = view(input("x", bf16, {"M", "N"}), {all, 300}, {0, 0});
    assemble(argsort(x, 1), output("order", i64, {"M", "N"}));
  });
  for (int64_t length : {0, 1, 17, 300}) {
    Array x = integers(bf16, {3, length}, -20, 20), order = blank(i64, {3, length});
    kernel({{"x", x}, {"order", order}});
    EXPECT_TRUE(holds(order, length ? orderOf(Matrix(x), length, Order::ascending).values : Values())) << length;
  }
}

TEST_P(Sorts, MergeRunsOfAnyNumber) {
  Kernel kernel("sort", [] {
    assemble(argsort(input("x", f32, {"M", "N"}), 1, Order::descending), output("order", i64, {"M", "N"}));
  });
  // Only NVIDIA's targets sort in runs, and the other simulators are slow.
  bool hasRuns = GetParam() == "sim:sm_90a" || GetParam() == "cuda";
  for (int64_t length : hasRuns ? Sizes{4096, 4097, 12289} : Sizes{513}) {
    Array x = integers(f32, {2, length}, -500, 500), order = blank(i64, {2, length});
    kernel({{"x", x}, {"order", order}});
    EXPECT_TRUE(holds(order, orderOf(Matrix(x), length, Order::descending).values)) << length;
  }
}

TEST_P(Sorts, OfANamedSizeAlongTheFirstAxis) {
  Kernel kernel("sort",
                [] { assemble(sort(input("x", f32, {"N", 2}), 0, Order::descending), output("out", f32, {"N", 2})); });
  for (int64_t length : {200, 260}) {
    Array x = random(f32, {length, 2}), out = blank(f32, {length, 2});
    kernel({{"x", x}, {"out", out}});
    Matrix lines = Matrix(x).transposed();
    EXPECT_TRUE(holds(out, picked(lines, orderOf(lines, length, Order::descending)).transposed().values)) << length;
  }
}

TEST_P(Sorts, PutNanLastAndSkipPadding) {
  Array x = array(f32, {7}, {0, kNan, -kInf, -0.0, 2, -kNan, kInf}), out = blank(i64, {2, 10});
  run({{"x", x}, {"out", out}}, [] {
    Tile part = view(input("x", f32), {10}, {-2});
    Tensor rows = output("out", i64, {2, 10});
    assemble(argsort(part, 0), {0, 0}, rows);
    assemble(argsort(part, 0, Order::descending), {1, 0}, rows);
  });
  EXPECT_TRUE(holds(out, {4, 2, 5, 6, 8, 3, 7, -1, -1, -1, 3, 7, 8, 6, 2, 5, 4, -1, -1, -1}));
}

TEST_P(Sorts, TakeAllSixtyFourBits) {
  Array x = array(i64, {4}, {0x1p62, -0x1p63, 0x1p62 + 1024, 5});
  EXPECT_TRUE(near(compute({3}, {{"x", x}}, [] { return top_k(input("x", i64, {4}), 3, 0).indices; }), {2, 0, 3}));
}

TEST_P(Sorts, TheLargestOfEachBlockOfRows) {
  Array x = integers(i32, {5, 700}, -99, 99), values = blank(i32, {5, 20}), positions = blank(i64, {5, 20});
  run({{"x", x}, {"values", values}, {"positions", positions}}, [] {
    Tensor x = input("x", i32, {"M", 700}), values = output("values", i32, {"M", 20}),
           positions = output("positions", i64, {"M", 20});
    for (Index m : loop(0, dim("M"), 2)) {
      TopK best = top_k(view(x, {2, all}, {m, 0}), 20, 1);
      assemble(best.values, {m, 0}, values);
      assemble(best.indices, {m, 0}, positions);
    }
  });
  Matrix order = orderOf(Matrix(x), 20, Order::descending);
  EXPECT_TRUE(holds(positions, order.values));
  EXPECT_TRUE(holds(values, picked(Matrix(x), order).values));
}

TEST_P(Sorts, TheLargestOfLongLinesKeepTheOrderOfTies) {
  constexpr int k = 12, skipped = 3;
  Kernel kernel("largest", [] {
    Tile x = view(input("x", f32, {"M", "N"}), {all, 5000}, {0, -skipped});
    assemble(top_k(x, k, 1).indices - skipped, output("positions", i64, {"M", k}));
  });
  for (int64_t length : {5, 40, 4990})
    for (int most : {1, 300}) {
      Array x = integers(f32, {2, length}, -most, most), positions = blank(i64, {2, k});
      kernel({{"x", x}, {"positions", positions}});
      Matrix order = orderOf(Matrix(x), std::min<int64_t>(k, length), Order::descending);
      Matrix expected(2, k, [&](int64_t i, int64_t j) { return j < length ? order(i, j) : -1; });
      EXPECT_TRUE(holds(positions, expected.values)) << length << " up to " << most;
    }
}

TEST_P(Sorts, TheLargestOfALongNamedAxisThatIsFirst) {
  Kernel kernel("largest",
                [] { assemble(top_k(input("x", i32, {"N", 2}), 9, 0).indices, output("positions", i64, {9, 2})); });
  // The largest lie at a stride, and so in few groups.
  Matrix x(3200, 2, [](int64_t i, int64_t j) { return static_cast<double>(i % (100 + j) == 7 ? i : -i); });
  Array positions = blank(i64, {9, 2});
  kernel({{"x", array(i32, x)}, {"positions", positions}});
  EXPECT_TRUE(holds(positions, orderOf(x.transposed(), 9, Order::descending).transposed().values));
}

TEST_P(Sorts, TheLargestOfAProductComputeItOnce) {
  Array a = integers(bf16, {8, 64}), b = integers(bf16, {512, 64});
  Matrix product = Matrix(a) * Matrix(b).transposed();
  for (int k : {4, 9}) {
    Values found;
    auto counts = countDuring([&] {
      found = compute({8, k}, {{"a", a}, {"b", b}}, [&] {
        return top_k(matmul(input("a", bf16, {8, 64}), input("b", bf16, {512, 64}), f32, {.b_trans = true}), k, 1)
            .values;
      });
    });
    EXPECT_TRUE(near(found, picked(product, orderOf(product, k, Order::descending)).values));
    // A hardware tile may have 128 rows.
    EXPECT_LE(counts["matrix flops"], 2 * 128 * 512 * 64) << k;
  }
}

} // namespace
} // namespace tile::test
