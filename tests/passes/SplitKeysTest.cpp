// An online softmax whose keys are cut into parts, which a second launch joins.
#include "tests/support/OnDevice.h"
#include "tile/estimate.h"

namespace tile::test {
namespace {

TILE_DEVICE_SUITE(SplitKeys);

const Kernel decode("decode", [] {
  Tensor q = input("q", f16, {"B", 16, 64}), k = input("k", f16, {"T", 64}), v = input("v", f16, {"T", 64});
  Tensor lengths = input("lengths", i32, {"B"}), out = output("out", f32, q.shape());
  for (Index b : loop(0, dim("B"))) {
    Index length = clamp(read_index(lengths, {b}), 0, dim("T"));
    Tile peak = full({16, 1}, -3e38, f32), total = full({16, 1}, 0, f32), sum = full({16, 64}, 0, f32);
    for (Index n : loop(0, length, 64)) {
      auto rowsOf = [&](const Tensor &all) { return view(all, {64, 64}, {n, 0}, {length - n, 64}); };
      Tile scores = matmul(view(q, {16, 64}, {b, 0, 0}), rowsOf(k), f32, {.b_trans = true}) / 8;
      Tile next = max(peak, reduce_max(scores, 1)), weights = exp(scores - next), fade = exp(peak - next);
      total = total * fade + reduce_sum(weights, 1);
      sum = sum * fade + matmul(cast(weights, f16), rowsOf(v), f32);
      peak = next;
    }
    assemble(sum / max(total, 1e-30), {b, 0, 0}, out);
  }
});

// The simulators have few cores, so more lists than these would be left whole.
TEST_P(SplitKeys, ListsThatAreEmptyShortOrUneven) {
  Array k = random(f16, {530, 64}), v = random(f16, {530, 64});
  for (const Values &lengths : {Values{530}, Values{3}, Values{0, 129}})
    for (const char *schedule : {"split=3", "split=16"}) {
      int64_t lists = std::ssize(lengths);
      Array q = random(f16, {lists, 16, 64}), out = blank(f32, q.shape());
      decode({{"q", q},
              {"k", k},
              {"v", v},
              {"lengths", array(i32, {lists}, lengths)},
              {"out", out},
              {"schedule", schedule}});
      auto seenBy = [&](int64_t row) { return static_cast<int64_t>(lengths[row / 16]); };
      EXPECT_TRUE(holds(out, attend(Matrix(q), Matrix(k), Matrix(v), seenBy).values, 0x1p-9)) << schedule;
    }
}

/// Only the first keys are visible, and the others have no say in the peak. `drop` names how their weights go.
const Kernel masked("masked", [] {
  Tensor q = input("q", f16, {16, 32}), k = input("k", f16, {"T", 32}), v = input("v", f16, {"T", 32});
  Tensor out = output("out", f32, q.shape());
  const std::string drop = option("drop", "where");
  for (Index row : loop(0, 16, 16)) {
    Tile peak = full({16, 1}, -INFINITY, f32), total = full({16, 1}, 0, f32), sum = full({16, 32}, 0, f32);
    for (Index n : loop(0, dim("T"), 32)) {
      Tile scores = matmul(view(q, {16, 32}, {row, 0}), view(k, {32, 32}, {n, 0}), f32, {.b_trans = true});
      auto keys = [&] { return iota({1, 32}, 1) + n; };
      Tile next = max(peak, reduce_max(where(keys() < 50, scores, -INFINITY), 1) * 0.25);
      Tile weights = exp(scores * 0.25 - next), fade = exp(peak - next);
      weights = drop == "product" ? weights * cast(keys() < 50, f32)
                                  : where(keys() < (drop == "where" ? 50 : 2000), weights, 0);
      total = total * fade + reduce_sum(weights, 1);
      sum = sum * fade + matmul(cast(weights, f16), view(v, {32, 32}, {n, 0}), f32);
      peak = next;
    }
    assemble(sum / total, {row, 0}, out);
  }
});

TEST_P(SplitKeys, ScoresThatThePeakDidNotSeeDoNotOverflow) {
  Arguments arguments{{"q", random(f16, {16, 32})}, {"k", random(f16, {512, 32})}, {"v", random(f16, {512, 32})}};
  for (const char *drop : {"where", "product", "few"})
    for (const char *schedule : {"split=4", "parts=4"}) {
      Arguments own = arguments;
      own.insert(own.end(), {{"drop", drop}, {"schedule", schedule}});
      EXPECT_TRUE(agreesWithRef(masked, own, 0x1p-8)) << drop << ", " << schedule;
      if (schedule == std::string("split=4")) {
        EXPECT_EQ(masked.report("sm_90a", own).launches.size(), drop == std::string("where") ? 2 : 1) << drop;
      }
    }
}

TEST_P(SplitKeys, ASinkCountsOnceAndAWindowStartsAnywhere) {
  Arguments arguments{{"q", random(f16, {2, 4, 32})},
                      {"k_cache", random(f16, {40, 16, 1, 32})},
                      {"v_cache", random(f16, {40, 16, 1, 32})},
                      {"page_table", integers(i32, {2, 40}, -1, 39)},
                      {"lengths", array(i32, {2}, {633, 0})},
                      {"sinks", random(f32, {4}, 3, 6)},
                      {"window", 500},
                      {"schedule", "split=4"}};
  EXPECT_TRUE(agreesWithRef(kernels::paged_attention, arguments, 0x1p-9));
}

TEST(SplitKeysByDefault, OnlyFewLongListsWhoseBitsMayDependOnTheBatch) {
  auto launchesFor = [](const char *target, int64_t lists, int64_t keys, bool isInvariant = false) {
    Array cache = describe_array(f16, {keys, 64});
    Arguments arguments{{"q", describe_array(f16, {lists, 16, 64})},
                        {"k", cache},
                        {"v", cache},
                        {"lengths", describe_array(i32, {lists})},
                        {"batch_invariant", isInvariant}};
    return decode.report(target, arguments).launches.size();
  };
  for (const char *target : {"sm_90a", "sm_80", "metal"}) {
    EXPECT_EQ(launchesFor(target, 2, 8192), 2) << target;
    EXPECT_EQ(launchesFor(target, 2, 256), 1) << target;
    EXPECT_EQ(launchesFor(target, 1024, 8192), 1) << target;
    EXPECT_EQ(launchesFor(target, 2, 8192, true), 1) << target;
  }
}

} // namespace
} // namespace tile::test
