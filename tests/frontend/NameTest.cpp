// Whatever a user calls a kernel, an argument, a size, a loop or a file, it is only ever a name.
#include "core/Text.h"
#include "tests/support/InFolder.h"
#include "tile/estimate.h"
#include "tile/safetensors.h"

namespace tile::test {
namespace {

const std::vector<std::string> kNames{"half",       "main",  "a b", "a_b",    "say \"hi\" 'there'",
                                      "two\nlines", "*/ /*", "9\\", "../été", "%r1 {0} $0",
                                      "stream",     "?\?/"};

/// The sum of an argument of each name.
Kernel kernelNamed(const std::string &name) {
  return {name, [name] {
            Tile sum = full({name}, 0, f32);
            for (const std::string &each : kNames)
              sum += input(each, f32, {name});
            Tensor out = output("out", f32, {name});
            for (Index i : loop(0, dim(name), 2, name))
              assemble(view(sum, {2}, {i}) * scalar(name + "!", f32), {i}, out);
          }};
}

std::string allNames() {
  std::string all;
  for (const std::string &name : kNames)
    all += name;
  return all;
}

TILE_DEVICE_SUITE(Names);

TEST_P(Names, CompileAndRun) {
  for (const std::string &name : {kNames[0], kNames[1], allNames()}) {
    Array out = blank(f32, {3});
    Arguments arguments{{"out", out}, {name + "!", 2}};
    for (size_t i = 0; i < kNames.size(); ++i)
      arguments.emplace_back(kNames[i], filled(f32, {3}, 1 << i));
    kernelNamed(name)(arguments);
    EXPECT_TRUE(holds(out, Values(3, 2 * 4095)));
  }
}

using NamesInFiles = InFolder;

TEST_F(NamesInFiles, SurviveSavingAndGiveValidText) {
  const std::string name = allNames();
  // The file's own name goes into the PTX, as line information.
  std::string path = write("a \"b\"\n*\\ é.mlir", kernelNamed(name).emit("program"));
  fs::copy(path, folder / "k.mlir");
  EXPECT_EQ(Kernel::load(path).name(), name);
  write("k.ptx", Kernel::load(path).emit("asm", "sm_90a"));
  EXPECT_TRUE(has(read("k.ptx"), ".loc"));
  EXPECT_EQ(shell("! command -v ptxas || ptxas -arch=sm_90a k.ptx"), 0) << read("log");

  ASSERT_EQ(shell("mkdir out && tilec compile k.mlir --target metal -o out && ls out"), 0) << read("log");
  EXPECT_EQ(read("log"), core::identifierOf(name) + ".metal\n");
  ASSERT_EQ(tilec("compile k.mlir --target sm_90a --emit object -o k.o"), 0) << read("log");
  write("use.c", "#include \"k.h\"\nint f(void);\n");
  std::string check =
      " -Wall -Wextra -Werror -pedantic -fsyntax-only -I\"$(dirname \"$(command -v tilec)\")/../include\" use.c";
  EXPECT_EQ(shell("cc -std=c99" + check + " && c++ -x c++" + check), 0) << read("log");
  EXPECT_EQ(shell("tilec compile k.mlir --target sm_90a --emit dot -o k.dot && { ! command -v dot || dot k.dot; }"), 0)
      << read("log");

  Arguments tensors{{name + "!", array(f32, {}, {2})}};
  for (const std::string &each : kNames)
    tensors.emplace_back(each, array(f32, {1}, {1}));
  save_safetensors(folder / "in", tensors);
  ASSERT_EQ(shell("tilec bench k.mlir --device ref --json -i in | "
                  "python3 -c 'import json, sys; sys.stdout.buffer.write(json.load(sys.stdin)[\"kernel\"].encode())'"),
            0);
  EXPECT_EQ(read("log"), name);
}

TEST(Text, JsonStringsAreAlwaysUtf8) {
  EXPECT_TRUE(Estimate{.op = "é\xFF\t\xC3"}.json().starts_with("{\"op\":\"é\uFFFD\\t\uFFFD\","));
}

} // namespace
} // namespace tile::test
