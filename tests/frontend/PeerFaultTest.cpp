// Inputs on which other kernel compilers have given wrong answers. CastTest.cpp has those about rounding.
#include "tests/support/OnDevice.h"

#include <sys/mman.h>

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(PeerFaults);

TEST_P(PeerFaults, TheLastKTileIsNarrowerThanTheMatrixUnit) {
  for (auto [type, depth, step] : {std::tuple(f16, 200, 128), std::tuple(i8, 80, 48)}) {
    Values found = compute({64, 128}, {{"a", filled(type, {64, depth}, 1)}, {"b", filled(type, {depth, 128}, 1)}},
                           [type = type, step = step] {
                             Tensor a = input("a", type, {"M", "K"}), b = input("b", type, {"K", "N"});
                             Tile sum = full({64, 128}, 0, type == i8 ? i32 : f32);
                             for (Index k : loop(0, dim("K"), step))
                               sum += matmul(view(a, {64, step}, {0, k}), view(b, {step, 128}, {k, 0}), sum.dtype());
                             return sum;
                           });
    EXPECT_TRUE(near(found, Values(found.size(), depth)));
  }
}

TEST_P(PeerFaults, AScaleBlockIsSmallerThanTheLoadTile) {
  for (int64_t rows : {1, 50}) {
    Array out = blank(f32, {rows, 24});
    kernels::scaled_mm({{"a", filled(f4e2m1, {rows, 48}, 1)},
                        {"b", filled(f4e2m1, {24, 48}, 1)},
                        {"scale_a", filled(f8e4m3, {rows, 3}, 1)},
                        {"scale_b", filled(f8e4m3, {24, 3}, 1)},
                        {"out", out},
                        {"b_trans", true}});
    EXPECT_TRUE(holds(out, Values(out.size(), 48)));
  }
}

TEST_P(PeerFaults, NestedTailsLeaveTheirNeighboursAlone) {
  for (int outer : {6, 2}) {
    Array out = blank(f32, {16});
    run({{"x", array(f32, {16}, sequence(16))}, {"out", out}}, [&] {
      Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"});
      for (Index i : loop(0, dim("N"), outer)) {
        Tile part = view(x, {outer}, {i});
        for (Index j : loop(0, outer, 4))
          assemble(view(part, {4}, {j}), {i + j}, out);
      }
    });
    EXPECT_TRUE(holds(out, sequence(16)));
  }
}

TEST_P(PeerFaults, ValidRowsSurviveACastAndASum) {
  for (int rows : {3, 0}) {
    Values found = compute({8, 1}, {{"x", filled(bf16, {8, 256}, 1)}, {"rows", rows}}, [] {
      Tile x = cast(view(input("x", bf16), {8, 256}, {0, 0}, {scalar_index("rows"), all}), f32);
      return reduce_sum(x * x, 1);
    });
    Values expected(rows, 256);
    expected.resize(8, kNan);
    EXPECT_TRUE(near(found, expected));
  }
}

TEST_P(PeerFaults, PaddingJoinsNoReduction) {
  auto padded = [] { return view(input("x", f32), {32}, {0}); };
  EXPECT_TRUE(
      near(compute({1}, {{"x", array(f32, {3}, {-3, -1, -2})}}, [&] { return reduce_max(padded(), 0); }), {-1}));
  EXPECT_TRUE(near(compute({1}, {{"x", filled(f32, {3}, 0)}}, [&] { return reduce_sum(exp(padded()), 0); }), {3}));
}

TEST_P(PeerFaults, ASumOfAnyWidthCountsEveryLane) {
  EXPECT_TRUE(near(compute({1}, {}, [] { return reduce_sum(iota({48}, 0, f32) + 1, 0); }), {1176}));
  Kernel sum("sum", [] { assemble(reduce_sum(input("x", f32, {"N"}), 0), output("out", f32, {1})); });
  Array x = array(f32, {130}, sequence(130, 1)), out = blank(f32, {1});
  for (int width = 1; width <= 130; ++width) {
    sum({{"x", x.as_strided({width}, {1})}, {"out", out}});
    EXPECT_TRUE(holds(out, {width * (width + 1) * 0.5})) << width;
  }
}

TEST_P(PeerFaults, MaxPropagatesNanInEveryType) {
  for (DType type : {f32, f16, bf16, f8e4m3, f8e5m2}) {
    Values found = compute({4, 2}, {{"x", array(type, {4, 3}, {kNan, 1, 3, 1, kNan, 3, 1, 3, kNan, 1, 2, 3})}}, [] {
      Tile x = input("x", any, {4, 3});
      return where(iota({2}, 0) == 0, reduce_max(x, 1), max(max(x[{all, 0}], x[{all, 1}]), x[{all, 2}]));
    });
    EXPECT_TRUE(near(found, {kNan, kNan, kNan, kNan, kNan, kNan, 3, 3})) << name_of(type);
  }
}

