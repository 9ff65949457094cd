// Every schedule gives the same sums. The data are whole numbers, so the order of summation does not show.
#include "tests/programs/General.h"
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

#include <regex>

namespace tile::test {
namespace {

class Schedules : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, Schedules, testing::Values("sim:sm_86", "sim:sm_90a", "cuda"), deviceTestName);

constexpr std::array kSwapped{"swap=1,rows=64,columns=16,depth=512", "swap=1,rows=128,columns=128,depth=128"};

/// The first `depth` columns, which keep the alignment of the whole, so that every depth is one variant's.
Array narrowed(const Array &matrix, int64_t depth) {
  return matrix.as_strided({matrix.shape()[0], depth}, matrix.strides());
}

TEST_P(Schedules, EveryIterationCountFromNoneToPastTheRing) {
  Array a = integers(bf16, {300, 720}), b = integers(bf16, {72, 720});
  for (int stages : {1, 2, 3, 8})
    for (std::string tile : {"rows=64,columns=32,cluster=1", "rows=128,columns=64,cluster=2"})
      for (int iterations = 0; iterations <= stages + 2; ++iterations) {
        std::string schedule = tile + ",stages=" + std::to_string(stages);
        int64_t depth = std::max(64 * iterations - 8, 0);
        Array out = blank(f32, {300, 72}), left = narrowed(a, depth), right = narrowed(b, depth);
        kernels::matmul({{"a", left}, {"b", right}, {"out", out}, {"b_trans", true}, {"schedule", schedule}});
        Values expected = iterations ? (Matrix(left) * Matrix(right).transposed()).values : Values(out.size(), 0);
        EXPECT_TRUE(holds(out, expected)) << schedule << ", K = " << depth;
      }
}

TEST_P(Schedules, TileShapesInEachTypeAndStorageOrder) {
  for (DType type : {bf16, f8e4m3, i8})
    for (bool transposed : {false, true}) {
      Array a = integers(type, {272, 288}), b = integers(type, transposed ? Sizes{528, 288} : Sizes{288, 528});
      Values expected = (Matrix(a) * (transposed ? Matrix(b).transposed() : Matrix(b))).values;
      for (const char *schedule :
           {"rows=128,columns=256,cluster=2", "rows=128,columns=208,cluster=2,band=2",
            "rows=64,columns=96,cluster=1,depth=128", "rows=128,columns=48,cluster=2,depth=32"}) {
        Array out = blank(type == i8 ? i32 : bf16, {272, 528});
        kernels::matmul({{"a", a}, {"b", b}, {"out", out}, {"b_trans", transposed}, {"schedule", schedule}});
        EXPECT_TRUE(holds(out, expected)) << name_of(type) << ", " << schedule << ", b_trans " << transposed;
      }
    }
}

// The results leave in slabs of 64, 32, 16 and 8 rows, and the last tile may be cut in any of them.
TEST_P(Schedules, SwappedTilesOfAnyMultipleOfEightRows) {
  Array b = integers(bf16, {200, 136}, -1, 1), bias = integers(bf16, {200});
  for (int64_t width : {8, 24, 72, 120, 200})
    for (int64_t rows : {width, 2 * width - 3})
      for (const char *rest : {",rows=128,cluster=1", ",rows=64,stream=1", ",rows=128,cluster=2"}) {
        std::string schedule = "swap=1,columns=" + std::to_string(width) + rest;
        EXPECT_TRUE(agreesWithRef(
            kernels::quant_linear,
            {{"x", integers(bf16, {rows, 136}, -1, 1)}, {"w", b}, {"bias", bias}, {"schedule", schedule}}))
            << schedule << ", " << rows << " rows";
      }
}

TEST(DefaultSchedules, FitTilesToTheRowsWhereThatSavesTime) {
  for (auto [rows, shape] : {std::pair(1, "m64n8k16"), {144, "m64n144k16"}, {197, "m64n200k16"}, {300, "m64n160k16"}}) {
    Arguments arguments{
        {"a", describe_array(bf16, {rows, 4096})}, {"b", describe_array(bf16, {14336, 4096})}, {"b_trans", true}};
    EXPECT_NE(kernels::matmul.emit("asm", "sm_90a", arguments).find(shape), std::string::npos) << rows;
  }
}

TEST_P(Schedules, WeightsDecodedInRegisters) {
  struct Format {
    DType left, right, scale;
  };
  for (auto [left, right, scale] : {Format{bf16, f8e4m3, f8e8m0}, Format{bf16, f4e2m1, f8e8m0},
                                    Format{bf16, f4e2m1, f8e4m3}, Format{f16, i4, f32}, Format{f16, f4e2m1, f32}})
    for (int64_t depth : {1024, 608, 598}) {
      int64_t block = scale_block(scale), blocks = (depth + block - 1) / block;
      Array a = integers(left, {19, depth}), b = integers(right, {80, depth});
      // The scales past the end of each row are NaN.
      Array scales = narrowed(blank(scale, {80, 80}), blocks);
      scales.copy_from(valuesOf(integers(f32, {80, blocks}, 1, 2)));
      for (const char *schedule : kSwapped) {
        Array out = blank(f32, {19, 80});
        kernels::scaled_mm(
            {{"a", a}, {"b", b}, {"scale_b", scales}, {"out", out}, {"b_trans", true}, {"schedule", schedule}});
        EXPECT_TRUE(holds(out, (Matrix(a) * Matrix(b).scaled(Matrix(scales), block).transposed()).values))
            << name_of(right) << " with scales of " << name_of(scale) << ", K = " << depth << ", " << schedule;
      }
    }
}

TEST_P(Schedules, WeightsThatTheProgramDecodes) {
  // The last block of K has no scale, so its index is out of range and gives zero.
  Kernel decoding("decoding", [] {
    Tensor w = input("w", i8, {"N", "K"}), scales = input("scales", f32, {"N", "B"});
    Tile weights = cast(w, f32) * gather(scales, iota({1, "K"}, 1) / option("block", 0), 1);
    assemble(matmul(input("x", f16, {"M", "K"}), cast(weights, f16), f32, {.b_trans = true}),
             output("out", f32, {"M", "N"}));
  });
  const int64_t depth = 1136;
  Array x = integers(f16, {19, depth}), w = integers(i8, {80, depth});
  for (int64_t block : {32, 96, 256}) {
    Array scales = narrowed(blank(f32, {80, 40}), depth / block);
    scales.copy_from(valuesOf(integers(f32, scales.shape(), 1, 2)));
    Matrix codes(w), factors(scales);
    Matrix weights(depth, 80, [&](int64_t k, int64_t n) {
      return k / block < factors.columns ? codes(n, k) * factors(n, k / block) : 0;
    });
    for (const char *schedule : {kSwapped[0], kSwapped[1], "default"}) {
      Array out = blank(f32, {19, 80});
      decoding({{"x", x}, {"w", w}, {"scales", scales}, {"out", out}, {"block", block}, {"schedule", schedule}});
      EXPECT_TRUE(holds(out, (Matrix(x) * weights).values)) << "blocks of " << block << ", " << schedule;
    }
  }
}

TEST_P(Schedules, IntegerWeightsAreConvertedInEachPartOfK) {
  Kernel shifted("shifted", [] {
    Tensor x = input("x", f16, {"M", "K"});
    Tile w = input("w", i8, {"N", "K"});
    assemble(given("scales") ? scaled_mm(x, w ^ 1, f32, {}, input("scales", f32, {"N", "B"}), {.b_trans = true})
                             : matmul(x, w ^ 1, f32, {.b_trans = true}),
             output("out", f32, {"M", "N"}));
  });
  // Past the end of K lie NaN on the left, and codes that are not zero on the right.
  const int64_t depth = 1100;
  Array x = narrowed(blank(f16, {7, 1200}), depth), w = narrowed(integers(i8, {80, 1200}), depth);
  x.copy_from(valuesOf(integers(f16, x.shape())));
  Array scales = integers(f32, {80, 9}, 1, 2);
  Matrix codes(w), weights(80, depth, [&](int64_t n, int64_t k) { return static_cast<int>(codes(n, k)) ^ 1; });
  for (bool isScaled : {false, true})
    for (int64_t parts : {1, 3}) {
      Array out = blank(f32, {7, 80});
      Arguments arguments{
          {"x", x}, {"w", w}, {"out", out}, {"schedule", kSwapped[0] + (",split=" + std::to_string(parts))}};
      if (isScaled)
        arguments.emplace_back("scales", scales);
      PreparedLaunch launch = shifted.prepare(arguments);
      launch();
      Matrix right = isScaled ? weights.scaled(Matrix(scales), 128) : weights;
      EXPECT_TRUE(holds(out, (Matrix(x) * right.transposed()).values)) << isScaled << ", " << parts << " parts";
      EXPECT_EQ(launch.workspace_bytes() > 0, parts > 1);
      EXPECT_LT(launch.workspace_bytes(), 80 * depth) << "the weights went through the workspace";
    }
}

TEST_P(Schedules, GroupsOfFewRowsTakeOnlyTheirOwnTiles) {
  const Values sizes{3, 0, 16, 17, 130, 1};
  const int64_t rows = 170, groups = std::ssize(sizes), columns = 72, depth = 128;
  Array x = integers(bf16, {rows, depth}), w = integers(f4e2m1, {groups, columns, depth});
  Array scales = array(f8e8m0, {groups, columns, 4}, valuesOf(integers(f32, {groups, columns, 4}, 1, 2)));
  Matrix weights = Matrix(w).scaled(Matrix(scales), 32);
  Values expected;
  for (int64_t group = 0; group < groups; ++group) {
    Matrix own = Matrix(x).rowRange(std::ssize(expected) / columns, static_cast<int64_t>(sizes[group]));
    std::ranges::copy((own * weights.rowRange(group * columns, columns).transposed()).values, back_inserter(expected));
  }
  expected.resize(rows * columns, kNan);
  auto call = [&](const Array &out, const char *schedule) {
    return Arguments{{"x", x},
                     {"w", w},
                     {"w_scale", scales},
                     {"group_sizes", array(i32, {groups}, sizes)},
                     {"out", out},
                     {"schedule", schedule}};
  };
  for (const char *schedule : {kSwapped[0], kSwapped[1], "rows=64,columns=64,cluster=2"}) {
    Array out = blank(f32, {rows, columns});
    kernels::grouped_matmul(call(out, schedule));
    EXPECT_TRUE(holds(out, expected)) << schedule;
  }
  // Tiles of 16 rows: 1, 0, 1, 2, 1, and 8 for each of the two views of the long group. Each has 2 of 64 columns.
  Estimate counted =
      estimate(kernels::grouped_matmul, call(blank(f32, {rows, columns}), kSwapped[0]), Profile::load("h200"));
  EXPECT_EQ(counted.operations.at("matrix.bf16"), 21 * 2 * (2.0 * 16 * 64 * depth));
}

TEST_P(Schedules, RowsBetweenOffsetsFromDataTakeOnlyTheirOwnTiles) {
  Kernel between("between", [] {
    Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {"N", "K"}), ends = input("ends", i32, {2});
    Tensor out = output("out", f32, {"M", "N"});
    Index end = read_index(ends, {1});
    for (Index m : loop(read_index(ends, {0}), end, 128))
      assemble(matmul(view(x, {128, all}, {m, 0}, {end - m, all}), w, f32, {.b_trans = true}), {m, 0}, out);
  });
  Array x = integers(bf16, {150, 64}), w = integers(bf16, {64, 64});
  Matrix product = Matrix(x) * Matrix(w).transposed();
  auto call = [&](double begin, double end, const Array &out) {
    return Arguments{
        {"x", x}, {"w", w}, {"ends", array(i32, {2}, {begin, end})}, {"out", out}, {"schedule", kSwapped[0]}};
  };
  for (auto [begin, end] : {std::array{5, 25}, {3, 140}, {-100, 50}, {40, 7}}) {
    Array out = blank(f32, {150, 64});
    between(call(begin, end, out));
    Matrix expected(150, 64, [&](int64_t i, int64_t j) { return i >= begin && i < end ? product(i, j) : kNan; });
    EXPECT_TRUE(holds(out, expected.values)) << begin << " to " << end;
  }
  Estimate counted = estimate(between, call(5, 25, blank(f32, {150, 64})), Profile::load("h200"));
  EXPECT_EQ(counted.operations.at("matrix.bf16"), 2 * (2.0 * 16 * 64 * 64)) << "20 rows are two tiles of 16";
}

