// Faults that random programs found, each cut down to its cause.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(RandomFindings);

TEST_P(RandomFindings, ANegativeIndexScattersNothingWhateverTheOffset) {
  Array out = filled(f32, {4}, 0);
  run({{"at", array(i32, {2}, {-1, 1})}, {"out", out}},
      [] { scatter(full({2}, 7, f32), input("at", i32, {2}), 0, {2}, output("out", f32, {4})); });
  EXPECT_TRUE(holds(out, {0, 0, 0, 7}));
}

TEST_P(RandomFindings, ALoopMayHaveNoTripsInItsText) {
  Array out = filled(f32, {2}, 3);
  run({{"out", out}}, [] {
    Tensor target = output("out", f32, {2});
    for (Index i : loop(0, 0))
      assemble(full({1}, 7, f32), {i}, target);
  });
  EXPECT_TRUE(holds(out, {3, 3}));
}

TEST_P(RandomFindings, ACarriedIndexMayServeOnlyAsTheBoundOfAnotherLoop) {
  Array out = filled(f32, {5}, 0);
  run({{"ends", array(i32, {2}, {1, 4})}, {"out", out}}, [] {
    Tensor ends = input("ends", i32, {"G"}), target = output("out", f32, {5});
    Index first = 0;
    for (Index group : loop(0, dim("G"))) {
      Index end = read_index(ends, {group});
      for (Index row : loop(first, end))
        assemble(full({1}, 7, f32), {row}, target);
      first = end;
    }
  });
  EXPECT_TRUE(holds(out, {7, 7, 7, 7, 0}));
}

TEST_P(RandomFindings, ALoopMayReshapeThePrefixOfItsTemporary) {
  Array out = blank(f32, {5, 2, 2});
  run({{"x", array(f32, {5, 6}, sequence(30))}, {"out", out}}, [] {
    Tensor x = input("x", f32, {5, 6}), target = output("out", f32, {5, 2, 2});
    for (Index i : loop(0, 5)) {
      Tensor row = temporary(f32, {6});
      assemble(view(x, {6}, {i, 0}), row);
      assemble(reshape(row, {2, 2}), {i, 0, 0}, target);
    }
  });
  EXPECT_TRUE(holds(out, {0, 1, 2, 3, 6, 7, 8, 9, 12, 13, 14, 15, 18, 19, 20, 21, 24, 25, 26, 27}));
}

TEST_P(RandomFindings, ACarriedBoxMayBeHardToReasonAbout) {
  Array out = blank(f32, {3});
  run({{"x", filled(f32, {1, 1}, 2)}, {"y", filled(f32, {3}, 1)}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"A", "A"}), y = input("y", f32, {"N"}), target = output("out", f32, {"N"});
    for (Index i : loop(0, dim("N"), 4)) {
      Tile first = concat(view(x, {all}, {i / 4, 0}), full({2}, 3, f32), 0), carried = first;
      for ([[maybe_unused]] Index trip : loop(0, 2))
        carried = carried * first + y;
      assemble(carried, target);
    }
  });
  EXPECT_TRUE(holds(out, {11, 31, 31}));
}

TEST_P(RandomFindings, SwappedOperandsMayHaveADepthOfOne) {
  Array out = blank(f32, {2, 2});
  run({{"a", array(f16, {2, 1}, {1, 2})}, {"b", array(f4e2m1, {1, 2}, {3, 4})}, {"out", out}, {"schedule", "swap=1"}},
      [] { assemble(matmul(input("a", f16, {2, 1}), input("b", f4e2m1, {1, 2}), f32), output("out", f32, {2, 2})); });
  EXPECT_TRUE(holds(out, {3, 4, 6, 8}));
}

TEST_P(RandomFindings, AMatmulMayTakeATileThatWasCarriedBesideAnIndex) {
  Array out = blank(f32, {2, 2});
  run({{"sizes", array(i32, {2}, {1, 2})}, {"out", out}}, [] {
    Tile count = full({2, 2}, 0, f32);
    for (auto [group, start, size] : segments(input("sizes", i32, {2})))
      count += cast(start + size, f32);
    assemble(matmul(count, count, f32), output("out", f32, {2, 2}));
  });
  EXPECT_TRUE(holds(out, {32, 32, 32, 32}));
}

TEST_P(RandomFindings, ACarriedIndexIsNotAlignedAsItsLoopsStepIs) {
  Array out = filled(f32, {2, 1024}, 0);
  run({{"x", array(f32, {2048}, sequence(2048))}, {"out", out}}, [] {
    Tensor x = input("x", f32, {2048}), target = output("out", f32, {2, 1024});
    Index at = 1;
    for (Index i : loop(0, 32, 16)) {
      assemble(view(x, {1024}, {at}), {i / 16, 0}, target);
      at += 2;
    }
  });
  EXPECT_TRUE(holds(out, Matrix(2, 1024, [](int64_t i, int64_t j) { return 1 + 2 * i + j; }).values));
}

TEST_P(RandomFindings, AnAccumulatorOfZerosIsNotAlsoAnOperandOfZeros) {
  Array out = blank(f32, {4, 4});
  run({{"x", filled(bf16, {4, 4}, 1)}, {"y", filled(bf16, {4, 4}, 2)}, {"out", out}}, [] {
    Tensor x = input("x", bf16, {4, 4}), y = input("y", bf16, {4, 4});
    Tile sum = full({4, 4}, 0, f32);
    when(1, [&] { sum += matmul(x + y, x, f32); });
    assemble(sum, output("out", f32, {4, 4}));
  });
  EXPECT_TRUE(holds(out, Values(16, 12)));
}

TEST_P(RandomFindings, AnAccumulatorThatEachIterationComputesAnew) {
  Arguments arguments{{"x", filled(f32, {16, 4, 16}, 1)},
                      {"y", filled(bf16, {16, 4}, 2)},
                      {"z", filled(bf16, {4, 16}, 2)},
                      {"times", 3}};
  Values found = compute({16, 16}, arguments, [] {
    Tensor x = input("x", f32, {16, 4, 16}), y = input("y", bf16, {16, 4}), z = input("z", bf16, {4, 16});
    Tile last = full({16, 16}, 0, f32);
    for ([[maybe_unused]] Index i : loop(0, scalar_index("times")))
      last = squeeze(reduce_sum(x, 1), 1) + matmul(y, z, f32);
    return last;
  });
  EXPECT_TRUE(near(found, Values(256, 20)));
}

TEST_P(RandomFindings, AnEmptyOutputMayHaveAnyStrides) {
  Array memory = filled(f32, {28}, 5);
  run({{"x", filled(f32, {4, 4}, 1)}, {"out", memory.as_strided({0, 4}, {7, 1})}}, [] {
    Tensor x = input("x", f32, {4, 4});
    Tensor out = output("out", f32, {0, 4});
    when(1, [&] { assemble(matmul(x, x, f32), out); });
  });
  EXPECT_TRUE(holds(memory, Values(28, 5)));
}

} // namespace
} // namespace tile::test
