// Variables, control flow, views and valid boxes.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Language);

TEST_P(Language, AssignmentCarriesAndACopyDoesNot) {
  Values found = compute({4}, {{"n", 3}}, [] {
    Tile a = full({4}, 1, f32), b = iota({4}, 0, f32), before = a;
    Index count = 0;
    for (Index i : loop(0, scalar_index("n"))) {
      Tile copy = before;
      copy += 1000;
      std::swap(a, b);
      a += i;
      for (Index j : loop(0, i))
        count += j + 1;
    }
    return a * 100 + b * 10 + before + count * 1000;
  });
  EXPECT_TRUE(near(found, {4221, 4321, 4421, 4521}));
}

TEST_P(Language, AScratchVariableMayChangeItsShape) {
  Values found = compute({2}, {}, [] {
    Tile scratch = full({7, 7}, 0, i8), sum = full({2}, 0, f32);
    for (Index i : loop(1, 4)) {
      scratch = iota({2}, 0) + i;
      sum += scratch;
    }
    return sum;
  });
  EXPECT_TRUE(near(found, {6, 9}));
}

TEST_P(Language, WhenRunsOneBranch) {
  Array out = blank(f32, {6, 2});
  run({{"out", out}}, [] {
    Tensor out = output("out", f32, {"N", 2});
    for (Index i : loop(0, dim("N"))) {
      Tile row;
      Index bonus = 0;
      when(
          i % 2 == 0 && !(i == 4), [&] { row = full({2}, 1, f32); },
          [&] {
            row = iota({2}, 0, f32);
            when(i > 2 || false, [&] { bonus = 10 * i; });
          });
      when(i != 5, [&] { assemble(row + bonus, {i, 0}, out); });
    }
  });
  EXPECT_TRUE(holds(out, {1, 1, 0, 1, 1, 1, 30, 31, 40, 41, kNan, kNan}));
}

TEST_P(Language, IterationsThatDependOnEachOtherRunInOrder) {
  set_diagnostic_handler([](const Diagnostic &) {});
  Array x = filled(f32, {40, 3}, 1);
  run({{"x", x}}, [] {
    Tensor x = inout("x", f32, {"N", 3});
    for (Index i : loop(1, dim("N")))
      x[{i, all}] += x[{i - 1, all}];
  });
  set_diagnostic_handler({});
  EXPECT_TRUE(holds(x, Matrix(40, 3, [](int64_t i, int64_t) { return i + 1; }).values));
}

TEST_P(Language, BoundsAndStepsMayComeFromData) {
  Values found = compute({1}, {{"x", array(i32, {3}, {2, 9, 3})}}, [] {
    Tensor x = input("x", i32, {3});
    Index sum = 0;
    for (Index i : loop(read_index(x, {0}), read_index(x, {1}), read_index(x, {2})))
      sum += i;
    // A read outside the tensor gives 0, and a step below 1 counts as 1.
    for (Index i : loop(0, 3, read_index(x, {7})))
      sum += 100 * i;
    return full({1}, sum, f32);
  });
  EXPECT_TRUE(near(found, {315}));
}

// The extremes of an Index are what empty reductions give, so they do turn up as bounds.
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min(), kGreatest = std::numeric_limits<int64_t>::max();

TEST_P(Language, ALoopThatEndsFarBelowItsStartHasNoTrips) {
  for (int64_t first : {kGreatest, int64_t{1}}) {
    Array out = filled(f32, {2}, 0);
    run({{"out", out}, {"first", first}, {"end", kLeast}}, [] {
      Tensor target = inout("out", f32, {2});
      Index first = scalar_index("first");
      for (Index i : parallel_loop(first, scalar_index("end"), int64_t{1} << 60))
        assemble(full({1}, 7, f32), {i != first}, target);
    });
    EXPECT_TRUE(holds(out, {0, 0})) << first;
  }
}

