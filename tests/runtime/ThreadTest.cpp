// `scripts/sanitize thread` runs these under ThreadSanitizer.
#include "tests/support/InFolder.h"
#include "tile/cache.h"

#include <atomic>
#include <latch>
#include <thread>

namespace tile::test {
namespace {

constexpr int kThreads = 8;

void atOnce(const std::function<void(int)> &work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (int i = 0; i < kThreads; ++i)
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
}

/// With a temporary, so that the threads also share a workspace.
void reverseAndAdd(int amount) {
  Tensor x = input("x", f32, {"N"}), out = output("out", f32, {"N"}), between = temporary(f32, {"N"});
  assemble(x + amount, between);
  assemble(gather(between, dim("N") - 1 - iota({"N"}, 0), 0), out);
}

class Threads : public OnDevice {
protected:
  void launchAndCheck(const Kernel &kernel, int amount, int64_t size, const Stream &stream = {}) const {
    Array x(device(), f32, {size}), out(device(), f32, {size});
    x.copy_from(sequence(size));
    kernel({{"x", x}, {"out", out}}, stream);
    Values expected = sequence(size, amount);
    std::ranges::reverse(expected);
    EXPECT_TRUE(holds(out, expected));
  }
};
INSTANTIATE_TEST_SUITE_P(, Threads, testing::Values("ref", "cpu", "sim:sm_90a", "cuda"), deviceTestName);

TEST_P(Threads, OneKernelIsTracedAndCompiledOnce) {
  std::atomic<int> traces = 0;
  Kernel kernel("shared", [&] {
    ++traces;
    reverseAndAdd(1);
  });
  uint64_t before = cache_status().compilations;
  atOnce([&](int thread) {
    Stream own(device());
    for (int i = 0; i < 5; ++i)
      launchAndCheck(kernel, 1, 4097 + 512 * (thread + i), i % 2 ? own : Stream());
  });
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(cache_status().compilations - before, GetParam() == "ref" ? 0 : 1);
}

TEST_P(Threads, EqualKernelsAreCompiledOnce) {
  uint64_t before = cache_status().compilations;
  atOnce([&](int) { launchAndCheck(Kernel("equal", [] { reverseAndAdd(2); }), 2, 100); });
  EXPECT_EQ(cache_status().compilations - before, GetParam() == "ref" ? 0 : 1);
}

TEST_P(Threads, DifferentKernelsAndMistakesDoNotMeet) {
  fs::path folder = fs::path(testing::TempDir()) / ("tile-threads-" + std::to_string(getpid()));
  ScopedVariable place("TILE_CACHE_DIR", folder), limit("TILE_CACHE_LIMIT", "1");
  atOnce([&](int thread) {
    std::string name = "kernel " + std::to_string(thread);
    EXPECT_TRUE(
        refused([&] { Kernel(name, [] { input("x", f32, {2}) + full({3}, 0, f32); }).emit("program"); }, {name}));
    launchAndCheck(Kernel(name, [=] { reverseAndAdd(10 + thread); }), 10 + thread, 100);
  });
  fs::remove_all(folder);
}

TEST(SmallStack, IsEnoughToCompileALongProgram) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  auto work = [](void *) -> void * {
    Array x(Device("cpu"), f32, {1});
    Kernel("long", [] {
      Tensor x = inout("x", f32, {1});
      Tile sum = x;
      for (int i = 0; i < 1000; ++i)
        sum += 1;
      assemble(sum, x);
    })({{"x", x}});
    EXPECT_TRUE(holds(x, {1000}));
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, work, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

} // namespace
} // namespace tile::test
