#include "sim/ptx/Floats.h"
#include "sim/ptx/TensorMap.h"
#include "tests/sim/Harness.h"

#include <random>

namespace tile::sim::testing {
namespace {

template <class Code> std::span<Code> smallIntegers(Bench &bench, size_t count, Type type) {
  std::span<Code> codes = bench.allocate<Code>(count);
  std::mt19937 random(count);
  for (Code &code : codes)
    code = formatOf(type).encode(int(random() % 7) - 3);
  return codes;
}

template <class Code> double dot(const Code *a, const Code *b, size_t count, Type type) {
  double sum = 0;
  for (size_t k = 0; k < count; ++k)
    sum += formatOf(type).decode(a[k]) * formatOf(type).decode(b[k]);
  return sum;
}

TensorMap matrixMap(std::span<uint16_t> data, uint64_t columns, uint32_t boxRows, uint32_t boxColumns) {
  return {.address = reinterpret_cast<uint64_t>(data.data()),
          .sizes = {columns, data.size() / columns},
          .strides = {2 * columns},
          .box = {boxColumns, boxRows},
          .rank = 2,
          .elementBytes = 2,
          .swizzleBytes = 2 * boxColumns};
}

/// The tensors end inside the last boxes, so that loads are filled with zeros and stores are clipped.
Counters runClusterGemm(const std::string &ptx, uint32_t steps, uint64_t seed) {
  constexpr size_t kRows = 120, kColumns = 16, kDepth = 440;
  Bench bench;
  auto a = smallIntegers<uint16_t>(bench, kRows * kDepth, Type::F16);
  auto b = smallIntegers<uint16_t>(bench, kColumns * kDepth, Type::F16);
  auto out = bench.allocate<uint16_t>(kRows * kColumns);
  bench.pass(steps);
  bench.pass(matrixMap(a, kDepth, 64, 64).encode());
  bench.pass(matrixMap(b, kDepth, 8, 64).encode());
  bench.pass(matrixMap(out, kColumns, 64, 16).encode());
  bench.config = {.grid = {2}, .block = {256}, .dynamicSharedBytes = 22560, .seed = seed};
  bench.run(ptx);
  size_t wrong = 0;
  for (size_t i = 0; i < out.size(); ++i)
    wrong += formatOf(Type::F16).decode(out[i]) !=
             dot(&a[i / kColumns * kDepth], &b[i % kColumns * kDepth], std::min<size_t>(64 * steps, kDepth), Type::F16);
  EXPECT_EQ(wrong, 0) << steps << " steps, seed " << seed;
  return bench.counters;
}

TEST(ClusterGemm, IsRightForEveryTripCountAndOrder) {
  for (uint32_t steps = 0; steps <= 7; ++steps)
    for (uint64_t seed = 0; seed < 5; ++seed)
      runClusterGemm(readPtx("cluster_gemm.ptx"), steps, seed);
}

TEST(ClusterGemm, IsCounted) {
  Counters counters = runClusterGemm(readPtx("cluster_gemm.ptx"), 3, 0);
  EXPECT_EQ(counters.matrixInstructions, 2 * 3 * 4);
  EXPECT_EQ(counters.matrixFlops, 2 * 128 * 16 * 192);
  EXPECT_EQ(counters.globalBytesRead, (120 + 16) * 192 * 2);
  EXPECT_EQ(counters.globalBytesWritten, 120 * 16 * 2);
  EXPECT_EQ(counters.bulkBytes, counters.globalBytesRead + counters.globalBytesWritten);
  EXPECT_EQ(counters.sharedBytesWritten, 2 * (3 * 10240 + 2048));
  EXPECT_EQ(counters.bankConflicts, 0);
}

struct Damage {
  const char *name, *from, *to;
  Fault fault;
  std::vector<std::string> phrases;
};

void PrintTo(const Damage &damage, std::ostream *stream) { *stream << damage.name; }

class DamagedClusterGemm : public ::testing::TestWithParam<Damage> {};

TEST_P(DamagedClusterGemm, IsReportedInEveryOrder) {
  const Damage &damage = GetParam();
  std::string ptx = replaced(readPtx("cluster_gemm.ptx"), damage.from, damage.to);
  for (uint64_t seed = 0; seed < 8; ++seed)
    EXPECT_TRUE(reports([&] { runClusterGemm(ptx, 5, seed); }, damage.fault, damage.phrases)) << "seed " << seed;
}

INSTANTIATE_TEST_SUITE_P(
    , DamagedClusterGemm,
    ::testing::ValuesIn(std::vector<Damage>{
        {"NoBarrierAfterInit",
         "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;",
         "",
         Fault::Race,
         {"mbarrier.init"}},
        {"NoWaitForData", "@!done bra WAIT_FULL;", "", Fault::InFlight, {"(gemm.cpp:31)"}},
        {"NoWaitForRoom", "@!done bra WAIT_EMPTY;", "", Fault::Race, {"gemm.cpp:21: "}},
        {"ReleaseBeforeTheMultiplyEnds",
         "wgmma.wait_group.sync.aligned 1;",
         "",
         Fault::InFlight,
         {"gemm.cpp:21: ", "(gemm.cpp:31): wgmma.mma_async"}},
        {"ReleaseOfTheCurrentStage", "setp.gt.and.u32 more, step, 0, leader;",
         "xor.b32 peer, peer, 8; mov.pred more, leader;", Fault::InFlight},
        {"AccumulatorReadInFlight",
         "wgmma.wait_group.sync.aligned 0;",
         "",
         Fault::InFlight,
         {"gemm.cpp:40: ", "an accumulator is read"}},
        {"CopyOfAccumulatorReadInFlight",
         "wgmma.wait_group.sync.aligned 0;",
         "mov.b32 t0, acc3; mov.b32 t1, t0; neg.f32 t2, t1;",
         Fault::InFlight,
         {"neg.f32"}},
        {"AccumulatorWrittenInFlight",
         "wgmma.wait_group.sync.aligned 1;",
         "mov.f32 acc2, 0.0;",
         Fault::InFlight,
         {"an accumulator is overwritten"}},
        {"NoCommit", "wgmma.commit_group.sync.aligned;", "", Fault::InFlight},
        {"NoWaitForTheStore", "cp.async.bulk.wait_group.read 0;", "", Fault::InFlight, {"exits without waiting"}},
        {"NoProxyFence", "fence.proxy.async.shared::cta;", "", Fault::MissingFence, {"gemm.cpp:41: ", "stmatrix"}},
        {"NoMultiplyFence", "wgmma.fence.sync.aligned;", "", Fault::MissingFence},
        {"TooFewBytes",
         "[full+22528], 10240;",
         "[full+22528], 9216;",
         Fault::TransactionCount,
         {"gemm.cpp:21: ", "expects 9216 bytes and is sent 10240"}},
        {"TooManyBytes",
         "[full+22528], 10240;",
         "[full+22528], 10256;",
         Fault::TransactionCount,
         {"expects 10256 bytes and is sent 10240"}},
        {"TooManyArrivalsExpected",
         "[base+22544], 2;",
         "[base+22544], 3;",
         Fault::Deadlock,
         {"warp 0 waits for phase 0 of the mbarrier at 0x5c10 of block 0, which has 2 of 3 arrivals",
          "warps 4, 5, 6, 7 wait for phase 1", "the cluster barrier"}},
        {"WrongParity", "xor.b32 parity, parity, 1;", "", Fault::Deadlock},
        {"TooManyRegisters", "u32 216;", "u32 224;", Fault::Deadlock, {"release registers"}},
        {"NoBarrierBeforeExit",
         "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;",
         "",
         Fault::Race,
         {"exit"}},
        {"MisalignedBox", "[t0+8192]", "[t0+8208]", Fault::Misaligned, {"multiple of 128"}},
        {"MisalignedCoordinate", "{0, row}", "{4, row}", Fault::Misaligned, {"element 4"}},
        {"DescriptorPastTheEnd", "descA, 512;", "descA, 1408;", Fault::OutOfBounds, {"matrix descriptor"}},
        {"NotATensorMap",
         "cvta.param.u64 map, out;",
         "cvta.param.u64 map, steps;",
         Fault::Misuse,
         {"not a tensor map"}},
    }),
    [](const auto &info) { return info.param.name; });

TEST(ClusterGemm, NeedsTheBarrierBeforeItsStore) {
  // Whether the store finds the other warps' bytes unordered, or they find it in flight, depends on who comes first.
  std::string ptx = replaced(readPtx("cluster_gemm.ptx"), "bar.sync 1, 128;", "");
  for (uint64_t seed = 0; seed < 8; ++seed) {
    auto run = [&] { runClusterGemm(ptx, 1, seed); };
    EXPECT_TRUE(reports(run, Fault::Race, {"stmatrix"}) || reports(run, Fault::InFlight, {"stmatrix"}));
  }
}

struct GatherGemm {
  GatherGemm() {
    std::ranges::copy(std::array{5, 0, -1, 19, 5, 7, -9, 2}, rows.begin());
    bench.pass(a.data());
    bench.pass(b.data());
    bench.pass(rows.data());
    bench.pass(out.data());
    bench.config.block = {160};
  }

