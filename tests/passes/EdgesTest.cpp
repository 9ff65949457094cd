// Valid boxes at both ends of a tensor, and through code that does not run.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Edges);

TEST_P(Edges, AStencilKeepsItsHalo) {
  Array x = array(f32, {10}, sequence(10, 1)), out = blank(f32, {10});
  run({{"x", x}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"});
    for (Index i : loop(0, dim("N"), 4))
      assemble(fill_padding(view(x, {4}, {i - 1}), 0) + fill_padding(view(x, {4}, {i + 1}), 0), {i}, out);
  });
  EXPECT_TRUE(holds(out, {2, 4, 6, 8, 10, 12, 14, 16, 18, 9}));
}

TEST_P(Edges, AViewIsValidWhereItLiesInside) {
  Arguments arguments{{"x", array(f32, {2, 3}, sequence(6, 1))}, {"at", -1}};
  auto shifted = [] { return view(input("x", f32, {"R", "C"}), {3, 5}, {scalar_index("at"), -1}); };
  EXPECT_TRUE(near(compute({3, 5}, arguments, shifted),
                   {kNan, kNan, kNan, kNan, kNan, kNan, 1, 2, 3, kNan, kNan, 4, 5, 6, kNan}));
  EXPECT_TRUE(near(compute({3, 1}, arguments, [&] { return reduce_sum(shifted(), 1); }), {kNan, 6, 15}));
  EXPECT_TRUE(near(compute({1}, arguments,
                           [&] {
                             Tile t = shifted();
                             return full({1}, 0, i64) + 10 * valid_start(t, 1) + valid_extent(t, 1);
                           }),
                   {13}));
}

TEST_P(Edges, AssembleClipsAtBothEnds) {
  Array out = filled(f32, {3}, 0);
  run({{"out", out}, {"at", -2}},
      [] { assemble(cast(iota({8}, 0), f32), {scalar_index("at")}, output("out", f32, {"N"})); });
  EXPECT_TRUE(holds(out, {2, 3, 4}));
}

TEST_P(Edges, AMatmulSumsOnlyWhatIsValid) {
  Array a = integers(bf16, {70, 72}), b = integers(bf16, {40, 48}), out = blank(f32, {70, 48});
  run({{"a", a}, {"b", b}, {"out", out}}, [] {
    Tensor a = input("a", bf16, {"M", "K"}), b = input("b", bf16, {"L", "N"});
    Tile product = matmul(view(a, {128, 64}, {-8, 0}), view(b, {64, 48}, {-16, 0}), f32);
    assemble(product, {-8, 0}, output("out", f32, {"M", "N"}));
  });
  Matrix left(a);
  EXPECT_TRUE(holds(out, (Matrix(70, 40, [&](int64_t i, int64_t k) { return left(i, k + 16); }) * Matrix(b)).values));
}

TEST_P(Edges, CodeThatDoesNotRunChangesNoBox) {
  for (int runs : {0, 1}) {
    Arguments arguments{{"x", filled(f32, {4}, 1)}, {"y", filled(f32, {2}, 5)}, {"runs", runs}};
    Values expected = runs ? Values{6, 6, kNan, kNan} : Values{1, 1, 1, 1};
    for (bool branches : {false, true}) {
      auto body = [=] {
        Tile sum = view(input("x", f32, {"N"}), {4}, {0});
        Tensor y = input("y", f32, {"M"});
        auto add = [&] { sum += view(y, {4}, {0}); };
        if (branches)
          when(scalar_index("runs") > 0, add);
        else
          for ([[maybe_unused]] Index i : loop(0, scalar_index("runs")))
            add();
        return sum;
      };
      EXPECT_TRUE(near(compute({4}, arguments, body), expected)) << runs << (branches ? ", branch" : ", loop");
    }
  }
}

TEST_P(Edges, AnOffsetThatWrapsIsWhereItWrapsTo) {
  Array out = filled(f32, {8}, 0), p = blank(i64, {1});
  p.copy_from(Sizes{(int64_t{1} << 60) - 1});
  run({{"out", out}, {"p", p}}, [] {
    // It wraps to -16.
    Index offset = max(read_index(input("p", i64, {1}), {0}), 0) * 16;
    assemble(cast(iota({18}, 0), f32), {offset}, output("out", f32, {"N"}));
  });
  EXPECT_TRUE(holds(out, {16, 17, 0, 0, 0, 0, 0, 0}));
}

TEST_P(Edges, AHashKeepsItsSign) {
  constexpr int64_t kFactor = 6364136223846793005, kCount = 12;
  Array out = blank(f32, {kCount});
  run({{"out", out}}, [] {
    Tensor out = output("out", f32, {"N"});
    for (Index i : loop(0, dim("N")))
      assemble(cast(full({1}, 0, i64) + i * kFactor % 7, f32), {i}, out);
  });
  Values expected;
  for (uint64_t i = 0; i < kCount; ++i)
    expected.push_back(static_cast<double>(static_cast<int64_t>(i * kFactor) % 7));
  EXPECT_TRUE(holds(out, expected));
}

TEST_P(Edges, IterationsThatWrapOntoOnePlaceRunInOrder) {
  Array out = filled(f32, {1}, 0);
  run({{"out", out}}, [] {
    Tensor out = inout("out", f32, {"N"});
    for (Index i : loop(0, 64)) {
      Index at = i * (int64_t{1} << 31) * (int64_t{1} << 31);
      assemble(view(out, {1}, {at}) + 1, {at}, out);
    }
  });
  EXPECT_TRUE(holds(out, {16}));
}

TEST(Hazards, ConflictingIterationsAreAnErrorOnTheReference) {
  Array out(Device("ref"), f32, {8});
  Kernel shifts("shifts", [] {
    Tensor out = inout("out", f32, {"N"});
    for (Index i : parallel_loop(0, dim("N")))
      assemble(view(out, {1}, {i}) + 1, {i + 1}, out);
  });
  EXPECT_TRUE(refused([&] { shifts({{"out", out}}); }, {"EdgesTest.cpp", "parallel_loop", "conflict"}));

  Kernel("adds", [] {
    Tensor out = inout("out", f32, {"N"});
    for ([[maybe_unused]] Index i : parallel_loop(0, 3))
      atomic_add(full({1}, 1, f32), {0}, out);
  })({{"out", out}});
  EXPECT_EQ(valuesOf(out)[0], 3);
}

TEST(Hazards, AReadOfWhatNothingWroteIsAnErrorOnTheReference) {
  Array out(Device("ref"), f32, {8});
  Kernel halves("halves", [] {
    Tensor scratch = temporary(f32, {8});
    assemble(full({4}, 1, f32), scratch);
    assemble(view(scratch, {8}, {0}, {scalar_index("count")}), output("out", f32, {8}));
  });
  halves({{"out", out}, {"count", 4}});
  EXPECT_EQ(valuesOf(out)[3], 1);
  EXPECT_TRUE(refused([&] { halves({{"out", out}, {"count", 5}}); }, {"EdgesTest.cpp", "[4]", "nothing has written"}));
}

} // namespace
} // namespace tile::test
