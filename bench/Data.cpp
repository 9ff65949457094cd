#include "bench/Data.h"

#include "core/Convert.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace tile::bench {
namespace {

std::mt19937_64 &generator() {
  static std::mt19937_64 random(1);
  return random;
}

} // namespace

RandomArray::RandomArray(Device device, DType type, std::vector<int64_t> shape)
    : array(device, type, std::move(shape)) {
  // Drawing every element would take longer than the benchmark. No two rows line up with a period of twice a prime.
  period = std::make_shared<std::vector<double>>(std::min<size_t>(array.size(), 2 * 1'000'003));
  std::vector<std::byte> bytes(array.size_bytes());
  std::normal_distribution normal;
  for (int64_t i = 0; i < std::ssize(*period); ++i) {
    core::Bits bits = type == f8e8m0 ? 125 + generator()() % 5 : core::fromDouble(normal(generator()), type);
    core::storeElement(bytes.data(), i, type, bits);
    (*period)[i] = core::toDouble(bits, type);
  }
  for (size_t length = core::bytesOf(std::ssize(*period), type), at = length; at < bytes.size(); at += length)
    std::copy_n(bytes.begin(), std::min(length, bytes.size() - at), bytes.begin() + at);
  array.copy_from_bytes(bytes);
}

std::vector<int32_t> randomChoice(int count, int limit) {
  std::vector<int32_t> numbers(limit);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, generator());
  numbers.resize(count);
  return numbers;
}

void checkSample(const Array &result, const std::function<Expected(int64_t)> &expected) {
  std::vector<std::byte> bytes = result.to_bytes();
  auto size = static_cast<int64_t>(result.size());
  for (int trial = 0; trial < 1002; ++trial) {
    int64_t position = trial < 2 ? trial * (size - 1) : static_cast<int64_t>(generator()() % size);
    double found = core::toDouble(core::loadElement(bytes.data(), position, result.dtype()), result.dtype());
    if (auto [value, tolerance] = expected(position); !(std::abs(found - value) <= tolerance))
      throw Error(fmt::format("element {} is {}, but should be {}", position, found, value));
  }
}

void checkProduct(const Array &result, int64_t depth, const std::function<double(int64_t, int64_t, int64_t)> &term) {
  int64_t columns = result.shape().back();
  double lastPlace = result.dtype() == f32 ? 0x1p-23 : 0x1p-7;
  checkSample(result, [&](int64_t position) {
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < depth; ++k) {
      double product = term(position / columns, position % columns, k);
      sum += product;
      magnitude += std::abs(product);
    }
    return Expected{sum, std::abs(sum) * lastPlace + magnitude * 1e-5};
  });
}

} // namespace tile::bench
