// Each test shows that a small kernel runs cleanly, then damages it.

#include "tests/sim/Harness.h"

#include <fmt/core.h>

#include <random>

namespace tile::sim::testing {
namespace {

::testing::AssertionResult damageIsReported(const std::string &good, std::string_view from, std::string_view to,
                                            Fault fault, const std::vector<std::string> &phrases = {},
                                            uint32_t threads = 64) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    runThreads(good, threads, seed);
    auto result = reports([&] { runThreads(replaced(good, from, to), threads, seed); }, fault, phrases);
    if (!result)
      return result << " (seed " << seed << ")";
  }
  return ::testing::AssertionSuccess();
}

TEST(Reports, OutOfBounds) {
  EXPECT_TRUE(damageIsReported("ld.global.u64 %d0, [out+0];", "+0", "+8", Fault::OutOfBounds,
                               {"lane 31", "(512 bytes)", "offset 512", "PTX line 10: ld.global.u64 %d0, [out+8]"}));
  EXPECT_TRUE(damageIsReported("st.shared.u32 [slot+768], 0;", "768", "772", Fault::OutOfBounds, {"shared"}));
  EXPECT_TRUE(damageIsReported("ld.shared.u32 %r0, [slot+0];", "+0", "-4", Fault::OutOfBounds, {"lane 0"}));
  EXPECT_TRUE(damageIsReported(".local .b32 depot[2]; st.local.u32 [depot+4], 0;", "+4", "+8", Fault::OutOfBounds));
  EXPECT_TRUE(damageIsReported("ld.param.u32 %r0, [output+4];", "+4", "+8", Fault::OutOfBounds, {"parameter"}));
  EXPECT_TRUE(damageIsReported("mapa.shared::cluster.u32 %r1, slot, 0; ld.shared::cluster.u32 %r0, [%r1];", "slot, 0",
                               "slot, 1", Fault::OutOfBounds, {"no block of rank 1"}));
}

TEST(Reports, Misaligned) {
  EXPECT_TRUE(damageIsReported("ld.global.v2.u32 {%r0, %r1}, [out];", "v2.u32 {%r0, %r1}", "v2.u64 {%d1, %d2}",
                               Fault::Misaligned, {"lane 1", "multiple of 16"}));
  EXPECT_TRUE(damageIsReported("st.shared.u16 [slot+2], 0;", "+2", "+1", Fault::Misaligned));
}

TEST(Reports, RacesBetweenWarps) {
  std::string exchange = "st.shared.u32 [slot], tid; bar.sync 0; xor.b32 %r1, slot, 128; ld.shared.u32 %r0, [%r1];"
                         "bar.sync 1; st.shared.u32 [slot], 0;";
  EXPECT_TRUE(
      damageIsReported(exchange, "bar.sync 0;", "", Fault::Race, {"st.shared", "ld.shared", "warp 0", "warp 1"}));
  EXPECT_TRUE(damageIsReported(exchange, "bar.sync 1;", "", Fault::Race, {"ld.shared", "st.shared.u32 [slot], 0"}));
  EXPECT_TRUE(damageIsReported("red.shared.add.u32 [smem], 1; bar.sync 0; ld.shared.u32 %r0, [smem];", "bar.sync 0;",
                               "", Fault::Race, {"atomic"}));
}

TEST(Reports, RacesBetweenLanes) {
  EXPECT_TRUE(
      damageIsReported("st.shared.u32 [slot], tid; bar.warp.sync -1; xor.b32 %r1, slot, 4; ld.shared.u32 %r0, [%r1];",
                       "bar.warp.sync -1;", "", Fault::Race, {"lanes 0 and 1"}));
}

TEST(Reports, RacesAreTrackedByTheByte) {
  std::string interleaved = "mov.u32 %r1, %laneid; mov.u32 %r2, %warpid; mov.u32 %r3, smem;"
                            "mad.lo.u32 %r3, %r1, 2, %r3; add.u32 %r3, %r3, %r2; st.shared.u8 [%r3], tid;";
  EXPECT_TRUE(damageIsReported(interleaved, "%r1, 2,", "%r1, 1,", Fault::Race));
}

