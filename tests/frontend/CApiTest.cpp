// The part of the C API that compiles. tests/package covers the part that generated headers call.
#include "tile/c.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

namespace tile::test {
namespace {

class CApi : public testing::Test {
protected:
  void SetUp() override {
    auto keepSoftmax = [](void *context, tile_kernel *kernel) {
      if (std::string(tile_kernel_name(kernel)) == "softmax")
        *static_cast<tile_kernel **>(context) = kernel;
      else
        tile_kernel_free(kernel);
    };
    ASSERT_EQ(tile_kernels_load(nullptr, nullptr, 0, keepSoftmax, static_cast<void *>(&softmax)), 0);
    ASSERT_NE(softmax, nullptr);
  }
  void TearDown() override { tile_kernel_free(softmax); }

  tile_kernel *softmax = nullptr;
  std::array<int64_t, 2> shape{1, 4};
  std::array<float, 4> values{}, results{};
  tile_tensor x{"cpu", values.data(), TILE_F32, 2, shape.data()}, out{"cpu", results.data(), TILE_F32, 2, shape.data()};
  std::array<tile_argument, 2> arguments{{{"x", TILE_TENSOR, &x}, {"out", TILE_TENSOR, &out}}};
};

TEST_F(CApi, PreparesAndLaunches) {
  tile_launch *launch = nullptr;
  ASSERT_EQ(tile_kernel_prepare(softmax, arguments.data(), 2, &launch), 0) << tile_last_error();
  size_t bytes = 1;
  EXPECT_EQ(tile_launch_workspace_bytes(launch, &bytes), 0);
  EXPECT_EQ(bytes, 0);
  EXPECT_EQ(tile_launch_run(launch, nullptr, nullptr), 0);
  EXPECT_EQ(tile_synchronize("cpu"), 0);
  tile_launch_free(launch);
  EXPECT_EQ(results, (std::array{0.25F, 0.25F, 0.25F, 0.25F}));

  EXPECT_NE(tile_kernel_prepare(softmax, arguments.data(), 1, &launch), 0);
  EXPECT_NE(std::string(tile_last_error()).find("'out' is missing"), std::string::npos) << tile_last_error();
}

TEST_F(CApi, DescribesAnOutputThatIsLeftOut) {
  std::string seen;
  auto note = [](void *context, const char *name, int32_t role, const tile_tensor *tensor) {
    *static_cast<std::string *>(context) += std::string(role == TILE_OUTPUT ? "writes " : "reads ") + name + " of " +
                                            std::to_string(tensor->shape[1]) + ";";
  };
  x.device = nullptr;
  ASSERT_EQ(tile_kernel_describe(softmax, arguments.data(), 1, note, &seen), 0) << tile_last_error();
  EXPECT_EQ(seen, "reads x of 4;writes out of 4;");
}

TEST_F(CApi, TuningStopsWhenItIsTold) {
  int trials = 0;
  auto stop = [](void *context, const char *, double, const char *) { return ++*static_cast<int *>(context); };
  EXPECT_NE(tile_kernel_tune(softmax, arguments.data(), 2, stop, &trials), 0);
  EXPECT_EQ(trials, 1);
}

} // namespace
} // namespace tile::test