TEST_P(PeerFaults, UnusedCacheSlotsMayHoldNan) {
  Matrix cache(32, 16, [](int64_t slot, int64_t) {
    return slot < 16 || slot > 18 ? kNan : slot == 18 ? 6 : slot - 15.0;
  });
  Array values = array(f16, {2, 16, 1, 16}, cache.values), out = blank(f16, {1, 1, 16});
  kernels::paged_attention({{"q", filled(f16, out.shape(), 0)},
                            {"k_cache", values},
                            {"v_cache", values},
                            {"page_table", array(i32, {1, 2}, {1, 0})},
                            {"lengths", filled(i32, {1}, 3)},
                            {"out", out}});
  EXPECT_TRUE(holds(out, Values(16, 3)));
}

TEST_P(PeerFaults, OffsetsPassThirtyTwoBits) {
  const int64_t rows = int64_t{40001} * 128, bytes = rows * 576;
  // Only the pages that are touched take memory. A GPU, simulated or not, reaches only memory of its own.
  std::shared_ptr<void> sparse(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
      [&](void *address) { munmap(address, bytes); });
  ASSERT_NE(sparse.get(), MAP_FAILED);
  bool wraps = GetParam() == "cpu" || GetParam() == "ref";
  Array memory = wraps ? Array::wrap(device(), i8, sparse.get(), {bytes}) : Array(device(), i8, {bytes});

  Array far = memory.as_strided({3, 4}, {int64_t{1} << 30, 1});
  run({{"x", array(i8, {3, 4}, sequence(12))}, {"out", far}},
      [] { assemble(input("x", i8, {"M", "N"}), output("out", i8, {"M", "N"})); });
  EXPECT_TRUE(holds(memory.as_strided({4}, {1}, int64_t{1} << 31), {8, 9, 10, 11}));

  memory.as_strided({4}, {1}, 2'949'120'000).copy_from(sequence(4, 1));
  Values found =
      compute({1, 4}, {{"src", memory.as_strided({rows, 576}, {576, 1})}, {"table", filled(i32, {1}, 40000)}},
              [] { return gather_in_l1(input("src", i8), full({1}, 0, i32), input("table", i32), 128, 4); });
  EXPECT_TRUE(near(found, {1, 2, 3, 4}));
}

TEST_P(PeerFaults, DivisionMeansTheSameFoldedAndAtRunTime) {
  const std::vector<std::array<int, 6>> cases{// a, b, a / b, a % b, floor, ceil
                                              {-7, 2, -3, -1, -4, -3},
                                              {7, -2, -3, 1, -4, -3},
                                              {-36, 5, -7, -1, -8, -7},
                                              {5, 0, 0, 0, 0, 0}};
  for (const auto &entry : cases)
    for (bool folded : {false, true}) {
      Array out = blank(i64, {5});
      run({{"a", entry[0]}, {"b", entry[1]}, {"out", out}}, [&] {
        Index a = scalar_index("a"), b = scalar_index("b"), trips = 0;
        if (folded)
          a = entry[0], b = entry[1];
        for ([[maybe_unused]] Index i : loop(5, 2))
          trips += 1;
        Tensor out = output("out", i64, {5});
        int at = 0;
        for (const Index &value : {a / b, a % b, floor_div(a, b), ceil_div(a, b), trips})
          out[{at++}] = value;
      });
      Values expected(entry.begin() + 2, entry.end());
      expected.push_back(0);
      EXPECT_TRUE(holds(out, expected));
    }
}

TEST_P(PeerFaults, FourBitValuesShareBytesSafely) {
  std::vector<uint8_t> codes;
  for (int i = 0; i < 128; i += 2)
    codes.push_back(i % 16 | (i + 1) % 16 << 4);
  Array x = fromBytes(f4e2m1, {128}, codes), copy = blank(f4e2m1, {128}), part = filled(f4e2m1, {6}, 6);
  run({{"x", x}, {"copy", copy}, {"part", part}}, [] {
    Tensor x = input("x", f4e2m1, {"N"});
    assemble(x, output("copy", f4e2m1, {"N"}));
    assemble(view(x, {3}, {2}), {1}, inout("part", f4e2m1, {6}));
  });
  EXPECT_EQ(copy.to_bytes(), x.to_bytes());
  EXPECT_TRUE(holds(part, {6, 1, 1.5, 2, 6, 6}));
}

TEST_P(PeerFaults, TheExtremeScalesAreNeitherZeroNorInfinity) {
  Array out = blank(f32, {2, 2});
  kernels::scaled_mm({{"a", filled(f8e4m3, {2, 32}, 2)},
                      {"b", filled(f8e4m3, {32, 2}, 1)},
                      {"scale_a", fromBytes(f8e8m0, {2, 1}, {0, 255})},
                      {"scale_b", fromBytes(f8e8m0, {2, 1}, {254, 253})},
                      {"out", out}});
  EXPECT_TRUE(holds(out, {64, 32, kNan, kNan}));
}

TEST_P(PeerFaults, AnEmptyGroupClearsItsAccumulator) {
  Array out = blank(f32, {4, 16, 16}), ones = filled(f16, {24, 16}, 1);
  run({{"x", ones}, {"sizes", array(i32, {4}, {0, 8, 0, 16})}, {"out", out}}, [] {
    Tensor x = input("x", f16, {"K", 16}), out = output("out", f32, {"G", 16, 16});
    for (Segment group : segments(input("sizes", i32, {"G"}))) {
      Tile rows = view(x, {all, all}, {group.start, 0}, {group.size, all});
      assemble(matmul(rows, rows, f32, {.a_trans = true}), {group.index, 0, 0}, out);
    }
  });
  EXPECT_TRUE(holds(out, Matrix(4, 256, [](int64_t g, int64_t) { return g % 2 * (g + 1) * 4; }).values));

  Array untouched = blank(f32, {24, 8});
  kernels::grouped_matmul(
      {{"x", ones}, {"w", filled(f16, {2, 8, 16}, 1)}, {"group_sizes", filled(i32, {2}, 0)}, {"out", untouched}});
  EXPECT_TRUE(holds(untouched, Values(untouched.size(), kNan)));
}

const Kernel copy("copy", [] { assemble(input("x", i32, {"M", "N"}), output("out", i32, {"M", "N"})); });

TEST_P(PeerFaults, StridesAndAlignmentAreNotAssumed) {
  Array memory = array(i32, {65}, sequence(65)), out = blank(i32, {2, 4});
  copy({{"x", memory.as_strided({2, 4}, {6, 1})}, {"out", out}});
  EXPECT_TRUE(holds(out, {0, 1, 2, 3, 6, 7, 8, 9}));
  for (int offset : {0, 1}) {
    out = blank(i32, {1, 64});
    copy({{"x", memory.as_strided({1, 64}, {64, 1}, offset)}, {"out", out}});
    EXPECT_TRUE(holds(out, sequence(64, offset)));
  }
}

TEST_P(PeerFaults, AliasedArgumentsAreRefused) {
  Array cell = filled(i32, {1, 1}, 1);
  EXPECT_TRUE(refused([&] { copy({{"x", cell}, {"out", cell}}); }, {"'x'", "'out'", "overlaps"}));
}

TEST_P(PeerFaults, ShortAndOffsetLoopsKeepEveryTrip) {
  Matrix steps(16 * 9, 16, [](int64_t row, int64_t) { return row % 16 ? 0 : row / 16; });
  Array x = array(f16, steps), ones = filled(f16, {16, 16}, 1);
  for (int trips = 0; trips <= 5; ++trips) {
    Values found = compute({16, 16}, {{"x", x}, {"ones", ones}, {"n", trips}}, [] {
      Tensor x = input("x", f16, {"K", 16}), ones = input("ones", f16, {16, 16});
      Tile sum = full({16, 16}, 0, f32);
      for (Index i : loop(3, 3 + scalar_index("n")))
        sum += matmul(ones, view(x, {16, 16}, {16 * i, 0}), f32);
      return sum;
    });
    EXPECT_TRUE(near(found, Values(256, std::array{0, 3, 7, 12, 18, 25}[trips]))) << trips;
  }
}

TEST_P(PeerFaults, AValueIsReadBeforeItsSuccessorArrives) {
  Array out = blank(f32, {3});
  run({{"x", array(f32, {3}, {1, 2, 3})}, {"out", out}}, [] {
    Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"});
    Tile held = full({1}, 10, f32);
    for (Index i : loop(0, dim("N"))) {
      out[{i}] = held;
      held = fill_padding(x[{i}], 0);
    }
  });
  EXPECT_TRUE(holds(out, {10, 1, 2}));
}

TEST_P(PeerFaults, TwoMatmulsShareACarriedAccumulator) {
  Values found = compute({128, 128}, {{"ones", filled(f16, {128, 256}, 1)}, {"twos", filled(f16, {128, 256}, 2)}}, [] {
    Tensor ones = input("ones", f16, {128, "K"}), twos = input("twos", f16, {128, "K"});
    Tile sum = full({128, 128}, 0, f32);
    for (Index k : loop(0, dim("K"), 64))
      for (const Tensor &b : {ones, twos})
        sum += matmul(ones[{all, {k, 64}}], b[{all, {k, 64}}], f32, {.b_trans = true});
    return sum;
  });
  EXPECT_TRUE(near(found, Values(found.size(), 768)));
}

TEST_P(PeerFaults, ScratchIsReadBeforeItIsCleared) {
  Array out = blank(f32, {3, 64, 64});
  run({{"out", out}}, [] {
    Tensor out = output("out", f32, {"N", 64, 64});
    for (Index i : loop(0, dim("N"))) {
      Tensor scratch = temporary(f32, {64, 64});
      scratch[{all, all}] = 7;
      Tile turned = transpose(scratch);
      scratch[{all, all}] = 0;
      out[{i, all, all}] = turned + scratch;
    }
  });
  EXPECT_TRUE(holds(out, Values(out.size(), 7)));
}

TEST_P(PeerFaults, AnEditedConstantIsAnotherKernel) {
  for (double constant : {123.0, 1234.0, 0.0, -0.0}) {
    double found = compute({1}, {}, [&] { return full({1}, constant, f32); })[0];
    EXPECT_EQ(found, constant);
    EXPECT_EQ(std::signbit(found), std::signbit(constant));
  }
}

} // namespace
} // namespace tile::test