TEST_P(Language, ALoopOfMaskedProductsTakesTheLeastIndexAsItsEndOrItsLimit) {
  struct Case {
    int64_t end, limit;
    double sum;
  };
  Array ones = filled(bf16, {64, 64}, 1);
  for (auto [end, limit, sum] :
       {Case{256, 192, 128}, Case{256, kGreatest, 192}, Case{256, kLeast, 0}, Case{kLeast, 192, 0}}) {
    Values found = compute({64, 64}, {{"ones", ones}, {"end", end}, {"limit", limit}}, [] {
      Tensor ones = input("ones", bf16, {64, 64});
      Index limit = scalar_index("limit");
      Tile total = full({64, 64}, 0, f32);
      for (Index k : loop(64, scalar_index("end"), 64))
        total += where(iota({1, 64}, 1) + k < limit, matmul(view(ones, {64, 64}, {0, 0}), ones, f32), 0);
      return total;
    });
    EXPECT_TRUE(near(found, Values(found.size(), sum))) << end << ", " << limit;
  }
}

TEST_P(Language, TheGreatestStepGivesOneTrip) {
  for (int64_t first : {0, 1}) {
    Values found = compute({64, 64}, {{"ones", filled(bf16, {64, 64}, 1)}, {"first", first}, {"step", kGreatest}}, [] {
      Tensor ones = input("ones", bf16, {64, 64});
      Tile total = full({64, 64}, 0, f32);
      for (Index k : loop(scalar_index("first"), 64, scalar_index("step")))
        total += where(iota({1, 64}, 1) + 2 * k < 0, matmul(ones, ones, f32), 1);
      return total;
    });
    EXPECT_TRUE(near(found, Values(found.size(), 1))) << first;
  }
}

TEST_P(Language, AViewIsValidInsideItsSource) {
  Array out = blank(f32, {4, 2, 3});
  run({{"x", array(f32, {2, 3, 4}, sequence(24))}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"A", "B", "C"}), out = output("out", f32, {4, 2, 3});
    assemble(view(x, {2, 3}, {1, 2, 2}), {0, 0, 0}, out);
    assemble(view(x, {2, 3}, {0, 0, 0}, {all, 1}), {1, 0, 0}, out);
    assemble(view(x, {2, 3}, {0, -1, 0}), {2, 0, 0}, out);
    assemble(view(x, {2, 3}, {2, 0, 0}), {3, 0, 0}, out);
  });
  Values expected{22, 23, kNan, kNan, kNan, kNan, 0, kNan, kNan, 4};
  expected.resize(15, kNan);
  expected.insert(expected.end(), {0, 1, 2});
  expected.resize(24, kNan);
  EXPECT_TRUE(holds(out, expected));
}

TEST_P(Language, AssembleWritesOnlyInsideTheTensor) {
  Array out = blank(f32, {3, 3});
  run({{"out", out}}, [] {
    Tensor out = output("out", f32, {"M", "N"});
    assemble(iota({2, 2}, 1, f32), {-1, -1}, out);
    assemble(full({150, 70}, 7, f32), {2, 1}, out);
  });
  EXPECT_TRUE(holds(out, {1, kNan, kNan, kNan, kNan, kNan, kNan, 7, 7}));
}

TEST_P(Language, AViewIsASnapshot) {
  Array x = array(f32, {6}, sequence(6));
  run({{"x", x}}, [] {
    Tensor x = inout("x", f32, {6});
    Tile first = x[{{0, 3}}];
    x[{{0, 3}}] = x[{{3, 3}}];
    x[{{3, 3}}] = first;
  });
  EXPECT_TRUE(holds(x, {3, 4, 5, 0, 1, 2}));
}

TEST_P(Language, WhatIsAssignedToASliceBroadcasts) {
  Array out = blank(f16, {3, 4});
  run({{"out", out}}, [] {
    Tensor out = output("out", f16, {"M", "N"});
    out[{all, all}] = 5;
    out[{{1, 2}, {2, 2}}] = iota({2}, 0, f16);
  });
  EXPECT_TRUE(holds(out, {5, 5, 5, 5, 5, 5, 0, 1, 5, 5, 0, 1}));
}

