#include "dialect/Layout.h"

#include <gtest/gtest.h>

#include <map>

namespace tilec {
namespace {

using Shape = std::vector<int64_t>;

std::map<Layout::Point, int> holdersOf(const Layout &layout, int64_t threads) {
  std::map<Layout::Point, int> holders;
  for (int64_t thread = 0; thread < threads; ++thread)
    for (int64_t number = 0; number < layout.registerCount(); ++number) {
      Layout::Point point = layout.ofThread(thread);
      std::ranges::transform(point, layout.ofRegister(number), point.begin(), std::plus());
      ++holders[point];
    }
  return holders;
}

TEST(Layout, ABlockedOneHoldsEveryElementEquallyOftenWithNoPadding) {
  for (const Shape &shape : {Shape{64, 80}, Shape{8, 576}, Shape{3, 5}, Shape{2, 16, 192}})
    for (int64_t fastAxis : {0, 1}) {
      std::map<Layout::Point, int> holders = holdersOf(Layout::blocked(shape, 128, fastAxis, 8), 128);
      Shape last = shape;
      int64_t count = 1;
      for (int64_t &size : last)
        count *= size--;
      EXPECT_EQ(holders.size(), count);
      EXPECT_EQ(holders.rbegin()->first, last);
      for (const auto &[point, times] : holders)
        ASSERT_EQ(times, holders.begin()->second);
    }
}

TEST(Layout, ABroadcastFromAReductionNeedsNoOtherThread) {
  const Shape whole{32, 256}, column{32, 1};
  Layout layout = Layout::blocked(whole, 128, 1, 8), reduced = layout.collapsedTo(column);
  std::vector<int64_t> sources = layout.registersIn(reduced, column);
  ASSERT_EQ(sources.size(), layout.registerCount());
  for (int64_t number = 0; number < layout.registerCount(); ++number)
    EXPECT_EQ(reduced.ofRegister(sources[number])[0], layout.ofRegister(number)[0]);
}

TEST(Layout, AChangeOfFastAxisNeedsOtherThreads) {
  const Shape shape{64, 64};
  Layout rows = Layout::blocked(shape, 128, 1, 8), columns = Layout::blocked(shape, 128, 0, 8);
  EXPECT_TRUE(rows.registersIn(columns, shape).empty());
  EXPECT_EQ(rows.rearranged(Shape{1, 0}), columns);
}

} // namespace
} // namespace tilec
