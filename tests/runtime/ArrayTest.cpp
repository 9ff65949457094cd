#include "tile/array.h"
#include "runtime/cpu/ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

namespace {
using namespace tile;

/// The simulator's memory is reached through copies, as a GPU's is.
class ArrayOn : public testing::TestWithParam<const char *> {
protected:
  Device device{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(Devices, ArrayOn, testing::Values("cpu", "sim:sm_90a", "sim:metal"));

TEST_P(ArrayOn, StartsAtZeroAndRoundsWhatItIsGiven) {
  Array array(device, f8e4m3, {2, 2});
  EXPECT_EQ(array.to_vector<float>(), std::vector<float>(4));
  array.copy_from(std::vector{1.0625, 1.07, -1000.0, 126.24});
  EXPECT_EQ(array.to_vector<float>(), (std::vector<float>{1, 1.125, -448, 128}));
  EXPECT_EQ(array.to_vector<int8_t>(), (std::vector<int8_t>{1, 1, -128, 127}));
  EXPECT_EQ(array.to_vector<bool>(), std::vector<bool>(4, true));
}

TEST_P(ArrayOn, KeepsEveryBitOfAnI64) {
  std::vector<int64_t> values{INT64_MIN, INT64_MAX, (int64_t{1} << 60) + 1};
  Array array(device, i64, {3});
  array.copy_from(values);
  EXPECT_EQ(array.to_vector<int64_t>(), values);
}

TEST_P(ArrayOn, WritesOnlyItsOwnElementsThroughStrides) {
  for (DType type : {i4, i32}) {
    Array whole(device, type, {12});
    whole.copy_from(std::vector(12, 7));
    Array backwards = whole.as_strided({2, 3}, {-5, 1}, 6);
    backwards.copy_from(std::vector{1, 2, 3, -4, -5, -6});
    EXPECT_EQ(whole.to_vector<int>(), (std::vector{7, -4, -5, -6, 7, 7, 1, 2, 3, 7, 7, 7}));
    EXPECT_EQ(backwards.to_vector<int>(), (std::vector{1, 2, 3, -4, -5, -6}));
  }
}

TEST_P(ArrayOn, MayBeEmptyOrHaveNoAxes) {
  EXPECT_TRUE(Array(device, f32, {3, 0}).to_vector<float>().empty());
  Array one(device, bf16, {});
  one.copy_from(std::array{3});
  EXPECT_EQ(one.to_vector<double>(), std::vector{3.0});
}

TEST(Array, WrapsTheCallersMemory) {
  std::vector<float> memory{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  Array array = Array::wrap(Device("cpu"), f32, memory.data(), {2, 4}, {6, 1});
  EXPECT_EQ(array.to_vector<int>(), (std::vector{0, 1, 2, 3, 6, 7, 8, 9}));
}

TEST(Array, RefusesWhatItCannotHold) {
  Device cpu("cpu");
  Array array(cpu, i4, {8});
  EXPECT_THROW(Array(cpu, f32, {2, -1}), Error);
  EXPECT_THROW(Array(cpu, f32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(Array(cpu, f32, {int64_t{1} << 50}), Error);
  EXPECT_THROW(Array::wrap(cpu, f32, nullptr, {1}), Error);
  EXPECT_THROW(Array::wrap(cpu, f32, static_cast<char *>(array.data()) + 1, {1}), Error);
  EXPECT_THROW(Array::wrap(cpu, f32, array.data(), {1, 1}, {1}), Error);
  EXPECT_THROW(array.as_strided({5}, {2}), Error);
  EXPECT_THROW(array.as_strided({2}, {1}, 1), Error);
  EXPECT_THROW(array.copy_from(std::vector(7, 0)), Error);
  EXPECT_THROW(array.copy_from_bytes(std::vector<std::byte>(8)), Error);
}

TEST(Device, IsNeverAnotherThanTheOneAskedFor) {
  EXPECT_EQ(Device("cpu").name(), "cpu");
  EXPECT_EQ(Device::all().front(), Device::best());
  for (const char *absent : {"", "gpu", "cuda:999", "cuda:x", "cpu:0", "sim:cpu"})
    EXPECT_THROW(Device{absent}, Error) << absent;
}

TEST(ThreadPool, RunsEachTaskOnceForEachCaller) {
  runtime::ThreadPool pool(4);
  auto call = [&] {
    for (int count = 0; count < 200; ++count) {
      std::vector<int> visits(count);
      pool.run(count, [&](int64_t task) { ++visits[task]; });
      ASSERT_EQ(visits, std::vector(count, 1));
    }
  };
  std::thread other(call);
  call();
  other.join();
}

} // namespace
