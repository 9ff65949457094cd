// Blocks that join their work: through global memory, whose races must be reported, and through a cluster.

#include "sim/ptx/TensorMap.h"
#include "tests/sim/Harness.h"

namespace tile::sim::testing {
namespace {

constexpr uint32_t kThreads = 64;

/// Runs statements in blocks of 64 threads, and gives the first `words` of `data`, which starts as zeros. `mine` is the
/// address of the thread's own word from data[64] on, `first` holds in thread 0, and `map` covers data[0] to data[63].
template <class Word = uint32_t>
std::vector<Word> runGrid(const std::string &statements, LaunchConfig config, size_t words = 1, bool isF32 = true) {
  Bench bench;
  std::span<Word> data = bench.allocate<Word>(kThreads * (config.grid.x + 1));
  std::ranges::fill(data, 0);
  bench.pass(data.data());
  TensorMap map{.address = std::bit_cast<uint64_t>(data.data()),
                .sizes = {32, 2},
                .strides = {128},
                .box = {32, 2},
                .rank = 2,
                .elementBytes = 4,
                .isF32 = isF32};
  bench.pass(map.encode());
  bench.config = config;
  bench.config.block = {kThreads};
  bench.run(R"(.version 8.1
.target sm_90a
.address_size 64
.visible .entry test(.param .u64 buffer, .param .align 64 .b8 encoded[128]) {
  .shared .align 128 .b8 smem[1024];
  .shared .align 8 .b64 full;
  .reg .pred %p<4>, first; .reg .b32 %r<8>, tid, block, slot; .reg .f32 %f<4>; .reg .b64 %d<4>, data, mine, map;
  mov.u32 tid, %tid.x; mov.u32 block, %ctaid.x; setp.eq.u32 first, tid, 0;
  mov.u32 slot, smem; mad.lo.u32 slot, tid, 4, slot; mov.u64 map, encoded; cvta.param.u64 map, map;
  ld.param.u64 data, [buffer]; mad.lo.u32 %r0, block, 64, tid; mad.wide.u32 mine, %r0, 4, data; add.u64 mine, mine, 256;
)" + statements +
            "\n}\n");
  return {data.begin(), data.begin() + static_cast<ptrdiff_t>(words)};
}

::testing::AssertionResult races(const std::string &statements, const std::vector<std::string> &phrases = {},
                                 uint32_t blocks = 6) {
  for (uint64_t seed = 0; seed < 3; ++seed)
    if (auto result =
            reports([&] { runGrid(statements, {.grid = {blocks}, .seed = seed}); }, Fault::GlobalRace, phrases);
        !result)
      return result << " (seed " << seed << ")";
  return ::testing::AssertionSuccess();
}

/// Each thread stores 1. The block that counts last adds up all the parts in data[1], and resets the counter.
std::string lastBlockJoins(std::string_view count) {
  return replaced(R"(
  st.global.u32 [mine], 1;
  bar.sync 1;
  setp.ne.u32 %p0, tid, tid; mov.u32 %r2, %nctaid.x;
  @!first bra COUNTED;
  COUNT
  add.u32 %r1, %r1, 1; setp.eq.u32 %p0, %r1, %r2;
COUNTED:
  bar.red.or.pred %p0, 2, %p0;
  @!%p0 exit;
  @first st.global.u32 [data], 0;
  mad.wide.u32 %d0, tid, 4, data;
PART:
  add.u64 %d0, %d0, 256; ld.global.cg.u32 %r3, [%d0]; red.global.add.u32 [data+4], %r3;
  sub.u32 %r2, %r2, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra PART;)",
                  "COUNT\n", count);
}

const std::string kByAtomic = lastBlockJoins("atom.acq_rel.gpu.global.add.u32 %r1, [data], 1;");
const std::string kByFences =
    lastBlockJoins("fence.acq_rel.gpu; atom.relaxed.gpu.global.add.u32 %r1, [data], 1; membar.gl;");

TEST(Grid, TheLastBlockToCountMayReadEveryPart) {
  for (const std::string &kernel : {kByAtomic, kByFences})
    for (uint32_t blocks : {6, 200})
      for (uint64_t seed = 0; seed < 3; ++seed)
        EXPECT_EQ(runGrid(kernel, {.grid = {blocks}, .seed = seed}, 2), (std::vector{0U, blocks * kThreads}));
}

TEST(Grid, EachLinkOfTheChainIsNeeded) {
  std::vector<std::string> phrases{"global-memory race", "ld.global.cg", "st.global.u32 [mine]",
                                   "after an earlier store"};
  for (const char *weaker : {"relaxed.gpu", "acquire.gpu", "release.gpu", "acq_rel.cta", "acq_rel.cluster"})
    EXPECT_TRUE(races(replaced(kByAtomic, "acq_rel.gpu", weaker), phrases)) << weaker;
  EXPECT_TRUE(races(replaced(kByAtomic, "bar.sync 1;", ""), phrases));
  EXPECT_TRUE(races(replaced(kByFences, "fence.acq_rel.gpu;", ""), phrases));
  EXPECT_TRUE(races(replaced(kByFences, "fence.acq_rel.gpu;", "fence.acq_rel.cta;"), phrases));
  EXPECT_TRUE(races(replaced(kByFences, "membar.gl;", ""), phrases));
  // A fence publishes only what came before it.
  EXPECT_TRUE(races(replaced(kByFences, "fence.acq_rel.gpu;", "fence.acq_rel.gpu; st.global.u32 [mine], 1;"), phrases));
}

TEST(Grid, BlocksMayTakeTurnsByAFlag) {
  std::string turns = R"(
WAIT:
  ld.acquire.gpu.global.u32 %r1, [data]; setp.ne.u32 %p0, %r1, block; @%p0 bra WAIT;
  ld.global.u32 %r2, [data+4]; bar.sync 0;
  mad.lo.u32 %r2, %r2, 10, block; @first st.global.u32 [data+4], %r2; add.u32 %r1, block, 1;
  @first st.release.gpu.global.u32 [data], %r1;)";
  for (uint64_t seed = 0; seed < 3; ++seed)
    EXPECT_EQ(runGrid(turns, {.grid = {6}, .seed = seed}, 2), (std::vector{6U, 12345U}));
  EXPECT_TRUE(races(replaced(turns, "st.release", "st.relaxed")));
  EXPECT_TRUE(races(replaced(turns, "ld.acquire", "ld.relaxed")));
  EXPECT_TRUE(races(replaced(turns, "ld.acquire.gpu", "ld.acquire.cta")));
  EXPECT_TRUE(races(replaced(turns, "st.release.gpu", "fence.acq_rel.gpu; st"), {"strong load"}));
}

