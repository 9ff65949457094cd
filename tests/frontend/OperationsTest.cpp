// Each operation on tiles, with its edge cases.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Operations);

/// Runs several functions of `x` and `y` in one kernel, and gives a row for each.
Matrix rowsOf(const Array &x, const Array &y, const Array &out,
              const std::function<std::vector<Tile>(const Tile &, const Tile &)> &functions) {
  Kernel("rows", [&] {
    Tensor first = input("x", any, {"N"}), second = input("y", any, {"N"}), rows = output("out", any, {"R", "N"});
    int row = 0;
    for (const Tile &result : functions(first, second))
      assemble(cast(result, rows.dtype()), {row++, 0}, rows);
  })({{"x", x}, {"y", y}, {"out", out}});
  return Matrix(out);
}

/// Ordinary arguments, ones of every magnitude, and the special ones.
Values argumentsOfFunctions(int seed) {
  std::mt19937 generator(seed);
  Values values{0, -0.0, 1, -1, kInf, -kInf, kNan};
  for (int i = 0; i < 400; ++i) {
    std::uniform_real_distribution<float> unit(-1, 1);
    values.insert(values.end(), {unit(generator) * 4, unit(generator) * 88});
    values.push_back(std::ldexp(unit(generator) < 0 ? -1.0f : 1.0f, i % 250 - 124) * (1.5f + unit(generator) / 2));
  }
  std::ranges::shuffle(values, generator);
  return values;
}

TEST_P(Operations, FloatFunctionsKeepTheirErrorBounds) {
  Values xs = argumentsOfFunctions(1), ys = argumentsOfFunctions(2);
  int64_t count = std::ssize(xs);
  Matrix found = rowsOf(array(f32, {count}, xs), array(f32, {count}, ys), blank(f32, {13, count}),
                        [](const Tile &x, const Tile &y) {
                          return std::vector{x / y,   sqrt(x), exp(x), sigmoid(x), exp2(x), rsqrt(x), pow(x, y),
                                             tanh(x), erf(x),  log(x), log2(x),    sin(x),  cos(x)};
                        });
  for (int64_t i = 0; i < count; ++i) {
    double x = xs[i], y = ys[i];
    const double exact[] = {
        x / y,        std::sqrt(x), std::exp(x), 1 / (1 + std::exp(-x)), std::exp2(x), 1 / std::sqrt(x), std::pow(x, y),
        std::tanh(x), std::erf(x),  std::log(x), std::log2(x),           std::sin(x),  std::cos(x)};
    for (int row = 0; row < 13; ++row) {
      double relative = row < 2   ? 0
                        : row < 4 ? (std::min(std::abs(x), 104.0) + 4) * 0x1p-23
                        : row < 6 ? 0x1p-21
                                  : 0x1p-18;
      double expected = static_cast<float>(exact[row]), flushed = std::abs(expected) < 0x1p-126 ? 0x1p-126 : 0;
      ASSERT_TRUE(near({found(row, i)}, {expected}, row < 7 ? flushed : 0x1p-21, relative))
          << "function " << row << " of " << x << " and " << y;
    }
  }
}

TEST_P(Operations, SoDoFractionalPowersAndTheSinesOfModerateAngles) {
  Values xs = argumentsOfFunctions(3), angles;
  for (double x : xs)
    angles.push_back(static_cast<float>(std::abs(x) < 100 ? x * (angles.size() % 2 ? 1 : 1e4) : 0));
  int64_t count = std::ssize(xs);
  Matrix found = rowsOf(array(f32, {count}, xs), array(f32, {count}, angles), blank(f32, {5, count}),
                        [](const Tile &x, const Tile &angle) {
                          return std::vector{pow(x, -0.75), pow(x, 0.125), pow(x, 3.875), sin(angle), cos(angle)};
                        });
  for (int64_t i = 0; i < count; ++i) {
    const double exact[] = {std::pow(xs[i], -0.75), std::pow(xs[i], 0.125), std::pow(xs[i], 3.875), std::sin(angles[i]),
                            std::cos(angles[i])};
    for (int row = 0; row < 5; ++row)
      ASSERT_TRUE(near({found(row, i)}, {static_cast<float>(exact[row])}, row < 3 ? 0x1p-126 : 0x1p-21, 0x1p-18))
          << "function " << row << " of " << xs[i] << " and " << angles[i];
  }
}

