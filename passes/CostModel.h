// Which schedule suits a call. The answer is one of a short list, so new sizes seldom compile anything.
#pragma once

#include "core/Expr.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// A kernel that is, but for what it does element by element, so many products of one shape.
struct Workload {
  tile::core::Expr repeats = 1, rows, columns, depth;
  /// How many products of that shape share a left operand, and how many tiles of a result's size are live at once.
  int64_t products = 1, accumulators = 1;
  MatrixInstruction instruction;
  /// The bits of a right operand's element as it is stored, if it has to be decoded; or 0.
  int64_t encodedBits = 0;
  bool columnsAreContiguous = false, canSwap = false, canCluster = true, canRebase = false;
};

/// Of a kernel whose matmuls have been legalised with nothing decoded ahead; nothing if it is not of that form.
std::optional<Workload> workloadOf(KernelOp kernel, const Target &target);

struct Estimate {
  tile::core::Schedule schedule;
  double clocks;
};

/// Every schedule that is worth considering for these named sizes, the quickest first.
std::vector<Estimate> rankSchedules(const Workload &workload, std::span<const int64_t> sizes, const Target &target);

} // namespace tilec
