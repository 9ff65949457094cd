// Atomic updates that many cores make to few places.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Atomics);

TEST_P(Atomics, AddHalvesAndLeaveTheirNeighbours) {
  for (DType type : {f16, bf16}) {
    Array x = integers(type, {40, 7}), sums = filled(type, {9}, 0.5), bins = filled(type, {3}, 0);
    run({{"x", x}, {"sums", sums}, {"bins", bins}}, [&] {
      Tensor rows = input("x", type, {"M", 7}), total = inout("sums", type, {9}), counts = inout("bins", type, {3});
      for (Index m : loop(0, dim("M"))) {
        atomic_add(view(rows, {7}, {m, 0}), {1}, total);
        scatter_add(full({7}, 1, type), iota({7}, 0) / 2, 0, {0}, counts);
      }
    });
    Values expected(9, 0.5), terms = valuesOf(x);
    for (size_t i = 0; i < terms.size(); ++i)
      expected[1 + i % 7] += terms[i];
    EXPECT_TRUE(near(valuesOf(sums), expected)) << name_of(type);
    EXPECT_TRUE(near(valuesOf(bins), {80, 80, 80})) << name_of(type);
  }
}

TEST_P(Atomics, AddAProductInHalves) {
  Array a = integers(bf16, {64, 32}, -1, 1), out = filled(bf16, {64, 64}, 1);
  run({{"a", a}, {"out", out}}, [] {
    Tensor a = input("a", bf16, {64, 32});
    atomic_add(matmul(a, a, bf16, {.b_trans = true}), {0, 0}, inout("out", bf16, {64, 64}));
  });
  Matrix product = Matrix(a) * Matrix(a).transposed();
  EXPECT_TRUE(near(valuesOf(out), Matrix(64, 64, [&](int64_t i, int64_t j) { return product(i, j) + 1; }).values));
}

TEST_P(Atomics, KeepExtremes) {
  for (DType type : {f32, i32}) {
    Array x = integers(type, {40, 70}, -99, 20), largest = filled(type, {70}, -50), least = filled(type, {3}, 0);
    run({{"x", x}, {"largest", largest}, {"least", least}}, [&] {
      Tensor rows = input("x", type, {"M", 70}), high = inout("largest", type, {70}), low = inout("least", type, {3});
      for (Index m : loop(0, dim("M"))) {
        atomic_max(view(rows, {70}, {m, 0}), {0}, high);
        scatter_min(view(rows, {70}, {m, 0}), iota({70}, 0) % 35, 0, {0}, low);
      }
    });
    Values high(70, -50), low(35, 0), terms = valuesOf(x);
    for (size_t i = 0; i < terms.size(); ++i) {
      high[i % 70] = std::max(high[i % 70], terms[i]);
      low[i % 35] = std::min(low[i % 35], terms[i]);
    }
    low.resize(3);
    EXPECT_TRUE(holds(largest, high)) << name_of(type);
    EXPECT_TRUE(holds(least, low)) << name_of(type);
  }
}

TEST_P(Atomics, ANanOfEitherSignWins) {
  Values before{kNan, -kNan, 1, -1, -kInf, kInf};
  Array x = array(f32, {6}, {-1, 1, kNan, -kNan, -2, 2}), largest = array(f32, {6}, before),
        least = array(f32, {6}, before);
  run({{"x", x}, {"largest", largest}, {"least", least}}, [] {
    Tensor x = input("x", f32, {6});
    atomic_max(x, {0}, inout("largest", f32, {6}));
    atomic_min(x, {0}, inout("least", f32, {6}));
  });
  EXPECT_TRUE(holds(largest, {kNan, kNan, kNan, kNan, -2, kInf}));
  EXPECT_TRUE(holds(least, {kNan, kNan, kNan, kNan, -kInf, 2}));
}

TEST_P(Atomics, OfDifferentKindsKeepTheirOrder) {
  Array level = filled(i32, {1}, 0);
  run({{"level", level}}, [] {
    Tensor place = inout("level", i32, {1});
    for (Index i : loop(0, 50)) {
      atomic_add(full({1}, -2, i32), {0}, place);
      atomic_max(full({1}, 10 - i % 49 * 100, i32), {0}, place);
    }
  });
  EXPECT_TRUE(holds(level, {10}));
}

TEST_P(Atomics, KeepTheLargestOfAProduct) {
  Array a = integers(bf16, {64, 32}), out = filled(f32, {64, 64}, 1);
  run({{"a", a}, {"out", out}}, [] {
    Tensor a = input("a", bf16, {64, 32});
    atomic_max(matmul(a, a, f32, {.b_trans = true}), {0, 0}, inout("out", f32, {64, 64}));
  });
  Matrix product = Matrix(a) * Matrix(a).transposed();
  EXPECT_TRUE(holds(out, Matrix(64, 64, [&](int64_t i, int64_t j) { return std::max(product(i, j), 1.0); }).values));
}

} // namespace
} // namespace tile::test