TEST(Grid, WarpsOfOneBlockNeedABarrier) {
  std::string exchange = "st.global.u32 [mine], tid; bar.sync 0; xor.b64 %d0, mine, 128; ld.global.u32 %r1, [%d0];"
                         "bar.sync 1; st.global.u32 [mine], %r1;";
  EXPECT_EQ(runGrid(exchange, {}, 65).back(), 32);
  EXPECT_TRUE(races(replaced(exchange, "bar.sync 0;", ""), {"block 0 warp 0", "block 0 warp 1"}, 1));
  EXPECT_TRUE(races(replaced(exchange, "bar.sync 1;", ""), {"st.global.u32 [mine], %r1"}, 1));
}

TEST(Grid, ABlockThatHasExitedIsNotOrderedBeforeTheNext) {
  auto oneAtATime = [] {
    runGrid("@first ld.global.u32 %r1, [data]; @first st.global.u32 [data], block;", {.grid = {2}, .cores = 1});
  };
  EXPECT_TRUE(reports(oneAtATime, Fault::GlobalRace, {"block 1 warp 0", "block 0 warp 0", "byte 0 of"}));
}

TEST(Grid, SomeUnorderedWritesAreAllowed) {
  for (const char *allowed :
       {"st.global.u32 [data], tid;", "red.global.add.u32 [data], 1; atom.global.max.u32 %r1, [data], 3;",
        "st.global.u32 [data], 7; st.relaxed.gpu.global.u32 [data], 7;",
        "@first ld.global.u8 %r1, [data+1]; st.global.u8 [data], 1; st.global.u16 [data+2], 1;"})
    EXPECT_NO_THROW(runGrid(allowed, {.grid = {6}})) << allowed;
  EXPECT_TRUE(races("st.global.u32 [data], 7; st.relaxed.gpu.global.u32 [data], 8;"));
  EXPECT_TRUE(races("st.global.u32 [data], 0; red.global.add.u32 [data], 1;", {"reduction"}));
  EXPECT_TRUE(races("red.global.add.u32 [data], 1; ld.global.u32 %r1, [data];"));
}

TEST(Grid, CopiesRaceUntilTheyAreWaitedFor) {
  std::string copy = "cp.async.ca.shared.global [slot], [mine], 4; cp.async.wait_all; st.global.u32 [mine], 1;";
  EXPECT_NO_THROW(runGrid(copy, {}));
  EXPECT_TRUE(races(replaced(copy, "cp.async.wait_all;", ""), {"cp.async"}));
  std::string bulk = R"(
  @!first exit;
  mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], 16;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [mine], 16, [full];
WAIT:
  mbarrier.try_wait.parity.shared.b64 %p0, [full], 0; @!%p0 bra WAIT;
  st.global.u32 [mine], 1;)";
  EXPECT_NO_THROW(runGrid(bulk, {.grid = {6}}));
  EXPECT_TRUE(races(replaced(bulk, "WAIT:", "st.global.u32 [mine+12], 1; WAIT:"), {"cp.async.bulk"}));
}