TEST_P(Operations, RoundingFunctionsAndExtremes) {
  Array x = array(f32, {4}, {-2.5, -0.5, 1.5, kNan}), y = array(f32, {4}, {kNan, 1, 1, 1});
  Matrix found = rowsOf(x, y, blank(f32, {10, 4}), [](const Tile &x, const Tile &y) {
    return std::vector{floor(x), ceil(x),   trunc(x),        rint(x), round(x),
                       -abs(x),  min(x, y), clamp(x, -1, 1), x != y,  x >= y};
  });
  EXPECT_TRUE(near(found.values,
                   {-3,   -1,   1,    kNan, -2,   0,    2, kNan, -2, 0,    1, kNan, -2, 0, 2, kNan, -3, -1, 2, kNan,
                    -2.5, -0.5, -1.5, kNan, kNan, -0.5, 1, kNan, -1, -0.5, 1, kNan, 1,  1, 1, 1,    0,  0,  1, 0}));
}

TEST_P(Operations, IntegersWrapAndNeverTrap) {
  Array x = array(i8, {4}, {-128, 100, -7, 5}), y = array(i8, {4}, {-1, 100, 2, 0});
  Matrix found = rowsOf(x, y, blank(i32, {9, 4}), [](const Tile &x, const Tile &y) {
    return std::vector{x + y, x / y, x % y, x << y, x >> y, (x & y) | 1, ~x ^ y, x < 0 && y > 0, !y || x == 100};
  });
  EXPECT_TRUE(near(found.values, {127, -56, -5,   5,   -128, 1, -3,   0,  0, 0,  -1, 0, 0, 0, -28, 5, -1, 0,
                                  -2,  5,   -127, 101, 1,    1, -128, -1, 4, -6, 0,  0, 1, 0, 0,   1, 0,  1}));
}

TEST_P(Operations, OperandsTakeACommonType) {
  compute({1}, {}, [] {
    auto of = [](DType type) { return full({1}, 1, type); };
    EXPECT_EQ((of(f16) * 2.5).dtype(), f16);
    EXPECT_EQ((of(f16) + of(bf16)).dtype(), f32);
    EXPECT_EQ((of(f8e4m3) + of(f8e4m3)).dtype(), f32);
    EXPECT_EQ((of(bf16) * of(i32)).dtype(), f32);
    EXPECT_EQ((of(i32) * 0.5).dtype(), f32);
    EXPECT_EQ((of(i32) + Index(1)).dtype(), i64);
    EXPECT_EQ((of(i8) + of(u8)).dtype(), i32);
    EXPECT_EQ((of(boolean) & of(boolean)).dtype(), boolean);
    EXPECT_EQ(where(of(boolean), of(f4e2m1), 0).dtype(), f4e2m1);
    EXPECT_EQ(reduce_sum(of(i8), 0).dtype(), i32);
    return of(f32);
  });
}

TEST_P(Operations, CastsRoundAsAsked) {
  Array x = array(f32, {4}, {2.5, -2.5, 1000, kNan}), y = array(f32, {4}, {1.1, -1.1, 1000, 3});
  Matrix found = rowsOf(x, y, blank(f32, {6, 4}), [](const Tile &x, const Tile &y) {
    return std::vector{cast(x, i8),
                       cast(x, i8, Rounding::up),
                       cast(x, u8, Rounding::toward_zero),
                       cast(y, f8e4m3, Rounding::down),
                       cast(y, f8e8m0, Rounding::up),
                       bitcast(bitcast(y, i32) & -0x800000, f32)};
  });
  EXPECT_TRUE(near(found.values,
                   {2, -2, 127, 0, 3, -2, 127, 0, 2, 0, 255, 0, 1, -1.125, 448, 3, 2, 2, 1024, 4, 1, -1, 512, 2}));
}

