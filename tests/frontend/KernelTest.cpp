// Calls: their arguments, what is traced for them, and the files that hold programs and tensors.
#include "tests/support/InFolder.h"
#include "tile/safetensors.h"

#include <thread>

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Calls);

void scaleBody() {
  Tensor x = input("x", any, {"N"}), out = output("out", x.dtype(), {"N"});
  Tile y = x * scalar("factor", f32) + option("shift", 0.0);
  assemble(cast(given("bias") ? y + input("bias", f32, {"N"}) : y, x.dtype()), out);
}

TEST_P(Calls, ABodyIsTracedOnceForEachSetOfAnswers) {
  int traces = 0;
  Kernel scale("scale", [&] { ++traces, scaleBody(); });
  EXPECT_EQ(traces, 0);
  auto call = [&](DType type, int64_t size, Arguments arguments) {
    Array out = blank(type, {size});
    arguments.insert(arguments.end(), {{"x", filled(type, {size}, 2)}, {"out", out}});
    scale(arguments);
    return std::pair(valuesOf(out).back(), traces);
  };
  EXPECT_EQ(call(f32, 3, {{"factor", 2}}), std::pair(4.0, 1));
  EXPECT_EQ(call(f32, 5, {{"factor", "1.5"}}), std::pair(3.0, 1));
  EXPECT_EQ(call(f16, 5, {{"factor", 2.0}}), std::pair(4.0, 2));
  EXPECT_EQ(call(f32, 5, {{"factor", 2}, {"shift", 1}}), std::pair(5.0, 3));
  EXPECT_EQ(call(f32, 5, {{"factor", 2}, {"bias", filled(f32, {5}, 3)}}), std::pair(7.0, 4));
  EXPECT_EQ(call(f32, 9, {{"factor", 3}, {"shift", 1}}), std::pair(7.0, 4));
}

TEST_P(Calls, AStaticDimComesFromANumberOrAName) {
  for (int64_t size : {3, 4099}) {
    Values found = compute({1}, {{"x", blank(f32, {size, 2})}}, [] {
      int rows = static_dim("rows");
      input("x", f32, {rows, "columns"});
      return full({1}, rows * 10 + static_dim("columns"), f32);
    });
    EXPECT_TRUE(near(found, {size * 10.0 + 2}));
  }
}

TEST_P(Calls, APreparedLaunchSeesNewData) {
  Array x = filled(f32, {4}, 1), out = blank(f32, {4});
  PreparedLaunch launch = Kernel("scale", scaleBody).prepare({{"x", x}, {"out", out}, {"factor", 3}});
  EXPECT_TRUE(holds(out, Values(4, kNan)));
  x.copy_from(sequence(4));
  Stream stream(device());
  launch(stream);
  stream.synchronize();
  EXPECT_TRUE(holds(out, {0, 3, 6, 9}));
}

TEST_P(Calls, ThreadsShareAKernel) {
  Kernel scale("scale", scaleBody);
  Array x = filled(f32, {100}, 1);
  std::vector<Array> outs;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 6; ++i)
    threads.emplace_back([&, i, out = outs.emplace_back(blank(f32, {100}))] {
      scale({{"x", x}, {"out", out}, {"factor", i}, {"shift", i % 2}});
    });
  threads.clear();
  for (int i = 0; i < 6; ++i)
    EXPECT_TRUE(holds(outs[i], Values(100, i + i % 2)));
}

TEST_P(Calls, BadArgumentsAreNamedAndNothingIsWritten) {
  Array out = blank(f32, {32, 48});
  auto call = [&](const std::string &name, const std::optional<Argument::Value> &value) {
    return [=, this] {
      Arguments arguments{{"a", blank(f8e4m3, {32, 128})},
                          {"b", blank(f8e4m3, {48, 128})},
                          {"scale_a", blank(f8e8m0, {32, 4})},
                          {"scale_b", blank(f8e8m0, {48, 4})},
                          {"b_trans", true},
                          {"out", out}};
      std::erase_if(arguments, [&](const Argument &argument) { return argument.name == name; });
      if (value)
        arguments.emplace_back(name, *value);
      kernels::scaled_mm(arguments);
    };
  };
  EXPECT_TRUE(refused(call("scale_b", std::nullopt), {"scaled_mm", "'scale_b' is missing"}));
  EXPECT_TRUE(refused(call("scale_a", blank(f8e8m0, {32, 2})), {"'scale_a'", "[32, 4]"}));
  EXPECT_TRUE(refused(call("scale_a", blank(i32, {32, 4})), {"'scale_a'", "i32"}));
  EXPECT_TRUE(refused(call("b", blank(f8e4m3, {48, 64})), {"'b'", "128"}));
  EXPECT_TRUE(refused(call("b", blank(f8e4m3, {48})), {"'b'", "rank"}));
  EXPECT_TRUE(refused(call("a", 3), {"'a' must be an array"}));
  EXPECT_TRUE(refused(call("b_tarns", true), {"'b_tarns'", "b_trans"}));
  EXPECT_TRUE(refused(call("b_trans", "maybe"), {"'b_trans' is 'maybe'", "true or false"}));
  EXPECT_TRUE(refused(call("out_dtype", "f17"), {"'f17'"}));
  EXPECT_TRUE(refused(call("view", "0x32"), {"'view'", "0x32"}));
  EXPECT_TRUE(holds(out, Values(out.size(), kNan)));
}

