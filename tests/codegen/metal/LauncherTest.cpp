// The launcher against a stand-in for Metal. After each test, no object may be left and no rule broken.
#include "runtime/Registry.h"
#include "runtime/metal/MetalDevice.h"
#include "tests/codegen/metal/Harness.h"
#include "tests/codegen/metal/StandInRuntime.h"
#include "tile/kernels.h"
#include "tile/tile.h"

#include <dlfcn.h>

namespace tile::test {
namespace {

using Messages = std::vector<std::string>;

std::unique_ptr<runtime::Backend> open() {
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&standIn), &library);
  return runtime::metal::openDevice({library.dli_fname, library.dli_fname, {}});
}

/// Adds 1 to N floats. Its frame is N, the address and a stride.
core::Artifact increment() {
  return {.target = "metal",
          .signature = {"increment", {"N"}, {{"x", core::Role::InOut, f32, {core::Expr::slot(0)}}}},
          .code = R"(#include <metal_stdlib>
kernel void add(constant long *frame [[buffer(0)]], device uchar *x [[buffer(1)]],
                uint i [[thread_position_in_grid]]) {
  if (i < frame[0])
    ((device float *)(x + frame[1]))[i] += 1;
})",
          .launches = {{.entry = "add",
                        .cores = core::Expr::combine(core::IntegerOp::CeilDiv, core::Expr::slot(0), 32),
                        .threads = 32,
                        .buffers = {1}}}};
}

class MetalLauncher : public testing::Test {
protected:
  void SetUp() override {
    standIn() = {};
    before = liveObjects();
  }

  void TearDown() override {
    kernel.reset();
    device.reset();
    EXPECT_EQ(standIn().mistakes, Messages());
    if (!keepsDevice)
      EXPECT_EQ(liveObjects(), before);
  }

  void load() {
    device = open();
    kernel = device->load(increment());
    data = static_cast<float *>(device->allocate(64 * sizeof(float)));
    device->fillWithZeros(data, 64 * sizeof(float));
    standIn().messages.clear();
  }

  void launch(int64_t count, const float *first) {
    kernel->run(std::array<int64_t, 3>{count, reinterpret_cast<intptr_t>(first), 1}, nullptr);
  }

  float element(int index) {
    float value = 0;
    device->copyToHost(&value, data + index, sizeof(value));
    return value;
  }

  std::unique_ptr<runtime::Backend> device;
  std::unique_ptr<runtime::Executable> kernel;
  float *data = nullptr;
  std::multiset<std::string> before;
  bool keepsDevice = false;
};

TEST_F(MetalLauncher, ALaunchIsOneCommandBufferAndCompilesNothing) {
  load();
  launch(40, data + 3);
  EXPECT_EQ(standIn().messages,
            Messages({"Queue commandBuffer", "Commands computeCommandEncoder", "Encoder setBytes:length:atIndex:",
                      "Encoder setComputePipelineState:", "Encoder setBuffer:offset:atIndex:",
                      "Encoder dispatchThreadgroups:threadsPerThreadgroup:", "Encoder endEncoding", "Commands retain",
                      "Commands commit"}));
  EXPECT_EQ(data[3], 0) << "a launch does not wait";
  EXPECT_EQ(element(2), 0);
  EXPECT_EQ(element(3), 1);
  EXPECT_EQ(element(42), 1);
  EXPECT_EQ(element(43), 0);
}

TEST_F(MetalLauncher, ACopyInComesAfterEarlierLaunches) {
  load();
  launch(1, data);
  float value = 7;
  device->copyToDevice(data, &value, sizeof(value));
  EXPECT_EQ(element(0), 7);
}

TEST_F(MetalLauncher, MathsIsPreciseOnNewAndOldSystems) {
  using Options = std::map<std::string, uint64_t>;
  standIn().warns = true;
  load();
  EXPECT_EQ(standIn().options,
            Options({{"setLanguageVersion:", 0x30001}, {"setMathMode:", 0}, {"setMathFloatingPointFunctions:", 1}}));
  standIn().hasMathMode = false;
  device->load(increment());
  EXPECT_EQ(standIn().options, Options({{"setLanguageVersion:", 0x30001}, {"setFastMathEnabled:", 0}}));
}

TEST_F(MetalLauncher, AnEmptyGridCommitsNothing) {
  load();
  launch(0, nullptr);
  EXPECT_EQ(standIn().messages, Messages());
}

TEST_F(MetalLauncher, MemoryAndCodeOutliveTheirLaunch) {
  load();
  launch(64, data);
  device->release(data);
  kernel.reset();
  EXPECT_EQ(liveObjects().count("Pipeline"), before.count("Pipeline") + 1);
  device->synchronize();
  EXPECT_EQ(liveObjects().count("Pipeline"), before.count("Pipeline"));
  EXPECT_EQ(liveObjects().count("Buffer"), before.count("Buffer") + 1) << "the one for empty tensors";
}

TEST_F(MetalLauncher, FinishedCommandBuffersDoNotPileUp) {
  standIn().isQuick = true;
  load();
  for (int i = 0; i < 20; ++i)
    launch(1, data);
  EXPECT_EQ(liveObjects().count("Commands"), before.count("Commands") + 1);
  EXPECT_EQ(element(0), 20);
}

