// Warming up for ranges of sizes, and bits that do not depend on the batch.
#include "tests/support/OnDevice.h"
#include "tile/cache.h"

namespace tile::test {
namespace {

Array rowsOf(const Array &array, int64_t first, int64_t count) {
  Sizes shape = array.shape();
  shape[0] = count;
  return array.as_strided(shape, array.strides(), first * array.strides()[0]);
}

uint64_t codeFetched() { return cache_status().hits + cache_status().compilations; }

TEST(WarmUp, LeavesNothingToCompileInItsRange) {
  Device device("sim:sm_90a");
  Array a(device, bf16, {1024, 512}), b(device, bf16, {2048, 512}), out(device, bf16, {1024, 2048});
  Arguments example{{"a", rowsOf(a, 0, 1)}, {"b", b}, {"b_trans", true}};
  EXPECT_GT(kernels::matmul.warm_up(example, {{"M", 1, 1024}}), 4);
  uint64_t before = codeFetched();
  for (int64_t rows = 1; rows <= 1024; ++rows)
    kernels::matmul.prepare({{"a", rowsOf(a, 0, rows)}, {"b", b}, {"b_trans", true}, {"out", rowsOf(out, 0, rows)}});
  EXPECT_EQ(codeFetched(), before);
  EXPECT_EQ(kernels::matmul.warm_up(example, {{"a.0", 8, 64, 8}}), 0);
}

TEST(WarmUp, FollowsTracesStridesAndUpdatesInPlace) {
  Device device("cpu");
  Array wide(device, f32, {70, 100}), weight(device, f32, {40});
  auto arguments = [&](int64_t rows) {
    Array x = wide.as_strided({rows, 40}, {100, 1});
    return Arguments{{"x", x}, {"weight", weight}, {"out", x}};
  };
  kernels::rms_norm.warm_up(arguments(2), {{"x.0", 1, 70}});
  uint64_t before = codeFetched();
  for (int64_t rows = 1; rows <= 70; ++rows)
    kernels::rms_norm(arguments(rows));
  EXPECT_EQ(codeFetched(), before);

  EXPECT_TRUE(refused([&] { kernels::rms_norm.warm_up(arguments(1), {{"x.0", 1, 8}}); }, {"no size 'x.0'", "larger"}));
  EXPECT_TRUE(refused([&] { kernels::rms_norm.warm_up(arguments(2), {{"x.0", 8, 1}}); }, {"'x.0'", "must rise"}));
  EXPECT_TRUE(refused([&] { kernels::rms_norm.warm_up(arguments(2), {{"x.0", 1, 1 << 20}}); }, {"limit"}));
}

class BatchInvariance : public OnDevice {
protected:
  /// The rows of `batched` and of `out` are the batch. A few of them alone must give the bits that they had among all.
  void check(const Kernel &kernel, const Arguments &batched, const Arguments &shared, const Array &out) {
    auto bitsOf = [&](int64_t first, int64_t count) {
      Arguments arguments = shared;
      for (const auto &[name, value] : batched)
        arguments.emplace_back(name, rowsOf(std::get<Array>(value), first, count));
      arguments.insert(arguments.end(), {{"out", rowsOf(out, first, count)}, {"batch_invariant", true}});
      kernel(arguments);
      return out.to_bytes();
    };
    std::vector<std::byte> together = bitsOf(0, out.shape()[0]);
    uint64_t before = codeFetched();
    for (auto [first, count] : {std::pair(0, 1), {5, 1}, {2, 3}, {1, 16}})
      EXPECT_TRUE(bitsOf(first, count) == together) << kernel.name() << ", " << count << " rows from " << first;
    EXPECT_EQ(codeFetched(), before) << kernel.name();
  }
};
INSTANTIATE_TEST_SUITE_P(, BatchInvariance, testing::Values("cpu", "sim:sm_90a", "sim:metal", "cuda"), deviceTestName);

TEST_P(BatchInvariance, Matmuls) {
  Array x = random(bf16, {70, 1024}), out = blank(f32, {70, 48});
  check(kernels::matmul, {{"a", x}}, {{"b", random(bf16, {48, 1024})}, {"b_trans", true}}, out);
  check(kernels::quant_linear, {{"x", x}}, {{"w", integers(i4, {48, 1024})}, {"w_scale", random(bf16, {48, 16})}}, out);
}

TEST_P(BatchInvariance, Norms) {
  for (int64_t width : {101, 2048})
    check(kernels::rms_norm, {{"x", random(f32, {70, width})}}, {{"weight", random(f32, {width})}},
          blank(f32, {70, width}));
}

TEST_P(BatchInvariance, Attention) {
  Array keys = random(bf16, {64, 16, 1, 16}), values = random(bf16, keys.shape()), out = blank(f32, {17, 2, 16});
  check(kernels::paged_attention,
        {{"q", random(bf16, out.shape())},
         {"page_table", integers(i32, {17, 64}, 0, 63)},
         {"lengths", integers(i32, {17}, 100, 300)}},
        {{"k_cache", keys}, {"v_cache", values}}, out);
  Array q = random(bf16, {17, 1, 4, 16}), k = random(bf16, {17, 1, 150, 16});
  check(kernels::attention, {{"q", q}, {"k", k}, {"v", k}}, {}, blank(f32, q.shape()));
}

TEST(BatchInvariant, RefusesWhatDependsOnTheBatch) {
  Array x(Device("cpu"), f32, {4, 4}), out(Device("cpu"), f32, {4, 4});
  Arguments arguments{{"a", x}, {"b", x}, {"out", out}, {"batch_invariant", true}};
  EXPECT_TRUE(refused([&] { kernels::matmul.tune(arguments); }, {"leave out", "batch_invariant"}));
  arguments.emplace_back("schedule", "parts=4");
  EXPECT_TRUE(refused([&] { kernels::matmul(arguments); }, {"`parts`", "batch_invariant"}));
  arguments.back().value = "split=4";
  EXPECT_TRUE(refused([&] { kernels::matmul(arguments); }, {"`split`", "batch_invariant"}));
}

} // namespace
} // namespace tile::test