TEST_P(Operations, ReductionsAlongAnyAxis) {
  Array x = integers(f16, {3, 5, 7}, -9, 9);
  Values values = valuesOf(x);
  for (int axis = 0; axis < 3; ++axis) {
    Sizes shape = x.shape();
    int64_t size = std::exchange(shape[axis], 1), stride = x.strides()[axis];
    Values expected;
    for (int64_t first = 0; first < std::ssize(values); ++first) {
      if (first / stride % size != 0)
        continue;
      double sum = 0, most = -kInf, least = kInf;
      for (int64_t i = 0; i < size; ++i) {
        double value = values[first + i * stride];
        sum += value, most = std::max(most, value), least = std::min(least, value);
      }
      expected.push_back(sum * 10000 + most * 100 + least);
    }
    Values found = compute(shape, {{"x", x}}, [&] {
      Tile t = view(input("x", f16), {4, 6, 9}, {0, 0, 0});
      return reduce_sum(t, axis) * 10000 + reduce_max(t, axis) * 100 + reduce_min(t, axis - 3);
    });
    EXPECT_TRUE(near(found, expected)) << "axis " << axis;
  }
}

TEST_P(Operations, AnEmptyReductionGivesItsIdentity) {
  Array out = blank(f32, {4});
  run({{"x", blank(f32, {0})}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"N"}), out = output("out", f32, {4});
    out[{0}] = reduce_sum(x, 0);
    out[{1}] = reduce_max(x, 0);
    out[{2}] = reduce_min(x, 0);
    out[{3}] = cast(argmax(x, 0), f32);
  });
  EXPECT_TRUE(holds(out, {0, -kInf, kInf, -1}));
}

TEST_P(Operations, ArgmaxTakesTheFirstExtremeOrNan) {
  Array x = array(f32, {3, 4}, {1, 5, 5, 1, -kInf, -kInf, -kInf, -kInf, 9, 0, kNan, kNan});
  Values found = compute({3, 1}, {{"x", x}}, [] {
    Tensor x = input("x", f32);
    return argmax(x, 1) * 10 + argmin(x, -1);
  });
  EXPECT_TRUE(near(found, {10, 0, 22}));
}

TEST_P(Operations, TopK) {
  Array x = array(bf16, {2, 5}, {3, -1, 3, kNan, -kInf, -2, -8, 0.5, -2, 7});
  for (int k : {3, 10}) {
    Array values = blank(bf16, {2, 6}), indices = blank(i64, {2, 6});
    run({{"x", x}, {"values", values}, {"indices", indices}}, [&] {
      TopK best = top_k(input("x", bf16), k, 1);
      assemble(best.values, output("values", bf16, {2, 6}));
      assemble(best.indices, output("indices", i64, {2, 6}));
    });
    EXPECT_TRUE(holds(values, k == 3 ? Values{kNan, 3, 3, kNan, kNan, kNan, 7, 0.5, -2, kNan, kNan, kNan}
                                     : Values{kNan, 3, 3, -1, -kInf, kNan, 7, 0.5, -2, -2, -8, kNan}));
    EXPECT_TRUE(holds(indices, k == 3 ? Values{3, 0, 2, -1, -1, -1, 4, 2, 0, -1, -1, -1}
                                      : Values{3, 0, 2, 1, 4, -1, 4, 2, 0, 3, 1, -1}));
  }
}

TEST_P(Operations, ReshapeKeepsTheWholeSlicesOfTheValidPrefix) {
  Values found = compute({4, 3}, {{"x", array(f32, {8}, sequence(8))}},
                         [] { return reshape(view(input("x", f32), {12}, {0}), {-1, 3}); });
  EXPECT_TRUE(near(found, {0, 1, 2, 3, 4, 5, kNan, kNan, kNan, kNan, kNan, kNan}));
}

TEST_P(Operations, TransposeAndBroadcastAtRankFive) {
  Values found = compute({2, 2, 1, 3, 2}, {{"x", array(f32, {2, 3, 2}, sequence(12))}}, [] {
    Tile turned = transpose(input("x", f32), {2, 1, 0});
    return broadcast(unsqueeze(turned, 1), {2, turned.dim(0), 1, 3, turned.dim(2)});
  });
  EXPECT_TRUE(near(found, {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11, 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}));
}

TEST_P(Operations, Concat) {
  Array x = array(f32, {2, 2}, {1, 2, 3, 4});
  auto joined = [&](int firstWidth) {
    return compute({2, 5}, {{"x", x}}, [&] {
      Tensor x = input("x", f32);
      return concat(view(x, {all, firstWidth}, {0, 0}), view(x, {all, 2}, {0, 1}) * 10, 1);
    });
  };
  EXPECT_TRUE(near(joined(2), {1, 2, 20, kNan, kNan, 3, 4, 40, kNan, kNan}));
  EXPECT_TRUE(near(joined(3), {1, 2, kNan, kNan, kNan, 3, 4, kNan, kNan, kNan}));
}

