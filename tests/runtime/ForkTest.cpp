#include "runtime/Registry.h"
#include "tests/support/OnDevice.h"

#include <atomic>
#include <filesystem>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

namespace tile::test {
namespace {

/// Runs expectations in a forked child. One that hangs is ended by its alarm.
testing::AssertionResult passesInChild(const std::function<void()> &work) {
  std::fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    alarm(120);
    EXPECT_NO_THROW(work());
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << "the child's status is " << status;
}

/// Takes a workspace and every thread. Each amount compiles anew.
void launchAndCheck(Device device, int amount) {
  constexpr int64_t size = 1 << 15;
  Array x(device, f32, {size}), out(device, f32, {size});
  Kernel("forked", [=] {
    Tensor between = temporary(f32, {"N"});
    assemble(input("x", f32, {"N"}) + amount, between);
    assemble(gather(between, dim("N") - 1 - iota({"N"}, 0), 0), output("out", f32, {"N"}));
  })({{"x", x}, {"out", out}});
  EXPECT_EQ(out.to_vector<int>(), std::vector<int>(size, amount));
}

class Fork : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, Fork, testing::Values("ref", "cpu", "sim:sm_90a"), deviceTestName);

TEST_P(Fork, AChildLaunchesAndCompilesWhateverOtherThreadsWereDoing) {
  std::atomic<bool> isOver = false;
  std::atomic<int> compiling = 100;
  launchAndCheck(device(), 1);
  std::jthread launcher([&] {
    while (!isOver)
      launchAndCheck(device(), 1);
  });
  std::jthread compiler([&] {
    while (!isOver)
      launchAndCheck(device(), ++compiling);
  });
  for (int i = 0; i < 5; ++i)
    EXPECT_TRUE(passesInChild([&] {
      launchAndCheck(device(), 1);
      launchAndCheck(device(), compiling);
    }));
  isOver = true;
}

#ifdef __linux__
TEST(ForkedChild, HasAllTheThreadsOfTheCpu) {
  Device cpu("cpu");
  Array a(cpu, f32, {2048, 64}), out(cpu, f32, {2048, 2048});
  PreparedLaunch launch = kernels::matmul.prepare({{"a", a}, {"b", a}, {"out", out}, {"b_trans", true}});
  launch();
  EXPECT_TRUE(passesInChild([&] {
    launch();
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}), cpu.cores());
  }));
}
#endif

TEST(ForkedChild, MayComeFromAKernelsBody) {
  Kernel("forks", [] { EXPECT_TRUE(passesInChild([] {})); }).emit("program");
}

void expectRefusedInChild(Device device) {
  std::optional<Array> array(Array(device, f32, {4}));
  std::optional<Stream> stream(device);
  EXPECT_TRUE(passesInChild([&] {
    for (const auto &use : std::vector<std::function<void()>>{
             [&] { Device(device.name()).cores(); }, [] { Device::best(); }, [&] { device.synchronize(); },
             [&] { stream->synchronize(); }, [&] { array->to_bytes(); }, [&] { Array(device, f32, {4}).size(); },
             [&] { kernels::softmax({{"x", array->as_strided({2}, {1})}, {"out", array->as_strided({2}, {1}, 2)}}); }})
      EXPECT_TRUE(refused(use, {"forked", "spawn"}));
    array.reset();
    stream.reset();
    launchAndCheck(Device("cpu"), 1);
  }));
  EXPECT_EQ(array->to_vector<float>(), std::vector<float>(4));
}

/// As a real driver does, it serves only the process that opened it.
class OneProcessBackend final : public runtime::HostBackend {
public:
  std::string name() const override { return "chip:0"; }
  std::string description() const override { return "a stand-in"; }
  std::string target() const override { return "cpu"; }
  int cores() const override { return 1; }
  std::unique_ptr<runtime::Executable> load(const core::Artifact &) override { return nullptr; }
  runtime::StreamHandle createStream() override { return this; }
  void destroyStream(runtime::StreamHandle) noexcept override { EXPECT_EQ(getpid(), owner); }
  void release(void *address) noexcept override {
    EXPECT_EQ(getpid(), owner);
    HostBackend::release(address);
  }

private:
  pid_t owner = getpid();
};

TEST(ForkedChild, IsRefusedItsParentsAccelerator) {
  // In a child of its own, so that no other test meets the device.
  EXPECT_TRUE(passesInChild([] {
    runtime::DeviceKind kind("chip", [] { return 1; }, [](int) { return std::make_unique<OneProcessBackend>(); });
    expectRefusedInChild(Device("chip"));
  }));
}

class ForkBesideGpu : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, ForkBesideGpu, testing::Values("cuda", "metal", "ascend"), deviceTestName);

TEST_P(ForkBesideGpu, TheChildIsRefusedItAndTheParentKeepsIt) { expectRefusedInChild(device()); }

} // namespace
} // namespace tile::test