TEST(Reports, StoresOfOneValueDoNotRace) {
  EXPECT_TRUE(damageIsReported("st.shared.u32 [smem], 7; ld.shared.u32 %r0, [smem];", "7", "tid", Fault::Race));
}

TEST(Reports, ReleaseAndAcquireOrderAccesses) {
  std::string flag =
      "setp.eq.u32 %p0, tid, 0; @%p0 st.shared.u32 [smem], 0; bar.sync 0; setp.ge.u32 %p1, tid, 32; @%p1 bra SPIN;"
      "@%p0 st.shared.u32 [smem+4], 9; @%p0 st.release.cta.shared.u32 [smem], 1; exit;"
      "SPIN: ld.acquire.cta.shared.u32 %r0, [smem]; setp.eq.u32 %p1, %r0, 0; @%p1 bra SPIN;"
      "ld.shared.u32 %r0, [smem+4];";
  EXPECT_TRUE(damageIsReported(flag, "release", "relaxed", Fault::Race));
  EXPECT_TRUE(
      damageIsReported(flag, "[smem], 1", "[smem], 0", Fault::Deadlock, {"warp 1 waits for a change in memory"}));
}

TEST(Reports, CopiesInFlight) {
  std::string copies = "cp.async.ca.shared.global [slot], [table], 4; cp.async.commit_group;"
                       "cp.async.ca.shared.global [slot+256], [table+4], 4; cp.async.commit_group;"
                       "cp.async.wait_group 1; ld.shared.u32 %r0, [slot];";
  EXPECT_TRUE(damageIsReported(copies, "wait_group 1", "wait_group 2", Fault::InFlight, {"cp.async.ca"}));
  EXPECT_TRUE(damageIsReported(copies, "%r0, [slot]", "%r0, [slot+256]", Fault::InFlight));
}

TEST(Reports, ABulkStoreIsWaitedForByItsOwnThread) {
  std::string store =
      "st.shared.u32 [slot], tid; fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, tid, 0; setp.eq.u32 %p1, tid, 1;"
      "@%p0 cp.async.bulk.global.shared::cta.bulk_group [out], [smem], 256;"
      "@%p0 cp.async.bulk.commit_group; @%p0 cp.async.bulk.wait_group 0;"
      "bar.sync 0; st.shared.u32 [slot], 0;";
  EXPECT_TRUE(damageIsReported(store, "@%p0 cp.async.bulk.wait", "@%p1 cp.async.bulk.wait", Fault::InFlight));
  EXPECT_TRUE(damageIsReported(store, "fence.proxy.async;", "", Fault::MissingFence));
  // A fence after the barrier is as good, but one before the store is not.
  runThreads(replaced(store, "fence.proxy.async; bar.sync 0;", "bar.sync 0; fence.proxy.async;"), 64);
  EXPECT_TRUE(damageIsReported(store, "st.shared.u32 [slot], tid; fence.proxy.async;",
                               "fence.proxy.async; st.shared.u32 [slot], tid;", Fault::MissingFence));
}

TEST(Reports, ABulkStoreLandsOnlyAtItsFullWait) {
  std::string store = "st.shared.v2.u64 [smem], {1, 2}; fence.proxy.async;"
                      "cp.async.bulk.global.shared::cta.bulk_group [table], [smem], 16; cp.async.bulk.commit_group;"
                      "cp.async.bulk.wait_group 0; ld.global.u32 %d0, [table];";
  EXPECT_EQ(runThreads(store, 1)[0], 1);
  EXPECT_TRUE(damageIsReported(store, "wait_group", "wait_group.read", Fault::GlobalRace, {"cp.async.bulk"}, 1));
}

TEST(Reports, Deadlocks) {
  EXPECT_TRUE(damageIsReported("bar.sync 3, 64;", "64", "96", Fault::Deadlock,
                               {"warps 0, 1 wait for barrier 3, which has 64 of 96 threads", "bar.sync 3, 96"}));
  EXPECT_TRUE(damageIsReported("setp.lt.u32 %p0, tid, 32; @%p0 bra OTHER; bar.sync 0; exit; OTHER: bar.sync 0;",
                               "tid, 32", "tid, 16", Fault::Deadlock,
                               {"the other lanes of the warp (in lanes 0xffff)"}));
}