  std::string ptx = readPtx("gather_gemm.ptx");
  Bench bench;
  std::span<uint8_t> a = smallIntegers<uint8_t>(bench, 64 * 32, Type::E4M3),
                     b = smallIntegers<uint8_t>(bench, 20 * 32, Type::E4M3);
  std::span<int32_t> rows = bench.allocate<int32_t>(8);
  std::span<float> out = bench.allocate<float>(64 * 8);
};

TEST(GatherGemm, IsRight) {
  GatherGemm gemm;
  gemm.bench.run(gemm.ptx);
  for (size_t i = 0; i < gemm.out.size(); ++i) {
    int row = gemm.rows[i % 8];
    ASSERT_EQ(gemm.out[i], row < 0 ? 0 : dot(&gemm.a[i / 8 * 32], &gemm.b[row * 32], 32, Type::E4M3)) << i;
  }
}

TEST(GatherGemm, Fp8SumsKeep13FractionBits) {
  GatherGemm gemm;
  auto sumWith = [&](double small) {
    std::ranges::fill(gemm.a, formatOf(Type::E4M3).encode(small));
    std::ranges::fill(gemm.b, formatOf(Type::E4M3).encode(1));
    gemm.a[0] = gemm.b[5 * 32] = formatOf(Type::E4M3).encode(128);
    gemm.bench.run(gemm.ptx);
    return gemm.out[0];
  };
  // Beside a product of 2^14, the unit is 2.
  EXPECT_EQ(sumWith(2), 16384 + 31 * 2);
  EXPECT_EQ(sumWith(3.5), 16384 + 31 * 2);
  EXPECT_EQ(sumWith(1), 16384);
}

TEST(GatherGemm, DamageIsReported) {
  auto damaged = [](const char *from, const char *to) {
    return [=] {
      GatherGemm gemm;
      gemm.bench.run(replaced(gemm.ptx, from, to));
    };
  };
  EXPECT_TRUE(
      reports(damaged("cp.async.mbarrier.arrive.noinc.shared.b64", "mbarrier.arrive.shared.b64 _,"), Fault::InFlight));
  EXPECT_TRUE(reports(damaged(".noinc", ""), Fault::Deadlock, {"0 of 16 arrivals"}));
  EXPECT_TRUE(reports(damaged("16, bytes;", "16;"), Fault::OutOfBounds, {"lane 2"}));
  EXPECT_TRUE(
      reports(damaged("wgmma.commit_group", "add.u32 a2, a2, 1; wgmma.commit_group"), Fault::InFlight, {"A operand"}));
}

TEST(TensorMap, RefusesWhatTheDriverDoes) {
  auto refuses = [](const std::function<void(TensorMap &)> &change, const char *phrase) {
    TensorMap map{.address = 256, .sizes = {64, 64}, .strides = {128}, .box = {64, 8}, .rank = 2, .elementBytes = 2};
    map.encode();
    change(map);
    return reports([&] { map.encode(); }, Fault::InvalidLaunch, {phrase});
  };
  EXPECT_TRUE(refuses([](TensorMap &map) { map.address = 8; }, "address"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.strides[0] = 136; }, "stride of 136"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.sizes[1] = 0; }, "size 0"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.box[1] = 257; }, "extent 257"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.box[0] = 4; }, "8 bytes"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.swizzleBytes = 64; }, "swizzle"));
  EXPECT_TRUE(refuses([](TensorMap &map) { map.rank = 6; }, "rank"));
}

} // namespace
} // namespace tile::sim::testing
