#include "tests/sim/Harness.h"

#include <fmt/core.h>

#include <set>

namespace tile::sim::testing {
namespace {

/// Runs statements that leave their result in %r0.
void expectEach(const std::string &statements, const std::function<uint32_t(uint32_t)> &expected,
                uint32_t threads = 32) {
  for (uint64_t seed : {0, 1, 2}) {
    std::vector<uint64_t> results = runThreads(statements + "cvt.u64.u32 %d0, %r0;", threads, seed);
    for (uint32_t tid = 0; tid < threads; ++tid)
      ASSERT_EQ(results[tid], expected(tid)) << "thread " << tid << ", seed " << seed << ": " << statements;
  }
}

TEST(Warp, Shuffles) {
  expectEach("shfl.sync.bfly.b32 %r0, tid, 5, 31, -1;", [](uint32_t tid) { return tid ^ 5; }, 64);
  expectEach("shfl.sync.idx.b32 %r0, tid, 3, 0x181F, -1;", [](uint32_t tid) { return tid / 8 * 8 + 3; });
  expectEach("shfl.sync.up.b32 %r0, tid, 2, 0, -1;", [](uint32_t tid) { return tid < 2 ? tid : tid - 2; });
  expectEach("shfl.sync.down.b32 %r0|%p0, tid, 2, 0x101F, -1; @!%p0 mov.b32 %r0, 99;",
             [](uint32_t tid) { return tid % 16 < 14 ? tid + 2 : 99; });
}

TEST(Warp, VotesAndReductions) {
  expectEach("setp.lt.u32 %p0, tid, 3; vote.sync.ballot.b32 %r0, !%p0, -1;", [](uint32_t) { return ~7u; });
  expectEach(
      "setp.lt.u32 %p0, tid, 35; vote.sync.all.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;",
      [](uint32_t tid) { return tid < 32; }, 64);
  expectEach("setp.lt.u32 %p0, tid, 16; selp.b32 %r1, 0xFFFF, 0xFFFF0000, %p0; redux.sync.add.u32 %r0, tid, %r1;",
             [](uint32_t tid) { return tid < 16 ? 120 : 376; });
  expectEach("sub.s32 %r1, tid, 7; redux.sync.min.s32 %r0, %r1, -1;", [](uint32_t) { return -7; });
  expectEach("elect.sync _|%p0, -1; selp.b32 %r1, 1, 0, %p0; redux.sync.add.u32 %r0, %r1, -1;",
             [](uint32_t) { return 1; });
  expectEach("setp.lt.u32 %p0, tid, 40; bar.red.popc.u32 %r0, 0, %p0;", [](uint32_t) { return 40; }, 80);
}

TEST(Warp, LoopsWithATripCountForEachLane) {
  expectEach("mov.b32 %r0, 0; mov.b32 %r1, tid;"
             "AGAIN: add.u32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1; setp.gt.s32 %p0, %r1, 0; @%p0 bra AGAIN;"
             "shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;",
             [](uint32_t tid) { return (tid ^ 1) * ((tid ^ 1) + 1) / 2; });
}

TEST(Warp, ReconvergesWhateverTheOrderOfTheText) {
  // The latch comes before the header, and the conditional block after the exit.
  expectEach("mov.b32 %r0, -1; mov.b32 %r1, 0; bra HEADER;"
             "LATCH: activemask.b32 %r2; and.b32 %r0, %r0, %r2; add.u32 %r1, %r1, 1;"
             "  setp.eq.u32 %p0, %r1, 8; @%p0 bra DONE;"
             "HEADER: setp.eq.u32 %p0, tid, %r1; @%p0 bra COLD; bra LATCH;"
             "DONE: bra END;"
             "COLD: add.u32 %r3, tid, 1; bra LATCH;"
             "END:",
             [](uint32_t) { return ~0u; });
}

TEST(Warp, IndexedBranch) {
  expectEach("rem.u32 %r1, tid, 3; LIST: .branchtargets A, B, A; brx.idx %r1, LIST;"
             "A: mov.b32 %r0, 10; bra END; B: mov.b32 %r0, 20; END:",
             [](uint32_t tid) { return tid % 3 == 1 ? 20 : 10; });
}

TEST(Warp, BracesHaveTheirOwnRegistersAndLabels) {
  expectEach("mov.b32 %r0, 1; { .reg .b32 %r0; bra L; trap; L: mov.b32 %r0, 2; } { .reg.pred p; bra L; trap; L: }",
             [](uint32_t) { return 1; });
}

TEST(Warp, LanesOfOneWarpCanWaitForEachOther) {
  expectEach("setp.eq.u32 %p0, tid, 31; @%p0 mbarrier.init.shared.b64 [smem+512], 1; bar.warp.sync -1; @%p0 bra LAST;"
             "WAIT: mbarrier.test_wait.parity.shared.b64 %p1, [smem+512], 0; @!%p1 bra WAIT; bra END;"
             "LAST: st.shared.u32 [smem], 77; mbarrier.arrive.shared.b64 _, [smem+512];"
             "END: ld.shared.u32 %r0, [smem];",
             [](uint32_t) { return 77; });
}

TEST(Warp, AFailedPeekDoesNotBlock) {
  expectEach(
      "mbarrier.init.shared.b64 [smem], 1; mbarrier.try_wait.parity.shared.b64 %p0, [smem], 0;"
      "mbarrier.arrive.shared.b64 %d1, [smem]; mbarrier.try_wait.shared.b64 %p1, [smem], %d1;"
      "selp.b32 %r0, 2, 0, %p0; @%p1 add.u32 %r0, %r0, 1;",
      [](uint32_t) { return 1; }, 1);
}

TEST(Warp, ABarrierDoesNotWaitForWarpsThatHaveExited) {
  std::vector<uint64_t> results = runThreads("setp.ge.u32 %p0, tid, 40; @%p0 exit; bar.sync 0; mov.b64 %d0, 5;", 96);
  EXPECT_EQ(std::ranges::count(results, 5), 40);
}

TEST(Warp, TheSeedDecidesTheOrder) {
  auto order = [](uint64_t seed) {
    return runThreads("atom.global.add.u32 %r0, [table], 1; cvt.u64.u32 %d0, %r0;", 256, seed);
  };
  std::set<std::vector<uint64_t>> orders;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    EXPECT_EQ(order(seed), order(seed));
    orders.insert(order(seed));
  }
  EXPECT_EQ(orders.size(), 6);
}

TEST(Counters, BankConflicts) {
  auto conflicts = [](const std::string &load, int stride) {
    Counters counters;
    runThreads(fmt::format("mad.lo.u32 %r1, tid, {}, slot;{}", stride - 4, load), 32, 0, &counters);
    return counters.bankConflicts;
  };
  EXPECT_EQ(conflicts("ld.shared.u32 %r0, [%r1];", 4), 0);
  EXPECT_EQ(conflicts("ld.shared.u32 %r0, [%r1];", 0), 0);
  EXPECT_EQ(conflicts("ld.shared.u8 %r0, [%r1];", 1), 0);
  EXPECT_EQ(conflicts("ld.shared.u32 %r0, [%r1];", 32), 7);
  EXPECT_EQ(conflicts("ld.shared.v2.u64 {%d1, %d2}, [%r1];", 16), 0);
  EXPECT_EQ(conflicts("ld.shared.v2.u64 {%d1, %d2}, [%r1];", 32), 4);
  EXPECT_EQ(conflicts("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r1];", 128), 7);
}

} // namespace
} // namespace tile::sim::testing
