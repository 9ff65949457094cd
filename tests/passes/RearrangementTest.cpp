// Tiles that are wanted in another order than they were computed in.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Rearrangements);

/// Eight codes to a word along K, with a zero point for each column packed along N, as GPTQ stores them.
const Kernel unpacked("unpacked", [] {
  Tensor x = input("x", f16, {"M", "K"}), words = input("words", i32, {dim("K") / 8, "N"});
  Tensor zeros = input("zeros", i32, {dim("N") / 8}), out = output("out", f32, {"M", "N"});
  for (Index m : loop(0, dim("M"), 16))
    for (Index n : loop(0, dim("N"), 64)) {
      Tile sum = full({16, 64}, 0, f32);
      for (Index k : loop(0, dim("K"), 128)) {
        Tile codes = (unsqueeze(view(words, {16, 64}, {k / 8, n}), 1) >> iota({1, 8, 1}, 1, i32) * 4) & 15;
        Tile points = (unsqueeze(view(zeros, {8}, {n / 8}), 1) >> iota({1, 8}, 1, i32) * 4) & 15;
        Tile weights = cast(reshape(codes, {128, 64}) - reshape(points, {64}), f16);
        sum += matmul(view(x, {16, 128}, {m, k}), fill_padding(weights, 0), f32);
      }
      assemble(sum, {m, n}, out);
    }
});

TEST_P(Rearrangements, CodesAreUnpackedFromWordsByAReshape) {
  const int64_t depth = 1360, columns = 80;
  Array x = integers(f16, {5, depth}), out = blank(f32, {5, columns});
  Array words = integers(i32, {depth / 8, columns}, INT32_MIN, INT32_MAX);
  Array zeros = integers(i32, {columns / 8}, INT32_MIN, INT32_MAX);
  unpacked({{"x", x}, {"words", words}, {"zeros", zeros}, {"out", out}});

  Matrix packed(words), points(zeros);
  auto codeOf = [](double word, int64_t place) { return (static_cast<int64_t>(word) >> (place % 8 * 4)) & 15; };
  Matrix weights(depth, columns, [&](int64_t k, int64_t n) {
    return static_cast<double>(codeOf(packed(k / 8, n), k) - codeOf(points(0, n / 8), n));
  });
  EXPECT_TRUE(holds(out, (Matrix(x) * weights).values));
}

TEST(RearrangedCode, UnpackedWeightsStayOnChipAndAreSharedByGroupsOfWarps) {
  Arguments arguments{{"x", describe_array(f16, {16, 8192})},
                      {"words", describe_array(i32, {1024, 8192})},
                      {"zeros", describe_array(i32, {1024})}};
  std::string code = unpacked.emit("gpu", "sm_90a", arguments);
  EXPECT_EQ(code.find("tile.temporary"), std::string::npos);
  EXPECT_NE(code.find("tile.sum_groups"), std::string::npos);
}

/// A patch of 4 by 16 pixels, whose corner may lie outside the image, times a matrix.
const Kernel patch("patch", [] {
  Tensor x = input("x", bf16, {"B", "H", "W", "C"}), w = input("w", bf16, {"C", 16});
  Tile pixels = view(x, {4, 16, 32}, {scalar_index("image"), scalar_index("row"), scalar_index("column"), 0});
  assemble(matmul(reshape(fill_padding(pixels, 0), {64, 32}), view(w, {32, 16}, {0, 0}), f32),
           output("out", f32, {64, 16}));
});

TEST_P(Rearrangements, APatchOfPixelsBecomesRows) {
  const int64_t images = 2, height = 5, width = 19, channels = 24;
  Array x = integers(bf16, {images, height, width, channels}), w = integers(bf16, {channels, 16});
  Matrix all(x);
  for (auto [image, row, column] : std::vector<std::array<int64_t, 3>>{
           {0, 0, 0}, {1, -1, -1}, {0, 3, 9}, {2, 0, 0}, {-1, 1, 1}, {1, 1, INT64_MAX}}) {
    Array out = blank(f32, {64, 16});
    patch({{"x", x}, {"w", w}, {"image", image}, {"row", row}, {"column", column}, {"out", out}});
    Matrix rows(64, channels, [&](int64_t pixel, int64_t channel) {
      int64_t i = row + pixel / 16, j = std::min(column, width) + pixel % 16;
      bool exists = image >= 0 && image < images && i >= 0 && i < height && j >= 0 && j < width;
      return exists ? all((image * height + i) * width + j, channel) : 0;
    });
    EXPECT_TRUE(holds(out, (rows * Matrix(w)).values)) << image << ", " << row << ", " << column;
  }
}

TEST(RearrangedCode, APatchOfPixelsTakesNoWorkspace) {
  Arguments arguments{{"x", describe_array(bf16, {2, 64, 64, 32})},
                      {"w", describe_array(bf16, {32, 16})},
                      {"image", 0},
                      {"row", 0},
                      {"column", 0}};
  EXPECT_EQ(patch.emit("scheduled", "sm_90a", arguments).find("tile.temporary"), std::string::npos);
}