TEST(DefaultSchedules, MultiplyNoTileOfRowsPastTheEndWhereColumnsFillTheirViews) {
  Kernel blocked("blocked", [] {
    Tensor x = input("x", bf16, {"M", "K"}), w = input("w", bf16, {static_dim("N"), "K"});
    Tensor out = output("out", f32, {"M", w.dim(0)});
    for (Index m : loop(0, dim("M"), 128))
      for (Index n : loop(0, w.dim(0), 128))
        assemble(matmul(view(x, {128, all}, {m, 0}), view(w, {128, all}, {n, 0}), f32, {.b_trans = true}), {m, n}, out);
  });
  for (int64_t rows : {16, 64}) {
    Arguments arguments{{"x", describe_array(bf16, {rows, 4096})}, {"w", describe_array(bf16, {8192, 4096})}};
    EXPECT_EQ(estimate(blocked, arguments, Profile::load("h200")).operations.at("matrix.bf16"), 2 * rows * 8192 * 4096);
  }
}

TEST(DefaultSchedules, CountEveryTensorThatWeightsComeFromInAnyOrder) {
  Kernel pruned("pruned", [] {
    Tile w = input("w", f16, {"N", "K"}), kept = cast(input("kept", i8, {"N", "K"}), f16);
    assemble(matmul(input("x", f16, {"M", "K"}), 2 * (option("flipped", false) ? kept * w : w * kept), f32,
                    {.b_trans = true}),
             output("out", f32, {"M", "N"}));
  });
  for (int64_t rows : {16, 4096}) {
    auto reportOf = [&](bool flipped) {
      return pruned.report("sm_90a", {{"x", describe_array(f16, {rows, 4096})},
                                      {"w", describe_array(f16, {4096, 4096})},
                                      {"kept", describe_array(i8, {4096, 4096})},
                                      {"flipped", flipped}});
    };
    Report report = reportOf(false);
    EXPECT_NE(report.schedule.find(rows == 16 ? "swap" : "ahead=2"), std::string::npos) << report.schedule;
    EXPECT_EQ(report.schedule, reportOf(true).schedule);
    EXPECT_GE(report.launches[rows == 16 ? 0 : 1].stages, 2) << report.schedule;
  }
}