TEST_P(Operations, PackingFourBitValues) {
  Array bytes = fromBytes(u8, {3}, {0x21, 0xF8, 0x07});
  auto unpacked = [&](DType type) {
    return compute({7}, {{"x", bytes}}, [&] { return unpack_4bit(view(input("x", u8), {4}, {0}), type); });
  };
  EXPECT_TRUE(near(unpacked(u8), {1, 2, 8, 15, 7, 0, kNan}));
  EXPECT_TRUE(near(unpacked(i4), {1, 2, -8, -1, 7, 0, kNan}));
  EXPECT_TRUE(near(unpacked(f4e2m1), {0.5, 1, 0, -6, 6, 0, kNan}));
  // The bytes are passed where 4-bit values are declared.
  EXPECT_TRUE(near(compute({3}, {{"x", bytes}}, [] { return pack_4bit(input("x", f4e2m1, {"N"})); }), {0x21, 0xF8, 7}));
}

TEST_P(Operations, GatherGivesZeroOutOfRange) {
  Array x = array(f32, {3, 2}, sequence(6, 1)), rows = array(i32, {4}, {2, -1, 0, 3});
  Values found =
      compute({4, 2}, {{"x", x}, {"rows", rows}}, [] { return gather(input("x", f32), input("rows", i32), 0); });
  EXPECT_TRUE(near(found, {5, 6, 0, 0, 1, 2, 0, 0}));
  found = compute({3, 2}, {{"x", x}}, [] { return gather(input("x", f32) * 2, 1 - iota({3, 2}, 1), 1); });
  EXPECT_TRUE(near(found, {4, 2, 8, 6, 12, 10}));
}

TEST_P(Operations, ScatterAndAtomicAdd) {
  Array moved = blank(f32, {3, 2}), counts = filled(i32, {4}, 0), total = filled(f32, {1}, 0);
  Values keys(1000);
  for (size_t i = 0; i < keys.size(); ++i)
    keys[i] = static_cast<double>(i % 5);
  run({{"keys", array(i32, {1000}, keys)}, {"moved", moved}, {"counts", counts}, {"total", total}}, [] {
    Tensor keys = input("keys", i32, {"N"}), counts = inout("counts", i32, {4}), total = inout("total", f32, {1});
    scatter(iota({3, 2}, 0, f32), iota({3}, 0) * -2 + 2, 0, {0, 0}, output("moved", f32, {3, 2}));
    for (Index i : parallel_loop(0, dim("N"), 64)) {
      Tile some = view(keys, {64}, {i});
      scatter_add(full({64}, 1, i32), some, 0, {0}, counts);
      atomic_add(cast(reduce_sum(some, 0), f32), {0}, total);
    }
  });
  EXPECT_TRUE(holds(moved, {1, 1, kNan, kNan, 0, 0}));
  EXPECT_TRUE(holds(counts, {200, 200, 200, 200}));
  EXPECT_TRUE(holds(total, {2000}));
}

TEST_P(Operations, BatchedMatmulOfMixedTypes) {
  Array a = integers(bf16, {3, 20, 40}), b = integers(i8, {40, 24});
  Values found =
      compute({3, 20, 24}, {{"a", a}, {"b", b}}, [] { return matmul(input("a", bf16), input("b", i8), f32); });
  EXPECT_TRUE(near(found, (Matrix(a) * Matrix(b)).values));
}

TEST_P(Operations, ViewsSplitAnAccumulator) {
  Array a = integers(f16, {70, 32}), b = integers(f16, {32, 64});
  Values found = compute({70, 32}, {{"a", a}, {"b", b}}, [] {
    Tile both = matmul(input("a", f16, {"M", "K"}), input("b", f16, {"K", 64}), f32);
    return both[{all, {0, 32}}] * both[{all, {32, 32}}];
  });
  Matrix product = Matrix(a) * Matrix(b);
  EXPECT_TRUE(
      near(found, Matrix(70, 32, [&](int64_t i, int64_t j) { return product(i, j) * product(i, j + 32); }).values));
}

} // namespace
} // namespace tile::test