TEST(Reports, UndefinedBehaviour) {
  EXPECT_TRUE(
      damageIsReported("setp.lt.u32 %p0, tid, 64; @%p0 bar.sync 0;", "64", "63", Fault::Misuse, {"0x80000000"}));
  EXPECT_TRUE(damageIsReported("shfl.sync.idx.b32 %r0, tid, 0, 31, -1;", "-1", "1", Fault::Misuse, {"member mask"}));
  EXPECT_TRUE(damageIsReported("mbarrier.init.shared.b64 [smem], 1; st.shared.u32 [smem+8], 0;"
                               "mbarrier.arrive.shared.b64 _, [smem];",
                               "+8", "+4", Fault::Misuse, {"overwritten"}, 1));
  EXPECT_TRUE(damageIsReported("setp.eq.u32 %p0, tid, 99; @%p0 trap;", "99", "37", Fault::Trap, {"lane 5", "warp 1"}));
}

TEST(Reports, NothingUnknownIsSkipped) {
  auto refuses = [](const char *statement, const char *phrase) {
    return reports([&] { Program program(kernelOf(fmt::format("exit;{}", statement))); }, Fault::InvalidPtx,
                   {phrase, "PTX line 10"});
  };
  EXPECT_TRUE(refuses("tcgen05.fence::before_thread_sync;", "'tcgen05.fence::before_thread_sync'"));
  EXPECT_TRUE(refuses("prmt.b32.f4e %r0, 1, 2, 3;", ".f4e"));
  EXPECT_TRUE(refuses("max.f32 %r0, 1.0, 2.0, 3.0, 4.0;", "too many operands"));
  EXPECT_TRUE(refuses("add.u32 %r0, 1;", "too few operands"));
  EXPECT_TRUE(refuses("add.u32 %r0, %d1, 1;", "'%d1' has 64 bits"));
  EXPECT_TRUE(refuses("add.u32 %r8, 1, 1;", "'%r8'"));
  EXPECT_TRUE(refuses("bra NOWHERE;", "'NOWHERE'"));
  EXPECT_TRUE(refuses("cvt.rn.bf16x2.e4m3x2 %r0, %h0;", "only to .f16x2"));
  EXPECT_TRUE(refuses("{ .param .b32 argument; }", "function calls"));
  EXPECT_TRUE(refuses("mov.b32 %r0, 0x;", "expected a number"));
}

TEST(Reports, MangledTextNeverCrashes) {
  std::string good = readPtx("cluster_gemm.ptx");
  std::mt19937 random(good.size());
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = good;
    text.replace(random() % good.size(), random() % 12, good.substr(random() % good.size(), random() % 12));
    try {
      Program program(trial % 8 ? text : text.substr(0, random() % text.size()));
    } catch (const Report &report) {
      ASSERT_EQ(report.fault, Fault::InvalidPtx);
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Reports, InvalidLaunches) {
  auto refuses = [](const LaunchConfig &config, const char *phrase, bool passesOutput = true) {
    Bench bench;
    bench.config = config;
    if (passesOutput)
      bench.pass(uint64_t(0));
    return reports([&] { bench.run(kernelOf("")); }, Fault::InvalidLaunch, {phrase});
  };
  EXPECT_TRUE(refuses({}, "take 8 bytes", false));
  EXPECT_TRUE(refuses({.block = {1025}}, "a block cannot be 1025x1x1"));
  EXPECT_TRUE(refuses({.grid = {0}}, "a grid cannot be"));
  EXPECT_TRUE(refuses({.grid = {3}, .cluster = {2}}, "not made of clusters"));
  EXPECT_TRUE(refuses({.dynamicSharedBytes = 232448}, "233472 bytes"));
}

} // namespace
} // namespace tile::sim::testing