TEST(DefaultSchedules, ReadQuantisedWeightsOnceUnlessRowsAreMany) {
  auto decodesAhead = [](int64_t rows, int64_t groups, bool swiglu) {
    Sizes weights{4096, 4096}, scales{4096, 128};
    Arguments arguments{{"x", describe_array(bf16, {rows, 4096})}, {"swiglu", swiglu}};
    if (groups) {
      weights.insert(weights.begin(), groups);
      scales.insert(scales.begin(), groups);
      arguments.emplace_back("group_sizes", describe_array(i32, {groups}));
    }
    arguments.insert(arguments.end(),
                     {{"w", describe_array(f4e2m1, weights)}, {"w_scale", describe_array(f8e8m0, scales)}});
    std::string code =
        (groups ? kernels::grouped_matmul : kernels::quant_linear).emit("scheduled", "sm_90a", arguments);
    return std::regex_search(code, std::regex("tile.temporary.*xbf16>"));
  };
  for (bool swiglu : {false, true})
    for (int64_t groups : {0, 32}) {
      EXPECT_FALSE(decodesAhead(16, groups, swiglu)) << groups << " groups, " << swiglu;
      EXPECT_TRUE(decodesAhead(1 << 17, groups, swiglu)) << groups << " groups, " << swiglu;
    }
}

