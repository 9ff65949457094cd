// Every rank runs these. Each can compute what any other holds, and so what one process alone would get. The device
// cuda goes through NCCL, and the others through MPI; a simulator's memory is not the host's.
#include "collectives/NcclInterface.h"
#include "tests/support/CudaGraph.h"
#include "tests/support/OnDevice.h"
#include "tile/collectives.h"

#include <numeric>

#if __has_include(<nccl.h>)
#include <nccl.h>
namespace tile::collectives {
static_assert(sizeof(NcclId) == sizeof(ncclUniqueId) && kNcclBytes == ncclUint8 && kNcclSum == ncclSum);
static_assert(ncclTypeOf(f32) == ncclFloat32 && ncclTypeOf(f16) == ncclFloat16 && ncclTypeOf(bf16) == ncclBfloat16);
static_assert(ncclTypeOf(i32) == ncclInt32 && ncclTypeOf(i64) == ncclInt64);
} // namespace tile::collectives
#endif

namespace tile::test {
namespace {

double valueAt(int rank, int64_t position) { return static_cast<double>((position * 5 + int64_t{rank} * 3) % 7 - 3); }

int64_t countOf(const Sizes &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Values valuesOfRank(int rank, int64_t count) {
  Values values;
  for (int64_t position = 0; position < count; ++position)
    values.push_back(valueAt(rank, position));
  return values;
}

Values sumOver(const std::vector<int> &ranks, int64_t count) {
  Values sums(count);
  for (int rank : ranks)
    std::ranges::transform(sums, valuesOfRank(rank, count), sums.begin(), std::plus());
  return sums;
}

class Collectives : public OnDevice {
protected:
  const Communicator &world() {
    static std::map<std::string, Communicator> opened;
    if (!opened.contains(GetParam()))
      opened.emplace(GetParam(), GetParam() == "cuda"
                                     ? Communicator::nccl(Device("cuda:" + std::to_string(Communicator::local_rank())))
                                     : Communicator::mpi(device()));
    return opened.at(GetParam());
  }
  int rank() { return world().rank(); }
  int size() { return world().size(); }
  bool isLast() { return rank() == size() - 1; }
  std::vector<int> everyone() {
    std::vector<int> ranks(size());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }
  Array own(DType type, const Sizes &shape) { return array(type, shape, valuesOfRank(rank(), countOf(shape))); }

  /// With a gap after every element.
  Array spaced(DType type, Sizes shape) {
    Sizes strides = describe_array(type, shape).strides();
    std::ranges::transform(strides, strides.begin(), [](int64_t stride) { return 2 * stride; });
    return blank(type, {2 * countOf(shape)}).as_strided(shape, strides);
  }
};
INSTANTIATE_TEST_SUITE_P(, Collectives, testing::Values("cpu", "sim:sm_90a", "cuda"), deviceTestName);

TEST_P(Collectives, AllReduceSumsEveryType) {
  for (DType type : {f32, f16, bf16, i32, i64}) {
    Array x = own(type, {3, 5}), out = blank(type, {3, 5});
    world().all_reduce(x, out);
    EXPECT_TRUE(holds(out, sumOver(everyone(), 15))) << name_of(type);
    EXPECT_TRUE(holds(x, valuesOfRank(rank(), 15)));
    world().all_reduce(x, x);
    EXPECT_TRUE(holds(x, sumOver(everyone(), 15))) << name_of(type) << " in place";
  }
}

TEST_P(Collectives, TakeAnyStridesAndEmptyArrays) {
  Array x = spaced(f32, {4, 3}), out = spaced(f32, {4, 3}), scalar = own(f32, {});
  x.copy_from(valuesOfRank(rank(), 12));
  world().all_reduce(x, out);
  EXPECT_TRUE(holds(out, sumOver(everyone(), 12)));
  world().unchecked().all_reduce(scalar, scalar);
  EXPECT_TRUE(holds(scalar, sumOver(everyone(), 1)));
  Array empty = blank(bf16, {0, 3});
  world().all_reduce(empty, empty);
  world().all_gather(empty, 1, blank(bf16, {0, int64_t{3} * size()}));
  world().reduce_scatter(empty, 0, empty);
  world().all_to_all(empty, {}, {}, empty);
}

TEST_P(Collectives, ScatterAndGatherAlongEveryAxis) {
  for (int axis : {0, 1, -1})
    for (DType type : {f32, bf16}) {
      Sizes part{2, 3, 4}, whole = part;
      int along = (axis + 3) % 3;
      whole[along] *= size();
      int64_t run = countOf({part.begin() + along, part.end()});
      Values sums = sumOver(everyone(), countOf(whole)), kept;
      for (int64_t position = 0; position < std::ssize(sums); ++position)
        if (position / run % size() == rank())
          kept.push_back(sums[position]);
      Array scattered = type == f32 ? blank(type, part) : spaced(type, part);
      Array gathered = type == f32 ? blank(type, whole) : spaced(type, whole);
      world().reduce_scatter(own(type, whole), axis, scattered);
      EXPECT_TRUE(holds(scattered, kept)) << "axis " << axis;
      world().all_gather(scattered, axis, gathered);
      EXPECT_TRUE(holds(gathered, sums)) << "axis " << axis;
    }
}

TEST_P(Collectives, GatherIntoTheArrayThatHoldsTheirOwnPart) {
  Array all = blank(f4e2m1, {size(), 6}), mine = all.as_strided({1, 6}, all.strides(), int64_t{6} * rank());
  mine.copy_from(valuesOfRank(rank(), 6));
  world().all_gather(mine, 0, all);
  EXPECT_TRUE(holds(all, Matrix(size(), 6, valueAt).values));
}

TEST_P(Collectives, AllToAllSendsUnevenParts) {
  auto rowsFor = [](int from, int to) { return int64_t{(from * 2 + to + 1) % 4}; };
  Sizes sent, received;
  Values expected;
  for (int other = 0; other < size(); ++other) {
    sent.push_back(rowsFor(rank(), other));
    received.push_back(rowsFor(other, rank()));
    int64_t first = 0;
    for (int before = 0; before < rank(); ++before)
      first += rowsFor(other, before);
    for (int64_t position = 3 * first; position < 3 * (first + received.back()); ++position)
      expected.push_back(valueAt(other, position));
  }
  Array out = spaced(f8e4m3, {std::ssize(expected) / 3, 3});
  world().all_to_all(own(f8e4m3, {std::reduce(sent.begin(), sent.end()), 3}), received, sent, out);
  EXPECT_TRUE(holds(out, expected));
}

TEST_P(Collectives, GroupsKeepTheirOwnOrder) {
  std::vector<int> members;
  for (int other = size() - 1; other >= 0; --other)
    if (size() < 4 || other % 2 == rank() % 2)
      members.push_back(other);
  Communicator group = world().group(members);
  EXPECT_EQ(members[group.rank()], rank());
  Array all = blank(i32, {group.size()}), sums = own(i32, {5});
  group.all_gather(filled(i32, {1}, rank()), 0, all);
  EXPECT_EQ(all.to_vector<int>(), members);
  group.all_reduce(sums, sums);
  EXPECT_TRUE(holds(sums, sumOver(members, 5)));
}

TEST_P(Collectives, FollowEarlierLaunchesOnTheirStreams) {
  Kernel twice("twice", [] {
    Tensor x = inout("x", f32, {"N"});
    assemble(x * 2, x);
  });
  Array x = own(f32, {1000});
  Values expected = sumOver(everyone(), 1000);
  Stream stream(device());
  twice({{"x", x}}, stream);
  world().all_reduce(x, x, stream);
  twice({{"x", x}}, stream);
  stream.synchronize();
  std::ranges::transform(expected, expected.begin(), [](double value) { return 4 * value; });
  EXPECT_TRUE(holds(x, expected));
}

TEST_P(Collectives, MatmulAllReduceEqualsTheWholeProductInEachFormat) {
  struct Format {
    DType x, w;
    std::optional<DType> blocks;
  };
  constexpr int64_t rows = 22, columns = 24, depth = 128;
  for (auto [xType, wType, blocks] :
       {Format{bf16, bf16}, {i8, i8}, {f16, i4, f32}, {f8e4m3, f8e4m3}, {f4e2m1, f4e2m1, f8e8m0}}) {
    // The fixture's generator gives every rank the same whole operands.
    int64_t whole = depth * size(), block = blocks ? scale_block(*blocks) : whole;
    Array x = integers(xType, {rows, whole}, -1, 1), w = integers(wType, {columns, whole}, -2, 2),
          bias = integers(f32, {columns});
    Array xScale = xType == f4e2m1 ? integers(*blocks, {rows, whole / block}, 1, 2) : integers(f32, {rows}, 1, 2);
    Array wScale = blocks ? integers(*blocks, {columns, whole / block}, 1, 2) : integers(f32, {columns}, 1, 2);
    auto slice = [&](const Array &all) {
      int64_t share = all.shape().back() / size();
      return all.rank() == 1 ? all : all.as_strided({all.shape()[0], share}, all.strides(), share * rank());
    };
    Array alone = blank(xType == bf16 ? bf16 : f32, {rows, columns}), out = blank(alone.dtype(), alone.shape());
    kernels::quant_linear(
        {{"x", x}, {"w", w}, {"x_scale", xScale}, {"w_scale", wScale}, {"bias", bias}, {"out", alone}});
    world().matmul_all_reduce({{"x", slice(x)},
                               {"w", slice(w)},
                               {"x_scale", slice(xScale)},
                               {"w_scale", slice(wScale)},
                               {"bias", bias},
                               {"out", out},
                               {"chunks", 3}});
    EXPECT_TRUE(near(valuesOf(out), valuesOf(alone))) << name_of(wType);
  }
}

TEST_P(Collectives, MatmulAllReduceCutsScalesInThe128x4Layout) {
  Array w = integers(bf16, {8, 128});
  for (int64_t rows : {100, 300}) {
    Array x = integers(f4e2m1, {rows, 128}), scales = integers(f8e8m0, {(rows + 127) / 128 * 512}, 1, 4);
    Array alone = blank(f32, {rows, 8}), out = blank(f32, {rows, 8});
    kernels::quant_linear(
        {{"x", x}, {"x_scale", scales}, {"w", w}, {"alpha", filled(f32, {1}, size())}, {"out", alone}});
    world().matmul_all_reduce({{"x", x}, {"x_scale", scales}, {"w", w}, {"out", out}, {"chunks", 3}});
    EXPECT_TRUE(near(valuesOf(out), valuesOf(alone))) << rows << " rows";
  }
}

TEST_P(Collectives, MatmulAllReduceRoundsToIntegersOnlyAfterTheSum) {
  Array ones = filled(i8, {1, 1}, 1), out = blank(i32, {1, 1});
  world().matmul_all_reduce({{"x", ones}, {"w", ones}, {"w_scale", filled(f32, {1}, 1.0 / size())}, {"out", out}});
  EXPECT_TRUE(holds(out, {1}));
}

TEST_P(Collectives, AGraphKeepsItsMemoryWhateverCallsFollow) {
  if (GetParam() != "cuda")
    GTEST_SKIP() << "only cuda captures streams";
  // Gaps send both sums through staging, which the second outgrows. MXFP8 operands are decoded into a workspace.
  Array small = spaced(f32, {8}), large = spaced(f32, {1 << 16}), later = spaced(f32, {1 << 22});
  Array ones = filled(f8e4m3, {256, 256}, 1), scales = filled(f8e8m0, {256, 8}, 1), out = blank(f32, {256, 256});
  Stream stream(device());
  world().all_reduce(small, small);
  CudaGraph graph(device(), stream, [&] {
    world().all_reduce(small, small, stream);
    world().unchecked().all_reduce(large, large, stream);
    world().matmul_all_reduce({{"x", ones}, {"w", ones}, {"x_scale", scales}, {"w_scale", scales}, {"out", out}},
                              stream);
  });
  world().all_reduce(later, later);
  Array bystander = filled(f32, {1 << 16}, 7);
  for (int replay = 0; replay < 2; ++replay) {
    small.copy_from(valuesOfRank(rank(), 8));
    large.copy_from(valuesOfRank(rank(), 1 << 16));
    graph.replay();
    EXPECT_TRUE(holds(small, sumOver(everyone(), 8)));
    EXPECT_TRUE(holds(large, sumOver(everyone(), 1 << 16)));
    EXPECT_TRUE(holds(out, Values(out.size(), 256 * size())));
  }
  EXPECT_TRUE(holds(bystander, Values(1 << 16, 7)));
}

TEST_P(Collectives, OneRanksMistakeIsAnErrorOnAll) {
  Array x = own(f32, {size(), 3}), out = filled(f32, {size(), 3}, 7), wrong = blank(f32, {9, 9});
  std::string where = "on rank " + std::to_string(size() - 1);
  Sizes ones(size(), 1), tooMany = ones;
  tooMany[0] += isLast();
  EXPECT_TRUE(refused([&] { world().all_reduce(x, isLast() ? wrong : out); }, {where, "'out' is f32[9, 9]"}));
  EXPECT_TRUE(
      refused([&] { world().all_to_all(x, ones, tooMany, out); }, {where, "add up to " + std::to_string(size() + 1)}));
  EXPECT_TRUE(refused([&] { world().all_gather(x, isLast() ? 2 : 1, blank(f32, {size(), int64_t{3} * size()})); },
                      {where, "no axis 2"}));
  EXPECT_TRUE(
      refused([&] { world().matmul_all_reduce({{"x", x}, {"w", isLast() ? wrong : own(f32, {3, 3})}, {"out", out}}); },
              {where, "'w'"}));
  EXPECT_TRUE(refused([&] { world().group(isLast() ? std::vector{size()} : everyone()); }, {where, "this rank"}));
  EXPECT_TRUE(refused([&] { world().all_reduce(own(i8, {3}), blank(i8, {3})); }, {"i8 cannot be summed"}));
  EXPECT_TRUE(holds(out, Values(out.size(), 7)));
}

TEST_P(Collectives, RanksThatDisagreeGetAnErrorAndCarryOn) {
  if (size() == 1)
    GTEST_SKIP() << "one rank agrees with itself";
  Array x = own(f32, {size(), 3}), longer = own(f32, {size(), 4}), halves = own(f16, {size(), 3});
  auto inPlace = [&](const Array &array) { world().all_reduce(array, array); };
  EXPECT_TRUE(refused([&] { inPlace(isLast() ? longer : x); }, {"disagree", ", 3]", ", 4]"}));
  EXPECT_TRUE(refused([&] { inPlace(isLast() ? halves : x); }, {"disagree", "f16"}));
  EXPECT_TRUE(refused([&] { isLast() ? world().all_to_all(x, {}, {}, x) : inPlace(x); },
                      {"disagree", "all_to_all", "all_reduce"}));
  EXPECT_TRUE(refused([&] { world().reduce_scatter(x, 1, x); }, {"size 3", "do not divide"}));
  Sizes ones(size(), 1), expected = ones;
  expected[0] += isLast();
  Array out = blank(f32, {size() + isLast(), 3});
  EXPECT_TRUE(refused([&] { world().all_to_all(x, expected, ones, out); }, {"rank 0 sends 1 rows", "expects 2"}));
  EXPECT_TRUE(
      refused([&] { world().group(isLast() ? std::vector{rank()} : everyone()); }, {"disagree", "another list"}));
  inPlace(x);
  EXPECT_TRUE(holds(x, sumOver(everyone(), int64_t{3} * size())));
}

} // namespace
} // namespace tile::test
