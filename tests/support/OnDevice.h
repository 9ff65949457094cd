// A fixture for tests that run on every device, against references in plain C++.
#pragma once

#include "tile/kernels.h"
#include "tile/tile.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace tile::test {

using Sizes = std::vector<int64_t>;
using Values = std::vector<double>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN(), kInf = std::numeric_limits<double>::infinity();

/// A row-major matrix on the host.
struct Matrix {
  int64_t rows = 0, columns = 0;
  Values values;

  Matrix(int64_t rows, int64_t columns, const std::function<double(int64_t, int64_t)> &element);
  /// All axes but the last become rows.
  explicit Matrix(const Array &array);

  double operator()(int64_t row, int64_t column) const { return values[row * columns + column]; }
  Matrix transposed() const;
  Matrix rowRange(int64_t first, int64_t count) const;
  /// Each element times the scale of its block along the row.
  Matrix scaled(const Matrix &scales, int64_t block) const;
  Matrix operator*(const Matrix &other) const;
};

Values valuesOf(const Array &array);
Values sequence(int64_t count, double first = 0);
/// softmax(q k^T / sqrt(D)) v, where row i sees `visible(i)` keys; zeros for a row that sees none.
Matrix attend(const Matrix &q, const Matrix &k, const Matrix &v, const std::function<int64_t(int64_t)> &visible);
double swiGlu(double gate, double up, double limit = kInf);

/// Each is within `absolute + relative * |expected|`, or both are NaN.
testing::AssertionResult near(const Values &found, const Values &expected, double absolute = 0, double relative = 0);
/// The same for an array, which is also allowed its type's own rounding.
testing::AssertionResult holds(const Array &found, const Values &expected, double absolute = 0, double relative = 0);
/// The call throws a tile::Error that has each of the words.
testing::AssertionResult refused(const std::function<void()> &call, const std::vector<std::string> &words);

class OnDevice : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override;
  /// Checks that nothing was written beside any array.
  void TearDown() override;

  Device device() const { return Device(GetParam()); }

  /// Its bytes, and those around it, are all ones: NaN in most float types, and -1 in the signed integers.
  Array blank(DType type, const Sizes &shape);
  Array array(DType type, const Sizes &shape, const Values &values);
  Array array(DType type, const Matrix &matrix) { return array(type, {matrix.rows, matrix.columns}, matrix.values); }
  Array filled(DType type, const Sizes &shape, double value);
  Array fromBytes(DType type, const Sizes &shape, const std::vector<uint8_t> &bytes);
  Array random(DType type, const Sizes &shape, double low = -2, double high = 2);
  /// Whole numbers, whose sums are exact in any order.
  Array integers(DType type, const Sizes &shape, int low = -3, int high = 3);

  static void run(const Arguments &arguments, std::function<void()> body) {
    Kernel("test", std::move(body))(arguments);
  }
  /// The tile that `body` gives, cast to f32 and written to a tensor of NaNs, so that its valid box shows.
  Values compute(const Sizes &shape, Arguments arguments, const std::function<Tile()> &body);
  /// A call writes here what it writes on `ref`, into outputs that start as `blank` ones.
  testing::AssertionResult agreesWithRef(const Kernel &kernel, Arguments arguments, double absolute = 0,
                                         double relative = 0);
  /// What some work adds to each of a simulator's counters.
  std::map<std::string, int64_t> countDuring(const std::function<void()> &work) const;

private:
  std::mt19937 generator{1}; // NOLINT(bugprone-random-generator-seed)
  std::vector<Array> allocations;
};

std::string deviceTestName(const testing::TestParamInfo<std::string> &info);

} // namespace tile::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class's name.
#define TILE_DEVICE_SUITE(Suite)                                                                                       \
  class Suite : public tile::test::OnDevice {};                                                                        \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                                                    \
                           testing::Values("ref", "cpu", "sim:sm_80", "sim:sm_89", "sim:sm_90a", "sim:sm_100a",        \
                                           "sim:sm_120f", "sim:metal", "sim:ascend-a2", "sim:ascend-a5", "cuda",       \
                                           "metal", "ascend"),                                                         \
                           tile::test::deviceTestName)
// NOLINTEND(bugprone-macro-parentheses)