TEST(RearrangedCode, ABatchOfMatmulsIsStoredByTma) {
  Kernel batched("batched", [] {
    Tensor a = input("a", bf16, {"B", "M", "K"}), b = input("b", bf16, {"B", "K", "N"});
    assemble(matmul(a, b, bf16), output("out", bf16, {"B", "M", "N"}));
  });
  Array matrices = describe_array(bf16, {64, 1024, 1024});
  EXPECT_NE(batched.emit("gpu", "sm_90a", {{"a", matrices}, {"b", matrices}}).find("tile.by_tma"), std::string::npos);
}

const Kernel picked("picked", [] {
  Tensor x = input("x", bf16, {"R", "C"}), at = input("at", i32, {"R", 3});
  Tile values = cast(x, f32);
  assemble(gather(values - reduce_max(values, 1) + iota({1, "C"}, 1, f32) + 1, at, 1), output("out", f32, {"R", 3}));
});

TEST_P(Rearrangements, AGatherFromAComputedTileGivesZeroOutOfRange) {
  Array out = blank(f32, {2, 3});
  picked({{"x", array(bf16, {2, 4}, {5, 9, 2, 3, -1, -8, -4, -6})},
          {"at", array(i32, {2, 3}, {3, -1, 0, 4, 2, 1})},
          {"out", out}});
  EXPECT_TRUE(holds(out, {-2, 0, -3, 0, 0, -5}));
}

TEST(RearrangedCode, AGatherFromAComputedTileTakesNoWorkspace) {
  Arguments arguments{{"x", describe_array(bf16, {4096, 100000})}, {"at", describe_array(i32, {4096, 3})}};
  EXPECT_EQ(picked.emit("scheduled", "sm_90a", arguments).find("tile.temporary"), std::string::npos);
}

TEST_P(Rearrangements, AMatrixIsAddedToATransposeOfEachWidth) {
  for (DType type : {i8, bf16, f32}) {
    Array x = integers(type, {131, 70}), y = integers(type, {70, 131}), out = blank(type, {70, 131});
    run({{"x", x}, {"y", y}, {"out", out}}, [] {
      Tensor x = input("x", any, {"R", "C"}), y = input("y", any, {"C", "R"});
      assemble(transpose(x) + y, output("out", x.dtype(), y.shape()));
    });
    Matrix turned(x), added(y);
    EXPECT_TRUE(holds(out, Matrix(70, 131, [&](int64_t i, int64_t j) { return turned(j, i) + added(i, j); }).values))
        << name_of(type);
  }
}

const Kernel momentum("momentum", [] {
  Tensor weight = inout("weight", f32, {"N"}), speed = inout("speed", f32, {"N"});
  Tile faster = 2 * speed + input("grad", f32, {"N"});
  assemble(weight - faster, weight);
  assemble(faster, speed);
});

TEST_P(Rearrangements, SeveralTensorsAreUpdatedInPlace) {
  const int64_t count = 9001;
  Array weight = filled(f32, {count}, 7), speed = array(f32, {count}, sequence(count));
  momentum({{"weight", weight}, {"speed", speed}, {"grad", filled(f32, {count}, 1)}});
  EXPECT_TRUE(holds(weight, Matrix(1, count, [](int64_t, int64_t i) { return 6 - 2 * i; }).values));
  EXPECT_TRUE(holds(speed, Matrix(1, count, [](int64_t, int64_t i) { return 2 * i + 1; }).values));
}

TEST(RearrangedCode, UpdatesInPlaceShareOneLaunch) {
  Array list = describe_array(f32, {1 << 24});
  EXPECT_EQ(momentum.report("sm_90a", {{"weight", list}, {"speed", describe_array(f32, {1 << 24})}, {"grad", list}})
                .launches.size(),
            1);
}

/// Writes the sum of two rows, and their difference `gap` rows further on.
const Kernel butterfly("butterfly", [] {
  Tensor x = input("x", f32, {2, "N"}), out = output("out", f32, {2, "N"});
  Tile first = view(x, {1, all}, {0, 0}), second = view(x, {1, all}, {1, 0});
  assemble(first + second, {0, 0}, out);
  assemble(first - second, {option("gap", 1), 0}, out);
});

TEST_P(Rearrangements, StoresToOneTensorKeepTheirOrderWhereTheyMeet) {
  const int64_t count = 9001;
  Array x = array(f32, {2, count}, sequence(2 * count)), out = blank(f32, {2, count});
  butterfly({{"x", x}, {"out", out}});
  EXPECT_TRUE(holds(out, Matrix(2, count, [&](int64_t i, int64_t j) { return i ? -count : 2 * j + count; }).values));
  butterfly({{"x", x}, {"out", out}, {"gap", 0}});
  EXPECT_TRUE(holds(out, std::vector<double>(2 * count, -count)));
}

TEST(RearrangedCode, StoresToDifferentPartsOfATensorShareOneLaunchWithNoBarrier) {
  Arguments arguments{{"x", describe_array(f32, {2, 1 << 24})}};
  EXPECT_EQ(butterfly.report("sm_90a", arguments).launches.size(), 1);
  EXPECT_EQ(butterfly.emit("gpu", "sm_90a", arguments).find("tile.barrier"), std::string::npos);
}

} // namespace
} // namespace tile::test
