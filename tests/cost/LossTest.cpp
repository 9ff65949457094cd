// Slow is never silent: each cause draws one warning, at its line, and only where the launch is large.
#include "runtime/Internals.h"
#include "tests/support/InFolder.h"
#include "tile/cache.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

/// It has the size of a real GPU and runs nothing, so its arrays need no memory.
struct HollowGpu : runtime::HostBackend {
  struct Code : runtime::Executable {
    void run(std::span<const int64_t>, runtime::StreamHandle) override {}
  };
  std::string name() const override { return "hollow"; }
  std::string description() const override { return "A GPU that runs nothing"; }
  std::string target() const override { return "sm_90a"; }
  int cores() const override { return 132; }
  std::unique_ptr<runtime::Executable> load(const core::Artifact &) override { return std::make_unique<Code>(); }
};

class Losses : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    set_diagnostic_handler([this](const Diagnostic &diagnostic) {
      if (diagnostic.severity == Diagnostic::Severity::warning)
        warnings.push_back(diagnostic.text);
    });
  }

  std::vector<std::string> warningsOf(const Kernel &kernel, const Arguments &arguments) {
    kernel.emit("scheduled", "sm_90a", arguments);
    return std::exchange(warnings, {});
  }

  /// `call` gives the arguments for a size. A small one must draw nothing, and a large one the warning, once.
  void expectWarning(const Kernel &kernel, const std::function<Arguments(int64_t)> &call, int64_t large, int line,
                     const std::string &words) {
    EXPECT_EQ(warningsOf(kernel, call(512)), std::vector<std::string>());
    std::vector<std::string> found = warningsOf(kernel, call(large));
    ASSERT_EQ(found.size(), 1);
    for (const std::string &part :
         {"LossTest.cpp:" + std::to_string(line) + ": warning: ", words, std::string("that costs about")})
      EXPECT_TRUE(has(found[0], part));
    EXPECT_EQ(warningsOf(kernel, call(2 * large)), std::vector<std::string>());
  }

  std::vector<std::string> warnings;
};

TEST_F(Losses, RepeatedMatmuls) {
  // No SM can hold the accumulator, so each piece of it needs the first matmul again.
  constexpr int line = __LINE__ + 7;
  Kernel chain("chain", [] {
    Tensor a = input("a", bf16, {"M", 512}), b = input("b", bf16, {"M", 512}), c = input("c", bf16, {"M", 2048});
    Tensor out = output("out", f32, {"M", 2048});
    for (Index m : loop(0, dim("M"), 128)) {
      Tile sum = full({128, 2048}, 0, f32), rows = view(a, {128, 512}, {m, 0});
      for (Index n : loop(0, dim("M"), 64)) {
        Tile scores = matmul(rows, view(b, {64, 512}, {n, 0}), f32, {.b_trans = true});
        sum += matmul(cast(exp(scores), bf16), view(c, {64, 2048}, {n, 0}), f32);
      }
      assemble(sum, {m, 0}, out);
    }
  });
  auto call = [](int64_t rows) -> Arguments {
    return {{"a", describe_array(bf16, {rows, 512})},
            {"b", describe_array(bf16, {rows, 512})},
            {"c", describe_array(bf16, {rows, 2048})}};
  };
  expectWarning(chain, call, 1 << 14, line, "times over");
}

TEST_F(Losses, MissedTensorCores) {
  constexpr int line = __LINE__ + 3;
  Kernel gram("gram", [] {
    Tensor a = input("a", f32, {"M", "M"});
    assemble(matmul(a, a, f32, {.b_trans = true}), output("out", f32, {"M", "M"}));
  });
  auto call = [](int64_t size) -> Arguments { return {{"a", describe_array(f32, {size, size})}}; };
  expectWarning(gram, call, 4096, line, "does not use the tensor cores");
}

TEST_F(Losses, TheWorkspaceInsideALoop) {
  constexpr int line = __LINE__ + 4;
  Kernel fold("fold", [] {
    Tensor x = input("x", f32, {"M", 4096}), out = output("out", f32, {"M", 64, 64});
    for (Index m : loop(0, dim("M"), 16)) {
      Tile rows = exp(view(x, {16, 4096}, {m, 0}));
      assemble(reshape(rows, {16, 64, 64}), {m, 0, 0}, out);
    }
  });
  auto call = [](int64_t rows) -> Arguments { return {{"x", describe_array(f32, {rows, 4096})}}; };
  expectWarning(fold, call, 1 << 17, line, "through the workspace inside a loop");
}