TEST(Grid, VectorsAndTilesAreAddedInGlobalMemory) {
  EXPECT_EQ(runGrid<float>("mov.f32 %f0, 1.0; mov.f32 %f1, 0.5; red.global.add.v4.f32 [data], {%f0, %f1, %f1, %f0};"
                           "red.relaxed.gpu.global.add.v2.f32 [data+8], {%f0, %f0};",
                           {.grid = {2}}, 5),
            (std::vector<float>{128, 64, 192, 256, 0}));
  std::vector<float> sums(kThreads + 1);
  for (uint32_t i = 0; i < kThreads; ++i)
    sums[i] = static_cast<float>(3 * i);
  std::string add = "cvt.rn.f32.u32 %f0, tid; st.shared.f32 [slot], %f0; fence.proxy.async; bar.sync 0; @!first exit;"
                    "REDUCE; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
  std::string tile = replaced(
      add, "REDUCE", "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.tile.bulk_group [map, {0, 0}], [smem]");
  for (const std::string &kernel :
       {tile,
        replaced(add, "REDUCE", "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [data], [smem], 256")}) {
    EXPECT_EQ(runGrid<float>(kernel, {.grid = {3}}, sums.size()), sums);
    EXPECT_TRUE(races(kernel + "ld.global.f32 %f0, [data];", {"cp.reduce"}));
  }
  // The map says what is added.
  EXPECT_EQ(runGrid(tile, {.grid = {3}}, 2, /*isF32=*/false)[1], 3 * std::bit_cast<uint32_t>(1.0F));
}

TEST(Grid, ABlockSendsItsPartToAnotherOfItsCluster) {
  std::string frame = R"(
  @first mbarrier.init.shared.b64 [full], 1; add.u32 %r1, tid, 100; st.shared.u32 [slot+256], %r1; fence.proxy.async;
  barrier.cluster.arrive; barrier.cluster.wait;
  setp.eq.u32 %p0, block, 0; @%p0 bra RECEIVE;
  mapa.shared::cluster.u32 %r2, slot, 0; mov.u32 %r3, full; mapa.shared::cluster.u32 %r3, %r3, 0;
  SEND;
  bra DONE;
RECEIVE:
  @first mbarrier.arrive.expect_tx.shared.b64 _, [full], 256;
WAIT:
  mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p0, [full], 0; @!%p0 bra WAIT;
  ld.shared.u32 %r1, [slot]; st.global.u32 [mine], %r1;
DONE:
  barrier.cluster.arrive; barrier.cluster.wait;)";
  LaunchConfig pair{.grid = {2}, .cluster = {2}};
  for (const char *send : {"st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r2], %r1, [%r3]",
                           "@first cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r2], "
                           "[smem+256], 256, [%r3]"}) {
    std::string kernel = replaced(frame, "SEND", send);
    for (pair.seed = 0; pair.seed < 3; ++pair.seed)
      EXPECT_EQ(runGrid(kernel, pair, 128).back(), 163);
    EXPECT_TRUE(reports([&] { runGrid(replaced(kernel, "@!%p0 bra WAIT;", ""), pair); }, Fault::Race));
    EXPECT_TRUE(
        reports([&] { runGrid(replaced(kernel, "[full], 256", "[full], 260"), pair); }, Fault::TransactionCount));
  }
}

TEST(Grid, ABlockReadsAndWritesAPeersSharedMemory) {
  std::string sum = R"(
  xor.b32 %r1, block, 1; mapa.shared::cluster.u32 %r2, slot, %r1; add.u32 %r3, block, 5; st.shared.u32 [slot], %r3;
  barrier.cluster.arrive.release; barrier.cluster.wait.acquire;
  ld.shared::cluster.u32 %r4, [%r2]; add.u32 %r4, %r4, %r3; st.shared::cluster.u32 [%r2+256], %r4;
  barrier.cluster.arrive; barrier.cluster.wait;
  ld.shared.u32 %r4, [slot+256]; st.global.u32 [mine], %r4;)";
  LaunchConfig pair{.grid = {2}, .cluster = {2}};
  EXPECT_EQ(runGrid(sum, pair, 192).back(), 11);
  EXPECT_TRUE(
      reports([&] { runGrid(replaced(sum, "barrier.cluster.arrive; barrier.cluster.wait;", ""), pair); }, Fault::Race));
}

TEST(EarlyLaunches, MustWaitBeforeTheyWriteOrReadResults) {
  auto launch = [](const char *statements, bool wasWritten) {
    Bench bench;
    std::span<uint64_t> out = bench.allocate<uint64_t>(1);
    WrittenBytes written{{std::bit_cast<uint64_t>(out.data()) / 64, wasWritten ? 0x80 : 0x100}};
    bench.config = {.written = &written, .startsEarly = true};
    bench.pass(out.data());
    bench.run(kernelOf(statements));
  };
  constexpr const char *readsFirst = "ld.global.u64 %d0, [out]; griddepcontrol.wait;";
  EXPECT_NO_THROW(launch(readsFirst, false));
  EXPECT_NO_THROW(launch("griddepcontrol.wait; ld.global.u64 %d0, [out];", true));
  EXPECT_TRUE(reports([&] { launch(readsFirst, true); }, Fault::GlobalRace, {"griddepcontrol.wait", "load"}));
  EXPECT_TRUE(reports([&] { launch("", false); }, Fault::GlobalRace, {"griddepcontrol.wait", "store"}));
  EXPECT_TRUE(reports([&] { launch("exit;", false); }, Fault::GlobalRace, {"no warp waits"}));
}

} // namespace
} // namespace tile::sim::testing
