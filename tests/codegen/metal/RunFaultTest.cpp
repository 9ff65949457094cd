// What the simulator computes, and each fault that it finds while running, on good kernels that are then damaged.
#include "tests/codegen/metal/Harness.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace tile::test {
namespace {

using Floats = std::vector<float>;

const std::string kThreadgroupBarrier = "threadgroup_barrier(mem_flags::mem_threadgroup);";

std::string kernelOf(const std::string &body) {
  return R"(#include <metal_stdlib>
using namespace metal;
kernel void test(device const float *x [[buffer(0)]], device float *y [[buffer(1)]], constant float *c [[buffer(2)]],
                 uint group [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup float s[64], other[64];
)" + body +
         "\n}\n";
}

/// Runs threadgroups of 64 on x = 0, 1, 2 and so on, and gives y. Both have 128 elements.
Floats run(const std::string &source, uint32_t threadgroups = 1, sim::metal::Counters *counters = nullptr) {
  Floats x(128), y(128), constants{0x1p-126F, 0.5F, 0x1p-127F, 4};
  std::iota(x.begin(), x.end(), 0.0F);
  sim::metal::Counters unused;
  dispatch(sim::metal::Program(source), "test", {threadgroups, 64, {bytesOf(x), bytesOf(y), bytesOf(constants)}},
           counters ? *counters : unused);
  return y;
}

testing::AssertionResult trips(const std::string &source, const std::vector<std::string> &words,
                               uint32_t threadgroups = 1) {
  return reports([&] { run(source, threadgroups); }, words);
}

const std::string kReverse = kernelOf(R"(  // reverse.cpp:7
  s[t] = x[group * 64 + t];
  )" + kThreadgroupBarrier + R"(
  y[group * 64 + t] = s[63 - t];)");

TEST(MslRun, ThreadsMeetAtABarrier) {
  sim::metal::Counters counters;
  Floats y = run(kReverse, 2, &counters);
  for (int i = 0; i < 128; ++i)
    EXPECT_EQ(y[i], i / 64 * 64 + 63 - i % 64);
  EXPECT_EQ(counters.threadgroups, 2);
  EXPECT_EQ(counters.barriers, 2);
  EXPECT_EQ(counters.deviceBytesRead, 512);
  EXPECT_EQ(counters.threadgroupBytesWritten, 512);
}

TEST(MslRun, BuffersAreBoundByTheirAttributes) {
  std::string swapped = damaged(kernelOf("y[0] = x[3];"), "[[buffer(0)]]", "[[buffer(2)]]");
  EXPECT_EQ(run(damaged(swapped, "*c [[buffer(2)]]", "*c [[buffer(0)]]"))[0], 4);
}

TEST(MslRun, SubnormalsAreFlushedInTheKernelAlone) {
  Floats y = run(kernelOf("y[0] = c[0] * c[1]; y[1] = c[2] * c[3]; y[2] = c[2]; y[3] = (half)(c[3] / 67108864);"));
  EXPECT_EQ(std::bit_cast<uint32_t>(y[0]), 0);
  EXPECT_EQ(std::bit_cast<uint32_t>(y[1]), 0);
  EXPECT_EQ(y[2], 0x1p-127F);
  EXPECT_EQ(y[3], 0x1p-24F);
  volatile float least = 0x1p-126F;
  EXPECT_NE(std::bit_cast<uint32_t>(least / 2), 0);
}

TEST(MslRun, FreshThreadgroupMemoryIsNan) { EXPECT_TRUE(std::isnan(run(kernelOf("y[t] = s[t];"))[5])); }

TEST(MslFault, MissingBarrierBeforeARead) {
  EXPECT_TRUE(trips(damaged(kReverse, kThreadgroupBarrier, ""),
                    {"reverse.cpp:7: missing barrier", "mem_threadgroup", "line 7: s[t]", "line 9: y[group"}));
}

TEST(MslFault, MissingBarrierInTheLuckyOrder) {
  std::string source = kernelOf("s[t] = t;" + kThreadgroupBarrier + "y[t] = s[0];");
  EXPECT_EQ(run(source)[63], 0);
  EXPECT_TRUE(trips(damaged(source, kThreadgroupBarrier, ""), {"missing barrier", "another thread wrote"}));
}

TEST(MslFault, MissingBarrierBeforeAnOverwrite) {
  std::string start = "s[t] = t;" + kThreadgroupBarrier + "y[t] = s[63];", end = "if (t == 63) s[t] = 0;";
  EXPECT_EQ(run(kernelOf(start + kThreadgroupBarrier + end))[0], 63);
  EXPECT_TRUE(trips(kernelOf(start + end), {"missing barrier", "another thread read", "several threads"}));
}

TEST(MslFault, TwoThreadsWriteOnePlace) {
  EXPECT_TRUE(trips(damaged(kReverse, "s[t] =", "s[t / 2] ="), {"missing barrier", "this write", "thread wrote"}));
}

TEST(MslFault, ABarrierThatFencesNothing) {
  EXPECT_TRUE(trips(damaged(kReverse, "mem_threadgroup", "mem_none"), {"missing barrier"}));
}

TEST(MslFault, ASimdgroupBarrierOrdersOnlyItsOwnLanes) {
  std::string source = damaged(kReverse, "threadgroup_barrier", "simdgroup_barrier");
  EXPECT_EQ(run(damaged(source, "63 - t", "t ^ 31"))[32], 63);
  EXPECT_TRUE(trips(source, {"missing barrier"}));
}

TEST(MslFault, DeviceMemoryNeedsItsOwnFence) {
  std::string source = kernelOf("y[t] = t; threadgroup_barrier(mem_flags::mem_device); y[64 + t] = y[63 - t];");
  EXPECT_EQ(run(source)[64], 63);
  EXPECT_TRUE(trips(damaged(source, "mem_device", "mem_threadgroup"), {"missing barrier", "mem_device"}));
}

TEST(MslFault, ThreadgroupsCannotShareResults) {
  std::string source = kernelOf("y[group * 64 + t] = y[group * 64 + t] + 1;");
  EXPECT_EQ(run(source, 2)[127], 1);
  EXPECT_TRUE(trips(damaged(source, "= y[group * 64 + t]", "= y[t]"), {"race between threadgroups"}, 2));
}

TEST(MslFault, DivergentBarriers) {
  auto with = [](const std::string &barriers) { return damaged(kReverse, kThreadgroupBarrier, barriers); };
  const std::string &barrier = kThreadgroupBarrier;
  EXPECT_TRUE(trips(with("if (t & 1) " + barrier + " else " + barrier), {"divergent barrier", "thread 1 at line 8"}));
  EXPECT_TRUE(trips(with("if (t < 32) " + barrier + " else " + barrier), {"divergent barrier", "thread 32 at"}));
  EXPECT_TRUE(trips(with("if (t >= 32) return; " + barrier), {"divergent barrier", "thread 32 has finished"}));
}

TEST(MslFault, DivergentBarriersInOneFunction) {
  std::string source = damaged(kReverse, kThreadgroupBarrier, "if (t < 32) meet(); else meet();");
  EXPECT_TRUE(
      trips(damaged(source, "kernel", "void meet() {" + kThreadgroupBarrier + "} kernel"), {"divergent barrier"}));
}

TEST(MslFault, Shuffles) {
  std::string source = kernelOf("y[t] = simd_shuffle_xor(x[t], 5);");
  EXPECT_EQ(run(source)[33], 36);
  EXPECT_TRUE(trips(damaged(source, "y[t] =", "if (t != 7) y[t] ="), {"divergent SIMD-group operation", "thread 7"}));
  EXPECT_TRUE(trips(damaged(source, "5)", "32)"), {"out of bounds", "lane 32"}));
}

TEST(MslFault, Overruns) {
  EXPECT_TRUE(trips(kReverse, {"out of bounds", "read", "offset 512 of buffer 0", "threadgroup 2"}, 3));
  EXPECT_TRUE(trips(damaged(kReverse, "y[group * 64 + t]", "y[(int)t - 1]"), {"write", "offset -4 of buffer 1"}));
  EXPECT_TRUE(trips(kernelOf("y[t] = c[t];"), {"out of bounds", "constant memory", "offset 16 of buffer 2"}));
  EXPECT_TRUE(
      trips(kernelOf("other[t] = 0; s[t + 1] = 1;"), {"out of bounds", "offset 256 of a threadgroup variable"}));
  EXPECT_TRUE(trips(kernelOf("float own[4] = {}; y[t] = own[t];"), {"out of bounds", "thread memory", "offset 16"}));
  EXPECT_TRUE(trips(kernelOf("device const float *p = x; if (t) p = y; y[t] = p[t << 20];"), {"out of bounds"}));
}

TEST(MslFault, MisalignedVector) {
  std::string source = kernelOf("y[t] = (*(device const float4 *)(x + 4)).y;");
  EXPECT_EQ(run(source)[0], 5);
  EXPECT_TRUE(trips(damaged(source, "x + 4", "x + 2"), {"misaligned access", "multiple of 16"}));
}

// Each lane finds its two elements as MLX does.
const std::string kProduct = kernelOf(R"(
  simdgroup_float8x8 a, b, d;
  simdgroup_load(a, x);
  simdgroup_load(b, x + 64, 8, ulong2(0, 0), true);
  simdgroup_multiply_accumulate(d, a, b, a);
  uint quad = t % 32 / 4, row = (quad & 4) + t / 2 % 4, column = (quad & 2) * 2 + t % 2 * 2;
  for (int i = 0; i < 2; ++i)
    y[t / 32 * 64 + row * 8 + column + i] = d.thread_elements()[i];)");

TEST(MslRun, Matrices) {
  Floats y = run(kProduct);
  for (int i = 0; i < 128; ++i) {
    int row = i % 64 / 8, column = i % 8, sum = row * 8 + column;
    for (int k = 0; k < 8; ++k)
      sum += (row * 8 + k) * (64 + column * 8 + k);
    EXPECT_EQ(y[i], sum) << i;
  }
}

TEST(MslFault, Matrices) {
  const std::string divergent = "divergent SIMD-group operation";
  EXPECT_TRUE(trips(damaged(kProduct, "load(a, x)", "load(a, x + t)"), {divergent, "the same matrix"}));
  EXPECT_TRUE(trips(damaged(kProduct, "simdgroup_load(b", "if (t != 9) simdgroup_load(b"), {divergent, "load(b"}));
  EXPECT_TRUE(trips(damaged(kProduct, "simdgroup_multiply", "if (t < 16) simdgroup_multiply"), {divergent}));
  EXPECT_TRUE(trips(damaged(kProduct, "x + 64", "x + 65"), {"out of bounds", "load(b"}));
}

TEST(MslFault, Dispatches) {
  sim::metal::Program program(damaged(kReverse, "kernel", "[[max_total_threads_per_threadgroup(64)]] kernel"));
  Floats data(128);
  sim::metal::Counters counters;
  auto refuses = [&](const char *name, uint32_t threads, bool bindsAll, const std::string &words) {
    sim::metal::Dispatch grid{1, threads, {bytesOf(data), bytesOf(data)}};
    if (bindsAll)
      grid.buffers[2] = bytesOf(data);
    return reports([&] { dispatch(program, name, grid, counters); }, {"invalid dispatch", words});
  };
  EXPECT_TRUE(refuses("other", 64, true, "no such kernel"));
  EXPECT_TRUE(refuses("test", 96, true, "allows 64 threads"));
  EXPECT_TRUE(refuses("test", 40, true, "whole SIMD groups"));
  EXPECT_TRUE(refuses("test", 64, false, "nothing is bound to buffer 2"));
}

} // namespace
} // namespace tile::test