/// Each row depends on the one before, so only the four strips are independent.
Kernel recurrence() {
  return {"recurrence", [] {
            Tensor x = inout("x", f32, {"M", 512});
            for (Index n : loop(0, 512, 128)) {
              Tile state = full({8, 128}, 0, f32);
              for (Index m : loop(0, dim("M"), 8)) {
                state = tanh(state + fill_padding(view(x, {8, 128}, {m, n}), 0));
                assemble(state, {m, n}, x);
              }
            }
          }};
}

TEST_F(Losses, IdleSmsAreJudgedForEachCallsSizesEvenFromTheCache) {
  static auto *state = new runtime::OpenDevice(std::make_unique<HollowGpu>(), /*isAccelerator=*/false);
  Device device = runtime::Internals::handleOf(state);
  ScopedVariable place("TILE_CACHE_DIR", folder / "cache"), limit("TILE_CACHE_LIMIT", "100000000");
  alignas(256) static std::byte nowhere;
  auto call = [&](int64_t rows) { recurrence()({{"x", Array::wrap(device, f32, &nowhere, {rows, 512})}}); };
  for (int round = 0; round < 2; ++round) {
    // These sizes share their code, which the first compiles.
    call(272);
    EXPECT_EQ(warnings.size(), 0);
    call(1 << 20);
    call(1 << 21);
    ASSERT_EQ(warnings.size(), 1);
    EXPECT_TRUE(has(warnings[0], "keeps only 4 of 132 SMs busy"));
    EXPECT_EQ(cache_status().entries, 1);
    warnings.clear();
    // The program is forgotten, and its code then comes from the disk.
    for (int other = 0; other < 70; ++other)
      Kernel("other", [=] { assemble(full({1}, other, f32), output("out", f32, {1})); }).emit("program");
  }
}

TEST_F(Losses, TheLibraryHasNoneAtOrdinarySizes) {
  auto of = describe_array;
  Array heads = of(bf16, {2, 32, 4096, 128}), square = of(bf16, {8192, 8192});
  for (const auto &[kernel, arguments] : std::vector<std::pair<Kernel, Arguments>>{
           {kernels::matmul, {{"a", square}, {"b", square}}},
           {kernels::matmul, {{"a", of(bf16, {1, 8192})}, {"b", of(bf16, {8192, 65536})}}},
           {kernels::attention, {{"q", heads}, {"k", heads}, {"v", heads}, {"causal", true}}},
           {kernels::grouped_matmul,
            {{"x", square}, {"w", of(bf16, {64, 2048, 8192})}, {"group_sizes", of(i32, {64})}}},
           {kernels::softmax, {{"x", square}}}})
    EXPECT_EQ(warningsOf(kernel, arguments), std::vector<std::string>()) << kernel.name();
}

TEST_F(Losses, TheReportGivesEachLaunchItsLinesGridAndWorkspace) {
  constexpr int line = __LINE__ + 4;
  Kernel twice("twice", [] {
    Tensor x = input("x", f32, {"M", 256}), out = output("out", f32, {"M", 256}), between = temporary(f32, {"M", 256});
    for (Index m : loop(0, dim("M")))
      assemble(view(x, {1, 256}, {m, 0}) + 1, {m, 0}, between);
    for (Index m : loop(0, dim("M")))
      assemble(view(between, {1, 256}, {dim("M") - 1 - m, 0}), {m, 0}, out);
  });
  Report report = twice.report("sm_90a", {{"x", describe_array(f32, {1000, 256})}});
  ASSERT_EQ(report.launches.size(), 2);
  EXPECT_EQ(report.workspace_bytes, 1024000);
  for (int number : {0, 1}) {
    const LaunchReport &launch = report.launches[number];
    ASSERT_EQ(launch.sources.size(), 1);
    EXPECT_TRUE(launch.sources[0].ends_with("LossTest.cpp:" + std::to_string(line + 2 * number))) << launch.sources[0];
    EXPECT_EQ(launch.grid, 1000);
    EXPECT_EQ(launch.workspace_bytes, 1024000);
  }
  EXPECT_TRUE(has(report.str(), "  grid: 1000 blocks\n"));
  EXPECT_TRUE(has(twice.report("sm_90a").str(), "  grid: depends on the sizes\n"));
}

} // namespace
} // namespace tile::test