TEST_P(Language, ASliceOfATileCanBeAssigned) {
  Values found = compute({3, 4}, {{"x", array(f32, {1}, {9})}, {"row", 1}}, [] {
    Tile t = iota({3, 4}, 1, f32);
    t[{scalar_index("row"), {1, 2}}] = view(input("x", f32, {"N"}), {2}, {0});
    t[{all, 3}] *= 2;
    return t;
  });
  EXPECT_TRUE(near(found, {0, 1, 2, 6, 0, 9, 2, 6, 0, 1, 2, 6}));
}

TEST_P(Language, FillPaddingLetsARaggedTileBeCarried) {
  Values found = compute({1}, {{"x", array(f32, {70}, sequence(70))}}, [] {
    Tensor x = input("x", f32, {"N"});
    Tile sum = full({32}, 0, f32);
    for (Index i : loop(0, dim("N"), 32))
      sum += fill_padding(view(x, {32}, {i}), 0);
    return reduce_sum(sum, 0);
  });
  EXPECT_TRUE(near(found, {2415}));
}

TEST_P(Language, ATemporaryJoinsTwoLoopNests) {
  Array x = integers(f32, {70, 50}), out = blank(f32, {50, 70});
  run({{"x", x}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"M", "N"}), out = output("out", f32, {"N", "M"}), doubled = temporary(f32, x.shape());
    for (Index m : loop(0, dim("M"), 16))
      assemble(view(x, {16, all}, {m, 0}) * 2, {m, 0}, doubled);
    for (Index n : loop(0, dim("N"), 8))
      assemble(transpose(view(doubled, {all, 8}, {0, n})), {n, 0}, out);
  });
  Matrix source(x);
  EXPECT_TRUE(holds(out, Matrix(50, 70, [&](int64_t i, int64_t j) { return 2 * source(j, i); }).values));
}

TEST_P(Language, AReshapedTensorKeepsRowMajorOrderWhateverItsStrides) {
  Array transposed = array(f32, {6}, sequence(6)).as_strided({2, 3}, {1, 2});
  Values found = compute({3, 2}, {{"x", transposed}}, []() -> Tile { return reshape(input("x", f32), {-1, 2}); });
  EXPECT_TRUE(near(found, {0, 2, 4, 1, 3, 5}));
}

TEST_P(Language, AnOutputMayTakeItsShapeFromATile) {
  Array out = blank(f32, {3, 1});
  run({{"x", filled(f32, {3, 5}, 1)}, {"out", out}}, [] {
    Tile sums = reduce_sum(input("x", f32, {"M", "N"}), 1);
    require_at_most(sums.dim(0), 3, "at most three rows");
    assemble(sums, output("out", f32, sums.shape()));
  });
  EXPECT_TRUE(holds(out, {5, 5, 5}));
}

TEST_P(Language, TensorsMayBeEmptyOrOfRankZero) {
  Array out = blank(f32, {});
  run({{"x", blank(f32, {0})}, {"y", filled(f32, {}, 4)}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"N"}), y = input("y", f32, {});
    assemble(y + x.dim(0), output("out", f32, {}));
  });
  EXPECT_TRUE(holds(out, {4}));
}

TEST_P(Language, HintsChangeNoResult) {
  set_diagnostic_handler([](const Diagnostic &) {});
  Array a = integers(f16, {70, 300}), b = integers(f16, {300, 50});
  Values found = compute({70, 50}, {{"a", a}, {"b", b}}, [] {
    set_cube_tile_shapes({16, 48}, {24, 100}, {7, 7}, 3);
    set_vec_tile_shapes(3, 5);
    return matmul(input("a", f16, {"M", "K"}), input("b", f16, {"K", "N"}), f32);
  });
  set_diagnostic_handler({});
  EXPECT_TRUE(near(found, (Matrix(a) * Matrix(b)).values));
}

} // namespace
} // namespace tile::test