TEST_P(Schedules, GroupsOfWarpsShareASumOfAnyLength) {
  // More tiles than cores, and iterations that no number of groups divides, so that the turns shift from tile to tile.
  int64_t columns = 64 * (device().cores() + 2) - 8;
  Array a = integers(f16, {5, 640}), b = integers(i4, {columns, 640}), scales = integers(f32, {columns, 8}, 1, 2);
  for (auto [stages, depth] : {std::pair(4, 640), {6, 256}, {16, 128}, {16, 640}, {16, 0}}) {
    Array out = blank(f32, {5, columns}), left = narrowed(a, depth), right = narrowed(b, depth);
    Array used = narrowed(scales, depth / 128);
    kernels::scaled_mm({{"a", left},
                        {"b", right},
                        {"scale_b", used},
                        {"out", out},
                        {"b_trans", true},
                        {"schedule", "swap=1,rows=64,columns=16,stages=" + std::to_string(stages)}});
    Values expected =
        depth ? (Matrix(left) * Matrix(right).scaled(Matrix(used), 128).transposed()).values : Values(out.size(), 0);
    EXPECT_TRUE(holds(out, expected)) << stages << " stages, K = " << depth;
  }
}

TEST(FewRows, EachFourBitFormatIsCopiedByTmaForSeveralGroups) {
  for (auto [type, scale] : {std::pair(f4e2m1, f8e8m0), {f4e2m1, f8e4m3}, {i4, f32}}) {
    std::string code = kernels::scaled_mm.emit("asm", "sm_90a",
                                               {{"a", describe_array(bf16, {16, 8192})},
                                                {"b", describe_array(type, {8192, 8192})},
                                                {"scale_b", describe_array(scale, {8192, 8192 / scale_block(scale)})},
                                                {"b_trans", true}});
    EXPECT_EQ(code.find("cp.async.cg"), std::string::npos) << name_of(type) << " with " << name_of(scale);
    EXPECT_EQ(code.find(".maxntid 256"), std::string::npos) << name_of(type) << " with " << name_of(scale);
  }
}

