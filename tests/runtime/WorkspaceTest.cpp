// Who owns the memory for temporaries, and what a captured graph may rely on.
#include "tests/support/CudaGraph.h"
#include "tests/support/OnDevice.h"
#include "tile/c.h"

#include <thread>

namespace tile::test {
namespace {

/// With a temporary. Each amount is another program.
Kernel reverseAndAdd(int amount) {
  return {"reverse", [=] {
            Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"}), between = temporary(f32, {"N"});
            assemble(x + amount, between);
            assemble(gather(between, dim("N") - 1 - iota({"N"}, 0), 0), out);
          }};
}

Values reversed(Values values) {
  std::ranges::reverse(values);
  return values;
}

class Workspace : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, Workspace, testing::Values("cpu", "sim:sm_90a", "cuda", "metal", "ascend"), deviceTestName);

TEST_P(Workspace, IsGivenBackAndTakenAgain) {
  Stream own(device());
  Array x = array(f32, {1024}, sequence(1024));
  for (const Stream &stream : {Stream(), own}) {
    device().release_workspace(stream);
    Array out = blank(f32, {1024});
    PreparedLaunch launch = reverseAndAdd(1).prepare({{"x", x}, {"out", out}});
    launch(stream);
    EXPECT_EQ(device().release_workspace(stream), 4096);
    EXPECT_EQ(device().release_workspace(stream), 0);
    EXPECT_TRUE(holds(out, reversed(sequence(1024, 1))));

    launch(stream);
    size_t bytes = 0;
    EXPECT_EQ(tile_release_workspace(GetParam().c_str(), stream.native_handle(), &bytes), 0);
    EXPECT_EQ(bytes, 4096);
  }
  EXPECT_TRUE(refused([&] { Device("ref").release_workspace(own); }, {"the stream is on device", "not on ref"}));
}

TEST_P(Workspace, AChainNeedsRoomForTwoLinks) {
  Kernel chain("chain", [] {
    Tensor from = input("x", f32, {"N"}), out = output("out", f32, {"N"});
    for (int link = 0; link < 6; ++link) {
      Tensor to = link < 5 ? temporary(f32, {"N"}) : out;
      assemble(gather(from, dim("N") - 1 - iota({"N"}, 0), 0) + 1, to);
      from = to;
    }
  });
  // Where launches start early, only large temporaries share memory. The simulator would take long over those.
  int64_t size = GetParam() == "cuda" ? 1 << 22 : 1024;
  Array out = blank(f32, {size});
  PreparedLaunch launch = chain.prepare({{"x", array(f32, {size}, sequence(size))}, {"out", out}});
  EXPECT_EQ(launch.workspace_bytes(), (GetParam() == "sim:sm_90a" ? 5 : 2) * 4 * size);
  launch();
  EXPECT_TRUE(holds(out, sequence(size, 6)));
}

class Capture : public OnDevice {
protected:
  /// Enough new programs that no cache keeps the code of an earlier one.
  static void forgetPrograms() {
    for (int amount = 1000; amount < 1100; ++amount)
      reverseAndAdd(amount).emit("program");
  }
};
INSTANTIATE_TEST_SUITE_P(, Capture, testing::Values("cuda"), deviceTestName);

TEST_P(Capture, SurvivesWhatAnyThreadDestroys) {
  Stream captured(device());
  Array x = array(f32, {64}, sequence(64)), out = blank(f32, {64}), workspace(device(), u8, {256});
  PreparedLaunch launch = reverseAndAdd(1).prepare({{"x", x}, {"out", out}});
  for (bool onThisThread : {false, true}) {
    std::optional<Stream> other(device());
    std::optional<Array> doomed(Array(device(), f32, {64}));
    reverseAndAdd(2)({{"x", x}, {"out", *doomed}}, *other);
    auto destroy = [&] {
      doomed.reset();
      other.reset();
      forgetPrograms();
    };
    CudaGraph graph(device(), captured, [&] {
      launch(captured, workspace);
      onThisThread ? destroy() : std::thread(destroy).join();
    });
    out.copy_from(Values(64, 0));
    graph.replay();
    EXPECT_TRUE(holds(out, reversed(sequence(64, 1))));
  }
}

TEST_P(Capture, AGraphOutlivesItsKernel) {
  Stream stream(device());
  Array x = array(f32, {64}, sequence(64)), out = blank(f32, {64}), workspace(device(), u8, {256});
  CudaGraph graph(device(), stream, [&] { reverseAndAdd(3).prepare({{"x", x}, {"out", out}})(stream, workspace); });
  forgetPrograms();
  graph.replay();
  EXPECT_TRUE(holds(out, reversed(sequence(64, 3))));
}

// Tile leaves this waiting to the driver.
TEST_P(Capture, MemoryAndCodeLastUntilTheirLaunchesAreOver) {
  constexpr int64_t size = 1 << 24;
  Stream stream(device());
  Array out(device(), f32, {size});
  for (bool dropsCodeFirst : {false, true}) {
    std::optional<Array> x(Array(device(), f32, {size}));
    std::optional<PreparedLaunch> launch = reverseAndAdd(4 + dropsCodeFirst).prepare({{"x", *x}, {"out", out}});
    forgetPrograms();
    for (int i = 0; i < 500; ++i)
      (*launch)(stream);
    if (!dropsCodeFirst)
      device().release_workspace(stream);
    launch.reset();
    x.reset();
    EXPECT_TRUE(holds(out.as_strided({2}, {size - 1}), Values(2, 4 + dropsCodeFirst)));
  }
}

} // namespace
} // namespace tile::test
