#include "tests/support/InFolder.h"
#include "tile/cache.h"
#include "tile/collectives.h"

namespace tile::test {
namespace {

using ShapesWithoutData = InFolder;

testing::AssertionResult is(const Array &array, DType type, const Sizes &shape) {
  if (array.dtype() == type && array.shape() == shape)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << name_of(array.dtype()) << testing::PrintToString(array.shape());
}

TEST_F(ShapesWithoutData, FlowThroughAChainOfKernelsFarLargerThanMemory) {
  ScopedVariable cache("TILE_CACHE_DIR", folder);
  constexpr int64_t rows = int64_t{1} << 36;
  Shapes normed = infer_shapes(kernels::add_rms_norm2, {{"x", describe_array(bf16, {rows, 96})},
                                                        {"residual", describe_array(bf16, {rows, 96})},
                                                        {"weight", describe_array(f32, {96})}});
  EXPECT_TRUE(is(normed.output("sum"), bf16, {rows, 96}));
  Shapes quantized = infer_shapes(kernels::quantize_mx, {{"x", normed.output()}, {"dtype", f4e2m1}});
  EXPECT_TRUE(is(quantized.output("q"), f4e2m1, {rows, 96}));
  EXPECT_TRUE(is(quantized.output("scales"), f8e8m0, {rows, 3}));
  Shapes product = infer_shapes(kernels::quant_linear, {{"x", quantized.output("q")},
                                                        {"x_scale", quantized.output("scales")},
                                                        {"w", describe_array(bf16, {40, 96})},
                                                        {"swiglu", true}});
  EXPECT_TRUE(is(product.output(), f32, {rows, 20}));
  EXPECT_TRUE(refused([&] { product.output("ouy"); }, {"did you mean 'out'"}));
  EXPECT_EQ(cache_status().entries, 0);
}

TEST_F(ShapesWithoutData, ListEveryIntermediateAtItsLine) {
  int line = 0;
  Kernel kernel("k", [&] {
    Tensor x = input("x", f16, {"M", "K"}), between = temporary(f32, {"M", 1});
    for (Index m : loop(0, dim("M"), 32)) {
      Tile rows = view(x, {32, all}, {m, 0});
      line = __LINE__ + 1;
      Tile square = matmul(rows, x, f32, {.b_trans = true});
      assemble(reduce_max(square, 1), {m, 0}, between);
    }
    assemble(between, output("out", f32, {"M", 1}));
  });
  Shapes shapes = infer_shapes(kernel, {{"x", describe_array(f16, {100, 70})}});
  auto find = [&](const std::string &op) { return *std::ranges::find(shapes.intermediates, op, &Intermediate::op); };
  EXPECT_EQ(find("temporary").shape, (Sizes{100, 1}));
  EXPECT_EQ(find("view").shape, (Sizes{32, 70}));
  EXPECT_EQ(find("view").type, f16);
  EXPECT_EQ(find("matmul").shape, (Sizes{32, 100}));
  EXPECT_TRUE(find("matmul").location.ends_with("ShapesTest.cpp:" + std::to_string(line)));
  EXPECT_EQ(find("reduce").shape, (Sizes{32, 1}));
}

TEST_F(ShapesWithoutData, AllowEmptyGroupsAndEmptyLists) {
  auto group = [](int64_t rows, int64_t columns) {
    return kernels::Group{describe_array(bf16, {rows, 8}), describe_array(bf16, {columns, 8})};
  };
  EXPECT_TRUE(is(infer_shapes({group(3, 6), group(0, 6), group(4, 6)}, {{"swiglu", true}}).output(), bf16, {7, 3}));
  EXPECT_TRUE(is(infer_shapes({group(0, 6)}).output(), bf16, {0, 6}));
  EXPECT_TRUE(is(infer_shapes(std::vector<kernels::Group>()).output(), f32, {0, 0}));
  EXPECT_TRUE(is(infer_shapes(std::vector<kernels::Group>(), {{"out_dtype", f16}}).output(), f16, {0, 0}));
  EXPECT_TRUE(refused([&] { infer_shapes({group(3, 6), group(1, 5)}); }, {"group 1", "5 columns"}));
  Arguments none{{"x", describe_array(bf16, {0, 8})},
                 {"w", describe_array(bf16, {0, 6, 8})},
                 {"group_sizes", describe_array(i32, {0})}};
  EXPECT_TRUE(is(infer_shapes(kernels::grouped_matmul, none).output(), bf16, {0, 6}));
  EXPECT_LT(estimate(kernels::grouped_matmul, none, Profile::load("h200")).time_us, 10);
}

TEST_F(ShapesWithoutData, RefuseWhatALaunchWould) {
  Array a = describe_array(f32, {4, 5});
  EXPECT_TRUE(refused([&] { infer_shapes(kernels::matmul, {{"a", a}, {"b", a}}); }, {"'b'", "K = 5"}));
  EXPECT_TRUE(refused([&] { kernels::softmax({{"x", a}, {"out", describe_array(f32, {4, 5})}}); }, {"softmax"}));
  // Real arrays and described ones mix.
  EXPECT_TRUE(
      is(infer_shapes(kernels::matmul, {{"a", a}, {"b", Array(Device("cpu"), f32, {5, 2})}}).output(), f32, {4, 2}));
}

TEST_F(ShapesWithoutData, FollowEachCollectivesRule) {
  Arguments x{{"x", describe_array(bf16, {4, 3})}};
  EXPECT_TRUE(is(infer_shapes({.op = "all_reduce", .group = {0, 1}}, x).output(), bf16, {4, 3}));
  EXPECT_TRUE(is(infer_shapes({.op = "reduce_scatter", .group = {0, 1}}, x).output(), bf16, {2, 3}));
  EXPECT_TRUE(is(infer_shapes({.op = "all_gather", .group = {5, 2}, .axis = -1}, x).output(), bf16, {4, 6}));
  Collective exchange{.op = "all_to_all", .group = {0, 1}, .output_splits = {1, 6}, .input_splits = {1, 3}};
  EXPECT_TRUE(is(infer_shapes(exchange, x).output(), bf16, {7, 3}));
  EXPECT_TRUE(is(
      infer_shapes({.op = "matmul_all_reduce", .group = {0, 1}}, {x[0], {"w", describe_array(bf16, {9, 3})}}).output(),
      bf16, {4, 9}));
  exchange.input_splits = {1, 2};
  EXPECT_TRUE(refused([&] { infer_shapes(exchange, x); }, {"add up to 3", "4 rows"}));
  EXPECT_TRUE(
      refused([&] { infer_shapes({.op = "reduce_scatter", .group = {0, 1}, .axis = 1}, x); }, {"do not divide"}));
  EXPECT_TRUE(refused([&] { infer_shapes({.op = "all_reduce", .group = {1, 1}}, x); }, {"none twice"}));
  EXPECT_TRUE(refused([&] { infer_shapes({.op = "all_gather"}, x); }, {"one rank or more"}));
}

TEST_F(ShapesWithoutData, ComeFromTheCommandLineForAChain) {
  ASSERT_EQ(tilec("shapes quantize_mx --arg 'x=bf16[5,64]' --then quant_linear --map x=q --map x_scale=1.scales "
                  "--arg 'w=bf16[7,64]' --then all_gather --map x=out --set ranks=4 --set axis=1 --json"),
            0)
      << read("log");
  EXPECT_TRUE(has(read("log"), R"({"name":"scales","type":"f8e8m0","shape":[5,2]})"));
  EXPECT_TRUE(has(read("log"), R"({"op":"all_gather","outputs":[{"name":"out","type":"f32","shape":[5,28]}])"));
  EXPECT_EQ(tilec("shapes softmax --arg 'x=f32[3]' --then softmax --map x=y"), 1);
  EXPECT_TRUE(has(read("log"), "step 2: no earlier step writes 'y'"));
  EXPECT_EQ(tilec("shapes softmax --arg 'x=f32[3]' --then"), 2);
}

} // namespace
} // namespace tile::test