TEST_P(Schedules, PartsOfKOfAnyNumberAndLength) {
  for (DType type : {bf16, f8e4m3, i8}) {
    Array a = integers(type, {19, 1040}), b = integers(type, {72, 1040});
    for (std::string schedule : {"split=2", "split=3,swap=1,rows=64,columns=32,depth=256", "split=256,depth=128"})
      for (int64_t depth : {0, 16, 256, 1024, 1031}) {
        Array out = blank(type == i8 ? i32 : f32, {19, 72}), left = narrowed(a, depth), right = narrowed(b, depth);
        kernels::matmul({{"a", left}, {"b", right}, {"out", out}, {"b_trans", true}, {"schedule", schedule}});
        Values expected = depth ? (Matrix(left) * Matrix(right).transposed()).values : Values(out.size(), 0);
        EXPECT_TRUE(holds(out, expected)) << name_of(type) << ", " << schedule << ", K = " << depth;
      }
  }
}

TEST_P(Schedules, EachPartOfKTakesItsOwnScales) {
  for (auto [type, scale] : {std::pair(f4e2m1, f8e8m0), {f4e2m1, f8e4m3}, {i4, f32}}) {
    const int64_t depth = 1312, block = scale_block(scale);
    Array a = integers(f16, {7, depth}), b = integers(type, {80, depth});
    Array scales = array(scale, Matrix(integers(f32, {80, (depth + block - 1) / block}, 1, 2)));
    Values expected = (Matrix(a) * Matrix(b).scaled(Matrix(scales), block).transposed()).values;
    for (const char *schedule : {"split=3", "split=2,swap=1,rows=64,columns=16,depth=512"}) {
      Array out = blank(f32, {7, 80});
      kernels::scaled_mm(
          {{"a", a}, {"b", b}, {"scale_b", scales}, {"out", out}, {"b_trans", true}, {"schedule", schedule}});
      EXPECT_TRUE(holds(out, expected)) << name_of(type) << " with " << name_of(scale) << ", " << schedule;
    }
  }
}

TEST(PartsOfK, AreChosenOnlyWhereCoresWouldIdle) {
  auto isSplit = [](int64_t rows, int64_t columns, int64_t depth) {
    Arguments arguments{
        {"a", describe_array(bf16, {rows, depth})}, {"b", describe_array(bf16, {columns, depth})}, {"b_trans", true}};
    EXPECT_EQ(kernels::matmul.emit("asm", "sm_90a", arguments).find("cp.async.cg"), std::string::npos);
    return estimate(kernels::matmul, arguments, Profile::load("h200")).schedule.find("split") != std::string::npos;
  };
  EXPECT_TRUE(isSplit(16, 1024, 16384));
  EXPECT_TRUE(isSplit(256, 256, 65536));
  EXPECT_FALSE(isSplit(16, 1024, 512));
  EXPECT_FALSE(isSplit(16, 4096, 14336));
  EXPECT_FALSE(isSplit(4096, 4096, 4096));
}

TEST(PartsOfK, LeaveTheTilesOfOtherWorkAlone) {
  Kernel beside("beside", [] {
    Tensor a = input("a", bf16, {"M", "K"}), b = input("b", bf16, {"N", "K"});
    assemble(matmul(a, b, f32, {.b_trans = true}), output("out", f32, {"M", "N"}));
    assemble(input("x", bf16, {"R", "C"}) * 2, output("y", bf16, {"R", "C"}));
  });
  std::string code = beside.emit("scheduled", "sm_90a",
                                 {{"a", describe_array(bf16, {16, 16384})},
                                  {"b", describe_array(bf16, {1024, 16384})},
                                  {"x", describe_array(bf16, {4096, 4096})}});
  EXPECT_NE(code.find("tensor<1x8x32xf32>"), std::string::npos) << "the sum of the parts has 256 elements at a time";
  EXPECT_NE(code.find("tensor<8x512xbf16>"), std::string::npos) << "other work has 4096";
}

