// The device `ascend` as tilec's user meets it, against stand-ins for bisheng and ACL.
#include "tests/support/InFolder.h"
#include "tile/safetensors.h"

namespace tile::test {
namespace {

class Launcher : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    auto whole = [](const Sizes &shape, int64_t count) {
      Values values = sequence(count);
      std::ranges::transform(values, values.begin(), [](double value) { return std::fmod(value, 7) - 3; });
      return array(f16, shape, values);
    };
    Array a = whole({150, 40}, 6000), b = whole({40, 24}, 960), heads = whole({1, 1, 20, 32}, 640);
    product = (Matrix(a) * Matrix(b)).values;
    save_safetensors(folder / "matmul.safetensors", {{"a", a}, {"b", b}});
    save_safetensors(folder / "attention.safetensors", {{"q", heads}, {"k", heads}, {"v", heads}});
  }

  int withCann(const std::string &settings, const std::string &arguments) const {
    return shell("ASCEND_HOME_PATH='" TILE_STAND_IN_CANN "' STAND_IN_LOG=calls TILE_CACHE_DIR=cache TILE_CACHE_LIMIT=8 "
                 "STAND_IN_CHIP=Ascend910B3 " +
                 settings + " tilec " + arguments);
  }
  int run(const std::string &settings, const std::string &kernel = "matmul",
          const std::string &device = "ascend") const {
    return withCann(settings,
                    "run " + kernel + " --device " + device + " -i " + kernel + ".safetensors -o out.safetensors");
  }
  Values output() const {
    return valuesOf(std::get<Array>(load_safetensors(folder / "out.safetensors", Device("ref"))[0].value));
  }

  Values product;
};

TEST_F(Launcher, WithoutCannPointsToTheSimulators) {
  EXPECT_EQ(run("ASCEND_HOME_PATH=nowhere"), 1);
  for (const char *words : {"device ascend is absent", "nowhere/lib64", "sim:ascend-a2", "sim:ascend-a5"})
    EXPECT_TRUE(has(read("log"), words));
  EXPECT_FALSE(fs::exists(folder / "out.safetensors"));
}

TEST_F(Launcher, CompilesForTheChipThatItFindsAndOnlyOnce) {
  for (auto [chip, architecture] :
       {std::pair("Ascend910_9391", "dav-c220]"), std::pair("Ascend950PR_9599", "dav-c310]")}) {
    std::string setting = std::string("STAND_IN_CHIP=") + chip;
    ASSERT_EQ(run(setting), 0) << read("log");
    EXPECT_EQ(output(), product);
    EXPECT_TRUE(has(read("calls"), architecture));
    EXPECT_TRUE(has(read("calls"), "[-L" TILE_STAND_IN_CANN "/lib64]"));

    fs::remove(folder / "calls");
    ASSERT_EQ(run(setting), 0) << read("log");
    EXPECT_EQ(output(), product);
    EXPECT_EQ(read("calls"), "launch tile_matmul_0 on 2\n");
  }
}

TEST_F(Launcher, GivesAMixedKernelItsRingAndFlags) {
  ASSERT_EQ(run("", "attention", "ref"), 0) << read("log");
  Values expected = output();
  ASSERT_EQ(run("", "attention"), 0) << read("log");
  EXPECT_TRUE(near(output(), expected, 1e-2));
}

TEST_F(Launcher, TakesAnotherCommandWordForWord) {
  ASSERT_EQ(run(""), 0) << read("log");
  ASSERT_EQ(run("TILE_ASCEND_COMMAND='bisheng --cce-aicore-arch={arch} -D$(touch${IFS}x);>y* {source} -o {output}'"),
            1);
  EXPECT_TRUE(has(read("log"), "knows only {source}"));
  ASSERT_EQ(run("TILE_ASCEND_COMMAND='bisheng --cce-aicore-arch={arch} -D$HOME;>y* {source} -o {output} -L{home}/lib64 "
                "-lascendcl'"),
            0)
      << read("log");
  EXPECT_TRUE(has(read("calls"), "bisheng [--cce-aicore-arch=dav-c220][-D$HOME;>y*]["));
  EXPECT_EQ(output(), product);
}

TEST_F(Launcher, SaysWhatFailed) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"STAND_IN_CHIP=Ascend910B", {"is an Ascend910B", "only for A2, A3 and A5"}},
      {"STAND_IN_FAIL=aclInit", {"device ascend is absent", "aclInit failed with status 507015"}},
      {"STAND_IN_FAIL=aclrtMalloc", {"aclrtMalloc failed", "told to fail"}},
      {"TILE_ASCEND_COMMAND='bisheng {source}'", {"must have {source} and {output}"}},
      {"TILE_ASCEND_COMMAND='no-such-compiler {source} {output}'", {"no program 'no-such-compiler'"}},
      {"TILE_ASCEND_COMMAND='bisheng --refuse {source} {output}'", {"matmul: ", "exited with 3", "told to refuse"}},
      {"STAND_IN_FAIL=launch", {"launching tile_matmul_0 failed", "told to fail"}},
      {"STAND_IN_FAIL=aclrtSynchronizeDevice", {"aclrtSynchronizeDevice failed"}}};
  for (const auto &[setting, parts] : cases) {
    EXPECT_EQ(run(setting), 1) << setting;
    for (const std::string &part : parts)
      EXPECT_TRUE(has(read("log"), part));
    EXPECT_FALSE(fs::exists(folder / "out.safetensors"));
  }
  EXPECT_EQ(run("", "matmul", "ascend:1"), 1);
  EXPECT_TRUE(has(read("log"), "device ascend:1 is absent: ACL finds 1"));
}

TEST_F(Launcher, GivesTheCallersContextBack) {
  ASSERT_EQ(run("STAND_IN_CONTEXT=1"), 0) << read("log");
  EXPECT_EQ(output(), product);
  EXPECT_TRUE(has(read("calls"), "context kept"));
}

TEST_F(Launcher, IsListed) {
  ASSERT_EQ(withCann("", "devices"), 0);
  EXPECT_TRUE(has(read("log"), "Ascend910B3"));
}

} // namespace
} // namespace tile::test
