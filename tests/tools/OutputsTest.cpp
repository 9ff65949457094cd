// What tilec writes, and what it must not write over.
#include "tests/support/InFolder.h"
#include "tile/profile.h"
#include "tile/safetensors.h"
#include "tile/tensor_file.h"

namespace tile::test {
namespace {

class Outputs : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    save_npy(folder / "x.npy", array(f32, {2}, {3, 3}));
    save_safetensors(folder / "m.safetensors", {{"x", array(f32, {2}, {3, 3})}});
    Profile::load("h200").save(folder / "p.json");
    ASSERT_EQ(tilec("compile softmax -i x.npy --emit program -o softmax.mlir"), 0) << read("log");
  }

  void expectKept(const std::string &file, const std::string &arguments) const {
    std::string before = read(file);
    EXPECT_EQ(tilec(arguments), 1) << arguments;
    EXPECT_TRUE(has(read("log"), "would be lost")) << arguments;
    EXPECT_EQ(read(file), before) << arguments;
  }
};

TEST_F(Outputs, NoCommandWritesOverWhatItReads) {
  const std::string run = "run softmax --device sim:ascend-a2 ";
  expectKept("m.safetensors", run + "-i m.safetensors -o m.safetensors");
  expectKept("x.npy", run + "-i x=x.npy -o ./x.npy");
  expectKept("x.npy", run + "-i x.npy -o out.npy --trace x.npy");
  expectKept("softmax.mlir", "run softmax.mlir --device ref -i x.npy -o softmax.mlir");
  expectKept("softmax.mlir", "compile softmax.mlir --target cpu -o ./softmax.mlir");
  expectKept("softmax.mlir", "compile softmax.mlir --target cpu --emit scheduled -o .");
  expectKept("softmax.mlir", "opt softmax.mlir -o softmax.mlir");
  expectKept("softmax.mlir", "opt - -o softmax.mlir <softmax.mlir");
  expectKept("x.npy", "compile softmax --target cpu -i x=x.npy --emit object -o x.npy");
  expectKept("p.json", "estimate softmax -i x.npy --profile p.json --svg p.json");
  expectKept("x.npy", "estimate softmax -i x.npy --then softmax --map x=out --profile h200 --svg x.npy");
  ScopedVariable profiles("TILE_PROFILE_DIR", folder);
  expectKept("p.json", "estimate softmax -i x.npy --profile h200 --svg p.json");
  EXPECT_FALSE(fs::exists(folder / "out.npy"));
}

TEST_F(Outputs, LinksHideNothing) {
  ASSERT_EQ(shell("ln -s x.npy soft.npy && ln x.npy hard.npy && ln -s . here && ln -s later dangling"), 0);
  for (const char *files : {"x=x.npy -o soft.npy", "x=soft.npy -o x.npy", "x.npy -o hard.npy", "x.npy -o here/x.npy"})
    expectKept("x.npy", std::string("run softmax --device ref -i ") + files);
  for (const char *files : {"later --trace later", "later --trace here/later", "dangling --trace later"})
    expectKept("later", std::string("run softmax --device sim:ascend-a2 -i x.npy -o ") + files);
  EXPECT_EQ(tilec("run softmax --device sim:ascend-a2 -i x.npy -o /dev/null --trace /dev/null"), 0) << read("log");
}

TEST_F(Outputs, ASourceAndItsHeadersAreReadInAnyCase) {
  write("my kernels.h", "#include <tile/tile.h>\nusing namespace tile;\n");
  write("K.CC", R"(#include "my kernels.h"
const Kernel copy("copy", [] { assemble(input("x", f32, {"N"}), output("out", f32, {"N"})); });
)");
  expectKept("K.CC", "compile K.CC --target metal -o K.CC");
  expectKept("my kernels.h", "compile K.CC --target metal -o 'my kernels.h'");
}

TEST_F(Outputs, ExtensionsCountInAnyCase) {
  ASSERT_EQ(shell("mv softmax.mlir S.MLIR && mv p.json P.JSON && mv x.npy x.NPY"), 0);
  ASSERT_EQ(tilec("run S.MLIR --device ref -i x.NPY -o OUT.Npy"), 0) << read("log");
  EXPECT_TRUE(read("OUT.Npy").starts_with("\x93NUMPY"));
  EXPECT_TRUE(holds(TensorFile(folder / "OUT.Npy").load("OUT", Device("ref")), {0.5, 0.5}));
  EXPECT_EQ(tilec("estimate S.MLIR -i x.NPY --profile P.JSON"), 0) << read("log");
}

} // namespace
} // namespace tile::test