TEST_P(Schedules, WarpgroupsPingPongAtASoftmaxOnlyWithASpareSlot) {
  const int64_t queries = 130, keys = 400, size = 32;
  Array q = random(bf16, {1, 1, queries, size}), k = random(bf16, {1, 1, keys, size}), v = random(bf16, k.shape());
  Matrix expected = attend(Matrix(q), Matrix(k), Matrix(v), [&](int64_t row) { return row + keys - queries + 1; });
  for (int stages : {1, 2, 3}) {
    Array out = blank(bf16, q.shape());
    std::string schedule = "rows=128,stages=" + std::to_string(stages);
    Arguments arguments{{"q", q}, {"k", k}, {"v", v}, {"out", out}, {"causal", true}, {"schedule", schedule}};
    EXPECT_EQ(kernels::attention.emit("asm", "sm_90a", arguments).find("bar.arrive") != std::string::npos, stages > 1);
    kernels::attention(arguments);
    EXPECT_TRUE(holds(out, expected.values, 0x1p-8)) << schedule;
  }
}

TEST_P(Schedules, RowsAreLookedUpAheadAcrossTiles) {
  constexpr int64_t page = 4, pages = 50, width = 72;
  Array source = integers(bf16, {page * pages, width}), other = integers(bf16, {width, 16});
  Array table = integers(i32, {1, pages}, -1, pages);
  Values places = valuesOf(table);
  Matrix rows(source), right(other);
  for (int64_t count : {int64_t{10}, 64 * (2 * int64_t{device().cores()} + 1) + 7}) {
    Array indices = integers(i32, {1, count}, -2, page * pages + 2), out = blank(f32, {count, 16});
    Values wanted = valuesOf(indices);
    Matrix gathered(count, width, [&](int64_t i, int64_t k) {
      auto index = static_cast<int64_t>(wanted[i]);
      auto place = index >= 0 && index < page * pages ? static_cast<int64_t>(places[index / page]) : -1;
      return place >= 0 && place < pages ? rows(place * page + index % page, k) : 0;
    });
    kernels::gather_matmul({{"src", source},
                            {"indices", indices},
                            {"page_table", table},
                            {"other", other},
                            {"out", out},
                            {"block_size", page},
                            {"schedule", "rows=64,columns=16,stream=1"}});
    EXPECT_TRUE(holds(out, (gathered * right).values)) << count;
  }
}

TEST_P(Schedules, Mxfp4IsExactWhetherOrNotItsRowsFitFp8) {
  // Each case gives one row of `b` a range of scales, as powers of two. Only its first block is not zero.
  for (auto [least, greatest] : {std::pair(-1, 1), {-14, 0}, {-15, 0}, {-30, 30}, {-100, -100}, {70, 70}}) {
    Array a = integers(f4e2m1, {150, 320}, -1, 1), out = blank(f32, {150, 272});
    Array b = array(
        f4e2m1, Matrix(272, 320, [](int64_t n, int64_t k) { return n == 200 && k >= 32 ? 0 : (n * k % 7 - 3) / 2.0; }));
    Array scaleA =
        array(f8e8m0, Matrix(150, 10, [](int64_t m, int64_t block) { return std::exp2(m % 9 + block % 2); }));
    Array scaleB = array(f8e8m0, Matrix(272, 10, [&, least = least, greatest = greatest](int64_t n, int64_t block) {
                           return std::exp2(n != 200 ? -(n % 5) : block ? greatest : least);
                         }));
    kernels::scaled_mm({{"a", a},
                        {"b", b},
                        {"scale_a", scaleA},
                        {"scale_b", scaleB},
                        {"out", out},
                        {"b_trans", true},
                        {"fp8_sums", true},
                        {"schedule", "rebase=1"}});
    Matrix expected = Matrix(a).scaled(Matrix(scaleA), 32) * Matrix(b).scaled(Matrix(scaleB), 32).transposed();
    EXPECT_TRUE(holds(out, expected.values)) << least << " to " << greatest;
  }
}

