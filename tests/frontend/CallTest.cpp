// Kernels that call kernels, and arguments that are updated in place.
#include "tests/support/InFolder.h"

namespace tile::test {
namespace {

const Kernel affine("affine", [] {
  Tensor x = input("x", f32, {"M", "N"}), out = output("out", f32, x.shape());
  allow_in_place(out, x);
  Tile scaled = x * scalar("factor", f32) + scalar_index("shift");
  assemble(option("negate", false) ? -scaled : scaled, out);
});

const Kernel feedForward("feed_forward", [] {
  Tensor x = input("x", any, {"M", "W"});
  Tensor h = call_kernel(kernels::rms_norm, {{"x", x}, {"eps", 1e-3}}, "norm.");
  Tensor gated = call_kernel(kernels::quant_linear, {{"x", h}, {"swiglu", true}}, "up.");
  call_kernel(kernels::quant_linear, {{"x", gated}, {"out", output("out", x.dtype(), x.shape())}}, "down.");
});

Values mapped(Values values, const std::function<double(double)> &function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

Array written(const Kernel &kernel, Arguments arguments, size_t number = 0) {
  Arguments outputs = kernel.outputs_for(arguments);
  arguments.insert(arguments.end(), outputs.begin(), outputs.end());
  kernel(arguments);
  return std::get<Array>(outputs.at(number).value);
}

TILE_DEVICE_SUITE(Composition);

TEST_P(Composition, TakeTensorsTilesScalarsAndOptions) {
  Array x = integers(f32, {3, 20}), out = blank(f32, {3, 20});
  run({{"x", x}, {"out", out}, {"gain", 3}}, [] {
    Tensor x = input("x", f32, {"M", 20}), out = output("out", f32, x.shape());
    Tensor first = call_kernel(affine, {{"x", x}, {"factor", 2}, {"shift", 1}, {"negate", true}});
    Tensor second = call_kernel(affine, {{"x", first + x}, {"factor", scalar("gain", f32)}, {"shift", dim("M")}});
    call_kernel(affine, {{"x", second}, {"out", second}, {"factor", 0.5}, {"shift", 0}});
    call_kernel(affine, {{"x", second}, {"out", out}, {"factor", 1}, {"shift", -1}});
  });
  EXPECT_TRUE(holds(out, mapped(valuesOf(x), [](double v) { return ((-v - 1) * 3 + 3) * 0.5 - 1; })));
}

TEST_P(Composition, WorkInsideALoop) {
  Array x = integers(f32, {2, 8});
  Values before = valuesOf(x);
  run({{"x", x}, {"times", 3}}, [] {
    Tensor x = inout("x", f32, {"M", "N"});
    for (Index step : loop(0, scalar_index("times")))
      call_kernel(affine, {{"x", x}, {"out", x}, {"factor", 2}, {"shift", step}});
  });
  EXPECT_TRUE(holds(x, mapped(before, [](double v) { return (v * 2 * 2 + 1) * 2 + 2; })));
}

TEST_P(Composition, ForwardWhateverTheCalleeTakes) {
  Array x = random(f32, {3, 64}), weight = random(f32, {64});
  Arguments up{{"w", integers(u8, {64, 32}, 0, 255)}, {"w_scale", random(f16, {64, 2}, 0.01, 0.05)}, {"alpha", 0.5}};
  Arguments down{{"w", random(f32, {64, 32})}, {"bias", random(f32, {64})}};
  Arguments all{{"x", x}, {"norm.weight", weight}};
  for (const auto &[prefix, own] : {std::pair("up.", up), {"down.", down}})
    for (const Argument &argument : own)
      all.emplace_back(prefix + argument.name, argument.value);
  up.insert(up.end(),
            {{"x", written(kernels::rms_norm, {{"x", x}, {"weight", weight}, {"eps", 1e-3}})}, {"swiglu", true}});
  down.emplace_back("x", written(kernels::quant_linear, up));
  EXPECT_TRUE(holds(written(feedForward, all), valuesOf(written(kernels::quant_linear, down)), 1e-4));
}

TEST_P(Composition, MakeZerosForAnOutputThatIsAddedTo) {
  static const Kernel total("total", [] {
    Tensor x = input("x", f32, {"M", "N"}), sums = output("sums", f32, {"N"});
    for (Index m : loop(0, dim("M")))
      atomic_add(view(x, {all}, {m, 0}), {0}, sums);
  });
  Array out = blank(f32, {8});
  Kernel outer("outer", [] {
    assemble(call_kernel(total, {{"x", input("x", f32, {"M", 8})}})["sums"], output("out", f32, {8}));
  });
  for (int repeat = 0; repeat < 2; ++repeat)
    outer({{"x", filled(f32, {5, 8}, 2)}, {"out", out}});
  EXPECT_TRUE(holds(out, Values(8, 10)));
}

TEST_P(Composition, RowKernelsWorkInPlace) {
  for (const Sizes &shape : {Sizes{5, 2, 24}, Sizes{2, 1, 9000}}) {
    Array other = random(f32, shape), weight = random(f32, {shape[2]}), table = random(f32, {shape[0], shape[2] / 2});
    auto check = [&](const Kernel &kernel, const char *read, const char *output, Arguments arguments,
                     size_t number = 0) {
      Array x = random(f32, shape);
      arguments.emplace_back(read, x);
      Values expected = valuesOf(written(kernel, arguments, number));
      arguments.emplace_back(output, x);
      Arguments outputs = kernel.outputs_for(arguments);
      EXPECT_EQ(outputs.at(number).name, output);
      if (outputs.size() > 1)
        arguments.push_back(outputs[1 - number]);
      kernel(arguments);
      EXPECT_TRUE(holds(x, expected, 1e-6, 1e-5)) << kernel.name();
    };
    check(kernels::add_rms_norm2, "residual", "sum", {{"x", other}, {"weight", weight}}, 1);
    check(kernels::softmax, "x", "out", {});
    if (shape[1] == 1)
      continue;
    check(kernels::add_rms_norm2, "x", "out", {{"residual", other}, {"weight", weight}});
    check(kernels::layer_norm, "x", "out", {{"weight", weight}});
    check(kernels::swiglu, "up", "out", {{"gate", other}});
    check(kernels::rotary_embedding, "x", "out", {{"cos", table}, {"sin", table}});
    check(kernels::dropout, "x", "out", {{"seed", 1}});
  }
}

Array zeros(const Sizes &shape, DType type = f32) { return {Device("ref"), type, shape}; }

TEST(Call, OnlyTheSameArrayIsUpdatedInPlace) {
  Array x = zeros({4, 4});
  for (const Array &out : {x.as_strided({4, 4}, {1, 4}), x.as_strided({4, 4}, {-4, 1}, 12)})
    EXPECT_TRUE(refused([&] { kernels::softmax({{"x", x}, {"out", out}}); }, {"'out'", "overlaps 'x'"}));
  EXPECT_TRUE(refused(
      [&] {
        kernels::add_rms_norm2({{"x", x}, {"residual", zeros({4, 4})}, {"weight", zeros({4})}, {"out", x}, {"sum", x}});
      },
      {"overlaps"}));
}

TEST(Call, MistakesNameTheCalleeAndTheArgument) {
  auto fails = [](const std::function<void(const Tensor &, const Tensor &)> &body,
                  const std::vector<std::string> &words) {
    Kernel outer("outer", [&] { body(input("x", f32, {"M", 8}), output("out", f32, {"R", 8})); });
    return refused([&] { outer({{"x", zeros({4, 8})}, {"out", zeros({5, 8})}}); }, words);
  };
  using T = const Tensor &;
  EXPECT_TRUE(fails([](T x, T) { call_kernel(kernels::rms_norm, {{"x", x}}); },
                    {"CallTest.cpp", "rms_norm", "'weight' is missing"}));
  EXPECT_TRUE(fails([](T x, T out) { call_kernel(kernels::softmax, {{"x", x}, {"otu", out}}); },
                    {"softmax", "'otu'", "'out'"}));
  EXPECT_TRUE(fails([](T x, T out) { call_kernel(kernels::softmax, {{"x", out}, {"out", x}}); }, {"'x' is an input"}));
  EXPECT_TRUE(fails([](T x, T out) { call_kernel(kernels::softmax, {{"x", x}, {"out", out}}); },
                    {"softmax", "'out'", "axis 0", "5", "4"}));
  EXPECT_TRUE(fails([](T x, T) { call_kernel(kernels::rms_norm, {{"x", x}, {"weight", temporary(f32, {7})}}); },
                    {"'weight'", "7", "8"}));
  EXPECT_TRUE(fails([](T x, T) { call_kernel(affine, {{"x", cast(x, f16)}, {"factor", 1}, {"shift", 1}}); },
                    {"f16", "must be f32"}));
  EXPECT_TRUE(
      fails([](T x, T) { call_kernel(affine, {{"x", x}, {"factor", 1}, {"shift", 0.5}}); }, {"'shift'", "whole"}));
  EXPECT_TRUE(fails([](T x, T) { call_kernel(affine, {{"x", x}, {"factor", x}, {"shift", 1}}); },
                    {"'factor' must be a number"}));
  EXPECT_TRUE(
      fails([](T x, T out) { call_kernel(kernels::matmul, {{"a", out}, {"b", x}, {"out", out}}); }, {"overlaps 'a'"}));
  EXPECT_TRUE(fails([](T x, T) { call_kernel(kernels::softmax, {{"x", x}})["sum"]; }, {"does not write 'sum'", "out"}));
  EXPECT_TRUE(fails([](T, T) { kernels::softmax({}); }, {"use call_kernel("}));
  static const Kernel checking("checking", [] { check(input("x", f32) > 0, "positive"); });
  EXPECT_TRUE(fails([](T x, T) { call_kernel(checking, {{"x", x}}); }, {"`check`", "not called"}));
  static const Kernel endless("endless", [] { call_kernel(endless, {}); });
  EXPECT_TRUE(fails([](T, T) { call_kernel(endless, {}); }, {"endless calls itself"}));
}

TEST(Call, AStaticSizeOfTheCalleeRetracesTheCaller) {
  static const Kernel width("width", [] {
    input("x", f32, {static_dim("N")});
    assemble(full({1}, static_dim("N"), f32), output("out", f32, {1}));
  });
  Kernel outer("outer", [] {
    Tensor x = input("x", f32, {"A", "B"});
    call_kernel(width, {{"x", reshape(x, {dim("A") * dim("B")})}, {"out", output("out", f32, {1})}});
  });
  for (int64_t rows : {3, 5, 3})
    EXPECT_TRUE(holds(written(outer, {{"x", zeros({rows, 2})}}), {2.0 * static_cast<double>(rows)}));
}

class CallInFolder : public InFolder {};

TEST_F(CallInFolder, SavedProgramsCallAndAreCalled) {
  Kernel twice("twice", [] {
    call_kernel(affine, {{"x", call_kernel(affine, {{"shift", 1}}, "")},
                         {"factor", 2},
                         {"shift", 0},
                         {"out", output("y", f32, {"A", "B"})}});
  });
  Arguments arguments{{"x", zeros({2, 3})}, {"factor", 5}, {"y", zeros({2, 3})}};
  Kernel loaded = Kernel::load(write("twice.mlir", twice.emit("program", "cpu", arguments)));
  Kernel("outer", [&] { call_kernel(loaded, {}, ""); })(arguments);
  EXPECT_TRUE(holds(std::get<Array>(arguments.back().value), Values(6, 2)));
}

TEST(Call, RepeatedLayersShareTheirCodeAndTakeOnlyTheirOwnParameters) {
  constexpr int kLayers = 100;
  Kernel deep("deep", [] {
    Tensor x = input("x", f32, {"M", 64});
    for (int layer = 0; layer < kLayers; ++layer)
      x = call_kernel(kernels::rms_norm, {{"x", x}}, std::to_string(layer) + ".");
    assemble(x, output("out", f32, x.shape()));
  });
  Arguments arguments{{"x", zeros({300, 64})}};
  for (int layer = 0; layer < kLayers; ++layer)
    arguments.emplace_back(std::to_string(layer) + ".weight", zeros({64}));
  // The whole frame would pass the 4,096 bytes that a launch's parameters may have.
  std::string ptx = deep.emit("asm", "sm_90a", arguments);
  int entries = 0;
  for (size_t at = 0; (at = ptx.find("_param_0[", at + 1)) != std::string::npos; ++entries)
    EXPECT_LE(std::stoi(ptx.substr(at + 9, 8)), 128);
  EXPECT_GE(entries, 1);
  EXPECT_LE(entries, 4);
}

} // namespace
} // namespace tile::test