TEST_P(Calls, SizesThatMustAgreeAreCheckedAtLaunch) {
  auto add = [&] {
    compute({3}, {{"x", blank(f32, {3})}, {"y", blank(f32, {4})}},
            [] { return input("x", f32, {"M"}) + input("y", f32, {"N"}); });
  };
  EXPECT_TRUE(refused(add, {"KernelTest.cpp:", "3", "4"}));
}

using Files = InFolder;

TEST_F(Files, AProgramSurvivesAsText) {
  Arguments arguments{{"x", array(f32, {2}, {1, 2})}, {"factor", 3}};
  Kernel loaded = Kernel::load(write("scale.mlir", Kernel("scale", scaleBody).emit("program", "cpu", arguments)));
  Arguments outputs = loaded.outputs_for(arguments);
  arguments.push_back(outputs.at(0));
  loaded(arguments);
  EXPECT_EQ(loaded.name(), "scale");
  EXPECT_TRUE(holds(std::get<Array>(outputs[0].value), {3, 6}));

  EXPECT_TRUE(refused([&] { Kernel::load(write("cut.mlir", read("scale.mlir").substr(0, 120))); }, {"cut.mlir:"}));
  EXPECT_TRUE(refused([&] { Kernel::load(write("empty.mlir", "")); }, {"one tile.kernel"}));
  EXPECT_TRUE(refused([&] { Kernel::load(folder / "absent.mlir"); }, {"cannot read"}));
}

TEST_F(Files, TensorsSurviveAsSafetensors) {
  std::string path = folder / "t.safetensors";
  save_safetensors(path, {{"a", array(f4e2m1, {2, 2}, {1, -6, 0.5, 3})}, {"b \"", array(i64, {}, {-5})}});
  Arguments loaded = load_safetensors(path, Device("cpu"));
  ASSERT_EQ(loaded.size(), 2);
  EXPECT_TRUE(holds(std::get<Array>(loaded[0].value), {1, -6, 0.5, 3}));
  EXPECT_EQ(loaded[1].name, "b \"");
  EXPECT_TRUE(holds(std::get<Array>(loaded[1].value), {-5}));

  std::string whole = read("t.safetensors");
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_TRUE(
        refused([&] { load_safetensors(write("cut", whole.substr(0, length)), Device("cpu")); }, {"truncated"}));
  auto header = [&](const std::string &text) {
    uint64_t length = text.size();
    std::string file = write("bad", std::string(reinterpret_cast<char *>(&length), 8) + text + "12345678");
    return [file] { load_safetensors(file, Device("cpu")); };
  };
  EXPECT_TRUE(refused(header("{"), {"not JSON"}));
  EXPECT_TRUE(refused(header(std::string(100000, '[')), {"not a table"}));
  EXPECT_TRUE(refused(header(R"({"x": 3})"), {"'x'", "dtype"}));
  EXPECT_TRUE(refused(header(R"({"x": {"dtype": "F64", "shape": [1], "data_offsets": [0, 8]}})"), {"F64"}));
  EXPECT_TRUE(refused(header(R"({"x": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})"), {"12 bytes"}));
}

TEST_F(Files, TilecRunsAKernelOrItsSavedProgram) {
  save_safetensors(folder / "in", {{"a", array(f16, {1, 2}, {1, 2})}, {"b", array(f16, {2, 2}, {1, 2, 3, 4})}});
  ASSERT_EQ(tilec("compile matmul --emit program -i in --set b_trans=true -o saved.mlir"), 0) << read("log");
  for (const char *program : {"matmul --set b_trans=true", "saved.mlir"}) {
    fs::remove(folder / "out");
    ASSERT_EQ(tilec(std::string("run --device ref -i in -o out ") + program), 0) << read("log");
    EXPECT_TRUE(holds(std::get<Array>(load_safetensors(folder / "out", Device("ref")).at(0).value), {5, 11}));
  }
}

TEST_F(Files, AFailedRunOfTilecSpoilsNothing) {
  save_safetensors(folder / "in", {{"a", array(f16, {1, 1}, {1})}});
  write("out", "old");
  for (auto [arguments, status, word] : {std::tuple("run matmul -i in -o out --device ref", 1, "'b'"),
                                         {"run matmul -i in -o out --device abacus", 1, "abacus"},
                                         {"run matmul -i absent -o out", 1, "absent"},
                                         {"run matmal -i in -o out", 1, "tilec list"},
                                         {"run matmul -i in", 2, "-o"},
                                         {"run matmul -i in -o out --fast", 2, "--fast"},
                                         {"compile matmul --target cpu --arg a=f16 -o out", 2, "TYPE[SHAPE]"},
                                         {"compile softmax --target z80 --arg 'x=f16[4]' -o out", 1, "z80"},
                                         {"walk", 2, "walk"}}) {
    EXPECT_EQ(tilec(arguments), status) << arguments;
    EXPECT_NE(read("log").find(word), std::string::npos) << read("log");
    EXPECT_EQ(read("out"), "old");
  }
}

TEST_F(Files, TilecCountsTheWorkThatItTimes) {
  save_safetensors(folder / "in", {{"group_sizes", array(i32, {2}, {3, 2})}});
  ASSERT_EQ(tilec("bench grouped_matmul --device ref --json -i in --arg 'x=f16[9,8]' --arg 'w=f16[2,4,8]'"), 0);
  EXPECT_NE(read("log").find("\"flops\":320,\"bytes\":352"), std::string::npos) << read("log");
}

} // namespace
} // namespace tile::test