TEST_F(MetalLauncher, TimeIsTheGpusOwn) {
  load();
  launch(1, data);
  auto twice = [&] {
    launch(1, data);
    launch(1, data);
  };
  EXPECT_EQ(device->time(twice, 3), std::vector<double>(3, 2e6 * kStandInSeconds));
}

TEST_F(MetalLauncher, FindsTheDeviceEitherWay) {
  standIn().hasDefaultDevice = false;
  EXPECT_EQ(open()->description(), "Stand-in GPU");
  standIn() = {.listsDevice = false, .mistakes = standIn().mistakes};
  EXPECT_EQ(open()->description(), "Stand-in GPU");
}

TEST_F(MetalLauncher, AnAbsentDeviceIsExplained) {
  standIn().failing = {"newCommandQueue"};
  EXPECT_TRUE(reports(open, {"no command queue", "sim:metal"}));
  standIn().isAppleSilicon = false;
  EXPECT_TRUE(reports(open, {"Stand-in GPU", "M1 or later", "sim:metal"}));
  standIn().listsDevice = standIn().hasDefaultDevice = false;
  EXPECT_TRUE(reports(open, {"lists no GPU", "sim:metal"}));
  EXPECT_TRUE(reports([] { Device("metal"); }, {"device metal is absent", "macOS", "sim:metal"}));
  EXPECT_NE(Device::best().name(), "metal");
}

TEST_F(MetalLauncher, FailuresToLoadHaveMetalsText) {
  device = open();
  auto refuses = [&](const core::Artifact &artifact, const std::string &words) {
    return reports([&] { device->load(artifact); }, {"increment: ", words});
  };
  core::Artifact artifact = increment();
  artifact.code = damaged(artifact.code, "frame[0]", "nonsense");
  EXPECT_TRUE(refuses(artifact, "undeclared identifier 'nonsense'"));
  artifact = increment();
  artifact.launches[0].entry = "other";
  EXPECT_TRUE(refuses(artifact, "no kernel 'other'"));
  standIn().maxThreads = 16;
  EXPECT_TRUE(refuses(increment(), "needs 32 threads"));
  standIn().simdWidth = 64;
  EXPECT_TRUE(refuses(increment(), "have 64"));
  standIn().failing = {"newComputePipelineStateWithFunction:error:"};
  EXPECT_TRUE(refuses(increment(), "Metal's own words"));
  standIn().failing = {"newLibraryWithSource:options:error:"};
  EXPECT_TRUE(refuses(increment(), "Metal gave no reason"));
}

TEST_F(MetalLauncher, AFailureOnTheGpuIsReportedOnce) {
  load();
  launch(65, data);
  EXPECT_TRUE(reports([&] { device->synchronize(); }, {"increment: failed on device metal", "out of bounds"}));
  device->synchronize();
  standIn().isQuick = true;
  launch(65, data);
  EXPECT_TRUE(reports([&] { launch(1, data); }, {"out of bounds"}));
}

TEST_F(MetalLauncher, RefusedLaunchesLeaveNoEncoderOpen) {
  load();
  float foreign = 0;
  EXPECT_TRUE(reports([&] { launch(1, &foreign); }, {"argument 'x' is not in a Metal buffer"}));
  EXPECT_TRUE(reports([&] { launch(int64_t{1} << 40, data); }, {"more than Metal can dispatch"}));
  standIn().failing = {"computeCommandEncoder"};
  EXPECT_TRUE(reports([&] { launch(1, data); }, {"no command encoder"}));
  standIn().failing = {"commandBuffer"};
  EXPECT_TRUE(reports([&] { launch(1, data); }, {"no command buffer"}));
}

TEST_F(MetalLauncher, FailuresToAllocate) {
  device = open();
  EXPECT_TRUE(reports([&] { device->allocate(SIZE_MAX); }, {"cannot allocate", "1073741824"}));
  standIn().failing = {"newBufferWithLength:options:"};
  EXPECT_TRUE(reports([&] { device->allocate(1024); }, {"cannot allocate 1024 bytes"}));
}

TEST_F(MetalLauncher, RunsACompiledKernel) {
  keepsDevice = true;
  static const runtime::DeviceKind kind("stand-in", open);
  Device gpu("stand-in");
  Kernel twoLaunches("two_launches", [] {
    Tensor x = input("x", f32, {"N"}), nothing = input("nothing", f32, {"E"}), out = output("out", f32, {"N"});
    Tensor doubled = temporary(f32, {"N"});
    assemble(x * 2 + reduce_sum(nothing, 0), doubled);
    assemble(view(doubled, {all}, {1}) + view(doubled, {all}, {0}), out);
  });
  Array x(gpu, f32, {4}), out(gpu, f32, {4});
  x.copy_from(std::array{1, 2, 4, 8});
  for (int call = 0; call < 2; ++call)
    twoLaunches({{"x", x.as_strided({4}, {-1}, 3)}, {"nothing", Array(gpu, f32, {0})}, {"out", out}});
  EXPECT_EQ(out.to_vector<float>(), std::vector<float>({24, 12, 6, 0}));
  EXPECT_EQ(std::ranges::count(standIn().messages, "Device newLibraryWithSource:options:error:"), 1);
}

} // namespace
} // namespace tile::test
