// Rows that one hardware tile holds whole, though their width is no power of two.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(LongRows);

const Kernel centred("centred", [] {
  Tensor x = input("x", bf16, {"M", "N"});
  assemble(cumsum(x, 1) - reduce_max(x, 1), output("out", f32, {"M", "N"}));
});

TEST_P(LongRows, AreReducedAndScannedAtAnyWidth) {
  for (int64_t width : {3000, 5120, 7167}) {
    Array x = integers(bf16, {2, width}), out = blank(f32, {2, width});
    centred({{"x", x}, {"out", out}});
    std::vector<double> expected = valuesOf(x);
    for (auto row = expected.begin(); row != expected.end(); row += width) {
      double peak = *std::max_element(row, row + width), sum = 0;
      for (double &value : std::span(row, width))
        value = (sum += value) - peak;
    }
    EXPECT_TRUE(holds(out, expected)) << width;
  }
}

TEST(LongRowCode, IsNotPaddedToAPowerOfTwo) {
  std::string code = centred.emit("gpu", "sm_90a", {{"x", describe_array(bf16, {4096, 5120})}});
  EXPECT_NE(code.find("1x5120xf32"), std::string::npos);
  EXPECT_NE(code.find("threads = 128"), std::string::npos);
}

} // namespace
} // namespace tile::test
