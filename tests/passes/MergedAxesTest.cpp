// Images whose two sides become one axis, and those whose sides must stay apart.
#include "tests/support/OnDevice.h"
#include "tile/shapes.h"

namespace tile::test {
namespace {

class MergedAxes : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, MergedAxes, testing::Values("sim:sm_90a", "cuda"), deviceTestName);

const Shape kImages{"N", "C", "H", "W"};
const std::vector<Sizes> kSizes{{2, 3, 7, 7}, {1, 5, 12, 20}, {2, 2, 1, 35}, {1, 2, 35, 1}, {1, 1, 3, 301}};

bool isMerged(const Kernel &kernel) {
  return kernel.emit("scheduled", "sm_90a", {{"x", describe_array(f32, {8, 8, 35, 35})}}).find("reshape_tensor") !=
         std::string::npos;
}

Kernel ofImages(std::function<Tile(const Tensor &)> body) {
  return {"images",
          [body = std::move(body)] { assemble(body(input("x", f32, kImages)), output("out", f32, kImages)); }};
}

TEST_P(MergedAxes, AreReducedTogether) {
  Kernel kernel = ofImages([](const Tensor &x) {
    return x - reduce_max(reduce_max(x, 2), 3) + reduce_sum(reduce_sum(x, 3), 2) * reduce_min(x, 1);
  });
  EXPECT_TRUE(isMerged(kernel));
  for (const Sizes &sizes : kSizes)
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, sizes)}}));
}

TEST_P(MergedAxes, KeepTheirPositionsAndTheEdgesOfShiftedViews) {
  Kernel kernel = ofImages([](const Tensor &x) {
    Tile sum = cast(iota({1, 1, "H", 1}, 2) * 100 + iota({1, 1, 1, "W"}, 3), f32);
    for (auto [channel, row, column] :
         {std::array{0, -1, -2}, {0, 1, 0}, {1, 0, 1}, {-1, 2, -1}, {0, -2, 0}, {0, 0, 9}})
      sum = sum * 2 + fill_padding(view(x, kImages, {0, channel, row, column}), row);
    return sum;
  });
  EXPECT_TRUE(isMerged(kernel));
  for (const Sizes &sizes : kSizes)
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, sizes)}}));
}

TEST_P(MergedAxes, InBlocksOfRowsAndInPlace) {
  Kernel kernel("rows", [] {
    Tensor x = inout("x", f32, kImages);
    for (Index n : loop(0, dim("N"), 1))
      for (Index h : loop(-2, dim("H"), 5))
        assemble(view(x, {"C", 5, "W"}, {n, 0, h, 0}) * 3, {n, 0, h, 0}, x);
  });
  EXPECT_TRUE(isMerged(kernel));
  for (const Sizes &sizes : kSizes)
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, sizes)}}));
}

TEST_P(MergedAxes, StayApartWhereARowMatters) {
  for (const Kernel &kernel : {ofImages([](const Tensor &x) { return x - reduce_max(x, 3); }),
                               ofImages([](const Tensor &x) { return x + reduce_sum(reduce_max(x, 3), 2); }),
                               ofImages([](const Tensor &x) { return cumsum(x, 3); }),
                               ofImages([](const Tensor &x) { return x + view(x, {"W"}, {0, 0, 0, 0}); }),

                               ofImages([](const Tensor &x) { return view(x, kImages, {0, 0, 0, 1}); })}) {
    EXPECT_FALSE(isMerged(kernel));
    EXPECT_TRUE(agreesWithRef(kernel, {{"x", integers(f32, {2, 3, 5, 7})}}));
  }
}

} // namespace
} // namespace tile::test