TEST_P(Schedules, TheWorkspaceIsTheDecodedOperands) {
  const bool hasFp8 = device().target() != "sm_80" && device().target() != "sm_86";
  const bool decodes = !device().target().starts_with("sm_1");
  Array a = integers(f4e2m1, {256, 512}), scales = filled(f8e8m0, {256, 16}, 1), out = blank(f32, {256, 256});
  auto workspace = [&](const char *schedule) {
    return kernels::scaled_mm
        .prepare({{"a", a},
                  {"b", integers(f4e2m1, a.shape())},
                  {"scale_a", scales},
                  {"scale_b", scales},
                  {"out", out},
                  {"b_trans", true},
                  {"fp8_sums", true},
                  {"schedule", schedule}})
        .workspace_bytes();
  };
  const size_t decoded = decodes ? 2 * a.size() : 0, flag = decodes && hasFp8 ? 256 : 0;
  EXPECT_EQ(workspace("default"), 2 * decoded);
  EXPECT_EQ(workspace("swap=1"), decoded);
  EXPECT_EQ(workspace("rebase=1"), 2 * decoded + flag);
}

TEST_P(Schedules, ATmaStoreStopsAtTheEndOfARowThatIsNotWholePieces) {
  Array a = integers(bf16, {128, 64}), b = integers(bf16, {64, 67}), whole = blank(bf16, {128, 80});
  kernels::matmul({{"a", a}, {"b", b}, {"out", narrowed(whole, 67)}});
  Matrix product = Matrix(a) * Matrix(b);
  EXPECT_TRUE(
      holds(whole, Matrix(128, 80, [&](int64_t m, int64_t n) { return n < 67 ? product(m, n) : kNan; }).values));
}

TEST_P(Schedules, AClusterThatIsFilledUpAddsNothingTwice) {
  Array a = integers(bf16, {320, 64}), b = integers(bf16, {64, 320}), out = filled(f32, {320, 320}, 0);
  run({{"a", a}, {"b", b}, {"out", out}, {"schedule", "rows=128,columns=128,cluster=2"}}, [] {
    Tile product = matmul(input("a", bf16, {"M", "K"}), input("b", bf16, {"K", "N"}), f32);
    atomic_add(product, {0, 0}, inout("out", f32, {"M", "N"}));
  });
  EXPECT_TRUE(holds(out, (Matrix(a) * Matrix(b)).values));
}

TEST_P(Schedules, ACopyFromFarOutsideItsTensorTouchesNothing) {
  Array a = integers(bf16, {128, 64}), out = blank(f32, {128, 128});
  for (int64_t far : {int64_t{1} << 32, -(int64_t{1} << 32), int64_t{1} << 30})
    run({{"a", a}, {"out", out}, {"far", far}}, [] {
      Tensor a = input("a", bf16, {"M", 64});
      Index far = read_index(scalar("far", i64), {});
      Tile rows = view(a, {128, 64}, {far, 0});
      assemble(matmul(rows, rows, f32, {.b_trans = true}), output("out", f32, {128, 128}));
    });
  EXPECT_TRUE(holds(out, Values(out.size(), kNan)));
}

TEST_P(Schedules, AttentionAtEachRingDepth) {
  Array q = random(bf16, {1, 3, 400, 64}), k = random(bf16, {1, 1, 400, 64}), v = random(bf16, k.shape());
  for (bool causal : {false, true}) {
    Matrix expected =
        attend(Matrix(q), Matrix(k), Matrix(v), [&](int64_t row) { return causal ? row % 400 + 1 : 400; });
    for (const char *schedule : {"stages=1", "stages=2,rows=64", "default"}) {
      Array out = blank(bf16, q.shape());
      general::attention({{"q", q}, {"k", k}, {"v", v}, {"out", out}, {"causal", causal}, {"schedule", schedule}});
      EXPECT_TRUE(holds(out, expected.values, 0x1p-8)) << schedule << ", causal " << causal;
    }
  }
}

TEST_P(Schedules, OneThatMakesNoSenseIsRefused) {
  auto with = [&](const std::string &schedule) {
    return [this, schedule] {
      kernels::softmax({{"x", filled(f32, {2, 2}, 0)}, {"out", blank(f32, {2, 2})}, {"schedule", schedule}});
    };
  };
  EXPECT_TRUE(refused(with("tiles=3"), {"tiles=3", "rows, columns"}));
  EXPECT_TRUE(refused(with("stages=99"), {"stages=99", "0 to 16"}));
  EXPECT_TRUE(refused(with("rows=64,columns=x"), {"columns=x"}));
}

} // namespace
} // namespace tile::test
