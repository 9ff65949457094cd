// The performance model: the time that a launch's work takes at a device's rates.
//
// An estimate prices the work that is counted in a lowered kernel (see Count.h). The choice of a schedule prices the
// work that each candidate would have, without lowering any (see cost/SchedulePrice.h).
#pragma once

#include "cost/Rates.h"

namespace tile::cost {

/// What one core does.
struct CoreWork {
  /// Operations that the matrix unit is busy for, by the type of their operands.
  std::array<double, kMatrixTypes> matrix{};
  /// Simple operations on elements, or what others cost in those.
  double vector = 0;
  /// Bytes from the shared cache that arrive while the core computes, and those that it waits for or stores.
  double fetched = 0, exchanged = 0;
  /// Sums that are started and finished.
  double items = 0;
  /// Loads that nothing hides, one after another.
  double waits = 0;

  void add(const CoreWork &other, double times);
};

struct LaunchWork {
  CoreWork busiest;
  /// To and from main memory, by all cores.
  double memoryBytes = 0;
  /// Waits during which nothing else is done, in memory either.
  double startingWaits = 0;
};

/// In microseconds: what each limit would take alone, and all together. None includes the cost of launching.
struct Price {
  double matrix = 0, vector = 0, cache = 0, memory = 0, latency = 0, total = 0;
};
Price priceOf(const LaunchWork &work, const Rates &rates);

/// The operations that a multiply keeps a unit busy for. One that takes 64 rows or more at once is held up, for few
/// columns, by reading its operands.
double matrixWorkOf(double rows, double columns, double depth, int64_t rowMultiple);

/// The waits of a launch of matmuls before its first multiply and after its last.
constexpr double kWaitsToFillPipeline = 4;

/// What a cast of one element costs, in simple operations.
double castWorkOf(DType from, DType to);

} // namespace tile::cost
