#pragma once

#include "passes/analysis/Linear.h"

namespace tilec {

/// More than any loop takes and still ends: at a nanosecond each, they would take three days. No proof that keeps an
/// access inside its tensor may rest on this.
constexpr Wide kMostIterations = Wide(1) << 48;

/// The integers from `least` to `greatest`, both included. By default, every index.
struct Interval {
  Wide least = INT64_MIN, greatest = INT64_MAX;

  Interval operator+(const Interval &other) const { return {least + other.least, greatest + other.greatest}; }
  Interval operator-(const Interval &other) const { return {least - other.greatest, greatest - other.least}; }
  Interval operator*(const Interval &other) const;
  Interval operator|(const Interval &other) const {
    return {std::min(least, other.least), std::max(greatest, other.greatest)};
  }

  Wide width() const { return greatest - least; }
  bool isWithin(Wide magnitude) const { return least >= -magnitude && greatest <= magnitude; }
  bool fitsIndex() const { return least >= INT64_MIN && greatest <= INT64_MAX; }
};

/// The values that indices can take. One that may wrap can take any. It must not outlive a change to the kernel.
class IndexRanges {
public:
  Interval of(Value index);
  /// Its factors must be under 2^56.
  Interval of(const Linear &form);
  /// Of all the elements of a hardware tile of integers, its padding included.
  Interval ofElements(Value tile);

private:
  Interval computeElements(Value tile);
  Interval compute(Value index);
  Interval ofOp(OpResult result);
  Interval ofLoopIndex(scf::ForOp loop);
  Interval ofCarried(scf::ForOp loop, unsigned number);

  DenseMap<Value, Interval> known;
};

inline Interval rangeOf(Value index) { return IndexRanges().of(index); }

} // namespace tilec
