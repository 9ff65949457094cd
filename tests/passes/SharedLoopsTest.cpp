// Statements and reductions that share their loops, and loops whose iterations only data can tell apart.
#include "tests/support/OnDevice.h"
#include "tile/shapes.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(SharedLoops);

const Kernel exchange("exchange", [] {
  Tensor a = inout("a", f32, {"M", "N"}), b = inout("b", f32, {"M", "N"}), c = inout("c", f32, {"M", "N"});
  Tile first = a, second = b, third = c;
  assemble(second, a);
  assemble(third * 2 + first, b);
  assemble(first, c);
});

TEST_P(SharedLoops, StoresInPlaceSeeWhatWasThereBefore) {
  for (const Sizes &sizes : {Sizes{3, 5}, {2, 9001}})
    EXPECT_TRUE(agreesWithRef(exchange,
                              {{"a", integers(f32, sizes)}, {"b", integers(f32, sizes)}, {"c", integers(f32, sizes)}}));
}

TEST_P(SharedLoops, StoresInPlaceThatNeedOtherElementsToo) {
  Kernel kernel("shifted", [] {
    Tensor a = inout("a", f32, {"N"}), b = inout("b", f32, {"N"});
    Tile first = a, next = fill_padding(view(a, {"N"}, {1}), 0), second = b;
    assemble(second, a);
    assemble(first + next, b);
  });
  EXPECT_TRUE(agreesWithRef(kernel, {{"a", integers(f32, {9001})}, {"b", integers(f32, {9001})}}));
}

TEST(SharedLoopCode, UpdatesSeveralTensorsInOneLaunchWithNoCopy) {
  Array matrix = describe_array(f32, {4096, 4096});
  std::string code = exchange.emit("scheduled", "sm_90a", {{"a", matrix}, {"b", matrix}, {"c", matrix}});
  EXPECT_EQ(code.find("tile.temporary"), std::string::npos);
  EXPECT_EQ(code.find("tile.launch"), code.rfind("tile.launch"));
}

TEST_P(SharedLoops, ReductionsRideOnAStoreAndOnEachOther) {
  Kernel kernel("riders", [] {
    Tensor x = input("x", f32, {"M", "A", "N"}), out = output("out", f32, x.shape()),
           totals = output("totals", f32, {"M", 1, 1});
    for (Index m : loop(0, dim("M"), 1)) {
      Tile block = view(x, {1, all, all}, {m, 0, 0}) * 2;
      assemble(block + 1, {m, 0, 0}, out);
      assemble(reduce_sum(reduce_sum(block, 2), 1) + reduce_max(reduce_max(block, 1), 2), {m, 0, 0}, totals);
    }
  });
  for (const Sizes &sizes : {Sizes{2, 3, 9001}, {2, 300, 70}})
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, sizes)}}));
}

TEST_P(SharedLoops, TheFirstOfEqualExtremesOfALongRow) {
  Kernel kernel("extremes", [] {
    Tensor x = input("x", f32, {"M", "N"});
    assemble(argmax(x, 1), output("greatest", i64, {"M", 1}));
    assemble(argmin(x, 1), output("least", i64, {"M", 1}));
  });
  const int64_t length = 9001;
  Matrix x(5, length, [](int64_t i, int64_t j) {
    return std::array{static_cast<double>(j % 4500), j < 5000 ? -0.0 : 0.0, j % 4000 == 3999 ? kNan : kInf, -kInf,
                      static_cast<double>(-j)}[i];
  });
  EXPECT_TRUE(agreesWithRef(kernel, {{"x", array(f32, x)}}));
}

TEST_P(SharedLoops, ASoftmaxOfWholeRowsOfScoresComputesThemTwice) {
  Kernel kernel("attention", [] {
    Tensor q = input("q", bf16, {64, 32}), k = input("k", bf16, {"T", 32}), v = input("v", bf16, {"T", 32});
    Tile scores = matmul(q, k, f32, {.b_trans = true}) / 8, weights = exp(scores - reduce_max(scores, 1));
    assemble(matmul(cast(weights, bf16), v, f32) / reduce_sum(weights, 1), output("out", f32, {64, 32}));
  });
  Arguments arguments{{"q", random(bf16, {64, 32})}, {"k", random(bf16, {1100, 32})}, {"v", random(bf16, {1100, 32})}};
  auto counts = countDuring([&] { EXPECT_TRUE(agreesWithRef(kernel, arguments, 2e-3)); });
  if (GetParam() == "sim:sm_90a")
    EXPECT_LT(counts["matrix flops"], 4 * 2 * 64 * 1100 * 32);
}

TEST_P(SharedLoops, ABiasOfScoresIsHeldUntilItHasBeenRead) {
  Kernel kernel("biased", [] {
    Tensor q = input("q", bf16, {"M", 32}), k = input("k", bf16, {"T", 32}), bias = input("bias", bf16, {"M", "T"});
    Tensor out = output("out", f32, {"M", 32});
    for (Index m : loop(0, dim("M"), 64)) {
      Tile sum = full({64, 32}, 0, f32);
      for (Index t : loop(0, dim("T"), 128)) {
        Tile keys = view(k, {128, 32}, {t, 0});
        Tile scores = matmul(view(q, {64, 32}, {m, 0}), keys, f32, {.b_trans = true}) + view(bias, {64, 128}, {m, t});
        sum += matmul(cast(clamp(scores, -4, 4), bf16), keys, f32);
      }
      assemble(sum, {m, 0}, out);
    }
  });
  EXPECT_TRUE(agreesWithRef(
      kernel,
      {{"q", integers(bf16, {100, 32})}, {"k", integers(bf16, {904, 32})}, {"bias", integers(bf16, {100, 904})}}));
}

