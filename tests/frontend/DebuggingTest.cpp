// `print` and `check` inside a kernel.
#include "tests/support/OnDevice.h"

#include <fstream>
#include <regex>

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(Debugging);

/// What the call writes to standard output, with the places in this file as `@`.
std::string printedBy(const std::function<void()> &call) {
  testing::internal::CaptureStdout();
  call();
  return std::regex_replace(testing::internal::GetCapturedStdout(), std::regex(R"(\S*DebuggingTest.cpp:\d+)"), "@");
}

const Kernel positive("positive", [] {
  Tensor x = input("x", f32, {"M", 3}), out = output("out", f32, {"M", 3});
  for (Index m : loop(0, dim("M"), 2)) {
    Tile rows = view(x, {2, 4}, {m, 0});
    check(rows > 0, "x is positive");
    check(m < 4, "there are few rows");
    assemble(rows, {m, 0}, out);
  }
});

TEST_P(Debugging, PrintsValidElementsInOrderEvenInAParallelLoop) {
  auto body = [] {
    Tensor x = input("x", bf16, {"M", 2});
    for (Index m : parallel_loop(0, dim("M"), 2)) {
      print("m", m);
      print("rows", view(x, {2, 3}, {m, 0}));
    }
    print("wide", iota({2}, 0) - (int64_t{1} << 40));
  };
  EXPECT_EQ(printedBy([&] { run({{"x", array(bf16, {3, 2}, {0.5, -1, kInf, 3, 4, 5})}}, body); }),
            "@: m: 0\n"
            "@: rows: bf16[2, 3], valid [2, 2]\n  [0] 0.5 -1\n  [1] inf 3\n"
            "@: m: 2\n"
            "@: rows: bf16[2, 3], valid [1, 2]\n  [0] 4 5\n"
            "@: wide: i64[2], valid [2]\n  -1099511627776 -1099511627775\n");
}

TEST_P(Debugging, PrintsTheCornerOfALargeTile) {
  std::string text = printedBy(
      [&] { run({{"x", array(i32, {1, 1, 300}, sequence(300))}}, [] { print("x", input("x", i32, {1, 1, "N"})); }); });
  EXPECT_EQ(text, "@: x: i32[1, 1, ?], valid [1, 1, 300], shown [1, 1, 8]\n  [0, 0] 0 1 2 3 4 5 6 7\n");
}

TEST_P(Debugging, CountsThePrintsThatItDrops) {
  Kernel many("many", [] {
    Tensor x = input("x", i8, {"N"});
    for (Index i : loop(0, x.dim(0)))
      print("i", i);
  });
  PreparedLaunch launch = many.prepare({{"x", blank(i8, {1003})}});
  for (int call = 0; call < 2; ++call)
    EXPECT_TRUE(printedBy(launch).ends_with("@: i: 999\nmany: 3 more prints are not shown\n"));
}

TEST_P(Debugging, ACheckCountsOnlyValidElementsAndStartsAfreshEachLaunch) {
  Array x = array(f32, {3, 3}, {1, 0, 1, 1, 1, 1, kNan, 1, -1}), out = blank(f32, {3, 3});
  PreparedLaunch launch = positive.prepare({{"x", x}, {"out", out}});
  EXPECT_TRUE(refused(launch, {"positive: ", "DebuggingTest.cpp:", "a check failed: x is positive (false 3 times)"}));
  x.copy_from(sequence(9, 1));
  launch();
  EXPECT_TRUE(holds(out, sequence(9, 1)));
}

TEST_P(Debugging, ChecksAreSavedWithTheProgramAndAreNoOutputs) {
  std::string path = testing::TempDir() + "positive-" + GetParam() + ".mlir";
  std::ofstream(path) << positive.emit("program");
  Kernel loaded = Kernel::load(path);
  std::remove(path.c_str());
  Arguments arguments{{"x", filled(f32, {5, 3}, 1)}}, outputs = loaded.outputs_for(arguments);
  ASSERT_EQ(outputs.size(), 1);
  arguments.push_back(outputs[0]);
  EXPECT_TRUE(refused([&] { loaded(arguments); }, {"there are few rows (false 1 time)"}));
}

TEST(Checks, LeaveALoopParallel) { EXPECT_NE(positive.emit("scheduled").find("tile.parallel"), std::string::npos); }

} // namespace
} // namespace tile::test
