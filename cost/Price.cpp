#include "cost/Price.h"

#include <algorithm>
#include <cmath>

namespace tile::cost {
namespace {

/// A launch finds the cache full of what others wrote, and some of that must go to memory to make room.
constexpr double kShareWrittenBack = 0.25;

/// The greater of two limits, and some more when they are close, since they never overlap perfectly.
double overlapped(double first, double second) {
  constexpr double sharpness = 4;
  return std::pow(std::pow(first, sharpness) + std::pow(second, sharpness), 1 / sharpness);
}

} // namespace

void CoreWork::add(const CoreWork &other, double times) {
  for (size_t type = 0; type < kMatrixTypes; ++type)
    matrix[type] += times * other.matrix[type];
  vector += times * other.vector;
  fetched += times * other.fetched;
  exchanged += times * other.exchanged;
  items += times * other.items;
  waits += times * other.waits;
}

Price priceOf(const LaunchWork &work, const Rates &rates) {
  const CoreWork &core = work.busiest;
  Price price;
  for (size_t type = 0; type < kMatrixTypes; ++type)
    price.matrix += core.matrix[type] * rates.cores / rates.matrix[type];
  price.vector = core.vector * rates.cores / rates.vector;
  double fetching = core.fetched * rates.cores / rates.cache, exchanging = core.exchanged * rates.cores / rates.cache;
  price.cache = fetching + exchanging;
  price.memory = (work.memoryBytes + kShareWrittenBack * std::min(work.memoryBytes, rates.cacheBytes)) / rates.memory;
  price.latency = core.waits * rates.latencyUs + core.items * rates.itemUs;

  double onCore = overlapped(price.matrix + price.vector, fetching) + exchanging + price.latency;
  price.total = work.startingWaits * rates.latencyUs + overlapped(onCore, price.memory);
  price.latency += work.startingWaits * rates.latencyUs;
  return price;
}

double matrixWorkOf(double rows, double columns, double depth, int64_t rowMultiple) {
  double least = rowMultiple < 64 ? 0 : 32 + columns / 2;
  return 2 * rows * depth * std::max(columns, least);
}

double castWorkOf(DType from, DType to) {
  if (bit_width(to) == 4)
    return 20;
  return bit_width(from) == 4 ? 4 : bit_width(from) == 8 || bit_width(to) == 8 ? 3 : 1;
}

} // namespace tile::cost