TEST_P(SharedLoops, PlacesThatAreTheIndexOverAPartOfItsStep) {
  Kernel kernel("halves", [] {
    Tensor out = output("out", i32, {"N"});
    int divisor = static_cast<int>(option("divisor", 2));
    for (Index i : loop(0, 2 * dim("N"), 8))
      assemble(full({4}, i, i32), {i / divisor}, out);
  });
  for (int64_t divisor : {2, 3, 4, 16})
    EXPECT_TRUE(agreesWithRef(kernel, {{"out", blank(i32, {101})}, {"divisor", divisor}}));
}

TEST_P(SharedLoops, RowsOfAProductThatAreSplitToBeStored) {
  Kernel kernel("pixels", [] {
    Tensor x = input("x", bf16, {64, 32}), w = input("w", bf16, {32, "F"}),
           out = output("out", f32, {2, "H", "W", "F"});
    for (Index top : loop(-3, dim("H"), 4))
      for (Index left : loop(0, dim("W"), 16))
        assemble(reshape(matmul(x, view(w, {32, 32}, {0, 0}), f32) + top, {4, 16, 32}), {1, top, left, 0}, out);
  });
  EXPECT_TRUE(agreesWithRef(
      kernel, {{"x", integers(bf16, {64, 32})}, {"w", integers(bf16, {32, 24})}, {"out", blank(f32, {2, 6, 19, 24})}}));
}

TEST_P(SharedLoops, BatchesOfComputedOperandsAndTheirSums) {
  Kernel kernel("distances", [] {
    Tensor a = input("a", bf16, {"B", "M", "K"}), b = input("b", bf16, {"B", "N", "K"});
    Tile left = max(a, 0), product = matmul(left, b, f32, {.b_trans = true});
    assemble(reduce_sum(left * left, 2) - 2 * product + transpose(reduce_sum(b, 2)),
             output("out", f32, {"B", "M", "N"}));
  });
  EXPECT_TRUE(agreesWithRef(kernel, {{"a", integers(bf16, {2, 70, 328})}, {"b", integers(bf16, {2, 20, 328})}}));
}

TEST_P(SharedLoops, MatricesThatAreInterleaved) {
  Kernel kernel("planes", [] {
    Tensor a = input("a", bf16, {"M", "K", "C"}), b = input("b", bf16, {"K", "N", "C"});
    assemble(matmul(transpose(a, {2, 0, 1}), transpose(b, {2, 0, 1}), f32), output("out", f32, {"C", "M", "N"}));
  });
  EXPECT_TRUE(agreesWithRef(kernel, {{"a", integers(bf16, {70, 40, 3})}, {"b", integers(bf16, {40, 20, 3})}}));
}

TEST_P(SharedLoops, TheHalvesOfAJoinedOperand) {
  Kernel kernel("joined", [] {
    Tile both = concat(input("a", bf16, {"M", "A"}), input("b", bf16, {"M", "B"}), 1);
    assemble(matmul(both, input("w", bf16, {dim("A") + dim("B"), 16}), f32), output("out", f32, {"M", 16}));
    assemble(both, output("copy", bf16, {"M", dim("A") + dim("B")}));
  });
  for (int64_t first : {272, 275})
    EXPECT_TRUE(agreesWithRef(kernel, {{"a", integers(bf16, {70, first})},
                                       {"b", integers(bf16, {70, 96})},
                                       {"w", integers(bf16, {first + 96, 16})}}));
}

TEST_P(SharedLoops, ABorderAndItsMiddle) {
  Kernel kernel("padded", [] {
    Tensor x = input("x", f32, {"H", "W"}), out = output("out", f32, {dim("H") + 3, dim("W") + 2});
    assemble(full(out.shape(), 7, f32), out);
    assemble(x, {2, 1}, out);
  });
  for (const Sizes &sizes : {Sizes{5, 7}, {70, 304}, {0, 3}})
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, sizes)}}));
}

const Kernel windows("windows", [] {
  Tensor bounds = input("bounds", i32, {"G"}), out = output("out", i32, {"N"});
  for (Index g : loop(0, dim("G") - 1, 1)) {
    Index begin = read_index(bounds, {g}), end = read_index(bounds, {g + 1});
    for (Index i : loop(begin, end, 16))
      assemble(view(full({16}, g, i32), {16}, {0}, {end - i}), {i}, out);
  }
});

TEST_P(SharedLoops, WindowsFromDataAreWrittenInOrderIfTheyOverlap) {
  for (const Values &bounds :
       {Values{0, 40, 40, 47, 100}, {0, 90, 10, 60, 5, 30}, {50, 100, 0, 50}, {-20, 30, 500}, {7}})
    EXPECT_TRUE(
        agreesWithRef(windows, {{"bounds", array(i32, {std::ssize(bounds)}, bounds)}, {"out", blank(i32, {100})}}));
}

TEST_P(SharedLoops, PlacesInAMixedRadix) {
  Kernel kernel("pixels", [] {
    input("sizes", i8, {"A", "B"});
    Tensor out = output("out", i32, {dim("A") * dim("B"), 4});
    for (Index a : loop(0, dim("A"), 1))
      for (Index b : loop(0, dim("B") + option("beyond", 0), 1))
        assemble(full({4}, a * 100 + b, i32), {a * dim("B") + b, 0}, out);
  });
  for (int64_t beyond : {0, 1})
    EXPECT_TRUE(agreesWithRef(kernel, {{"sizes", integers(i8, {9, 7})}, {"beyond", beyond}}));
}

} // namespace
} // namespace tile::test
