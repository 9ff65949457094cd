#pragma once

#include "tile/array.h"

#include <functional>

namespace tile::bench {

/// An array of random values, which the host remembers: normal for floats, and near 1 for block scales.
class RandomArray {
public:
  RandomArray(Device device, DType type, std::vector<int64_t> shape);

  double at(int64_t position) const { return (*period)[position % std::ssize(*period)]; }
  double at(int64_t row, int64_t column) const { return at(row * array.shape().back() + column); }

  Array array;

private:
  std::shared_ptr<std::vector<double>> period;
};

/// `count` different numbers below `limit`, in random order.
std::vector<int32_t> randomChoice(int count, int limit);

/// A value, and how far from it a result may be.
struct Expected {
  double value, tolerance;
};

/// Compares the first element, the last, and a thousand at random.
void checkSample(const Array &result, const std::function<Expected(int64_t position)> &expected);
/// `term(row, column, k)` is one of the products that an element sums.
void checkProduct(const Array &result, int64_t depth, const std::function<double(int64_t, int64_t, int64_t)> &term);

} // namespace tile::bench
