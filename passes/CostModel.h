// Which schedule suits a call. The answer is one of a short list, so new sizes seldom compile anything.
//
// Lowering each candidate to count its work would take longer than compiling the kernel. So the work is predicted from
// the kernel's products, and then priced as any other (see cost/Price.h).
#pragma once

#include "core/Expr.h"
#include "cost/Price.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

/// A kernel that is, but for what it does element by element, so many products of one shape.
struct Workload {
  tile::core::Expr repeats = 1, rows, columns, depth;
  /// How many products of that shape share a left operand, and how many tiles of a result's size are live at once.
  int64_t products = 1, accumulators = 1;
  MatrixInstruction instruction;
  size_t matrixType = 0;
  /// What is done to each element of a result: the simple operations, and the bytes that are stored.
  double resultWork = 0, resultBytes = 0;
  /// The bits of a right operand's element as it is stored, if it has to be decoded; or 0.
  int64_t encodedBits = 0;
  bool columnsAreContiguous = false, canSwap = false, canCluster = true, canRebase = false;
  /// Whether every result that the kernel writes comes from the products.
  bool writesOnlyProducts = true;
  /// The parts of K that the program settles on; or 0, if the schedule may choose.
  int64_t parts = 1;
};

/// Of a kernel whose matmuls have been legalised with nothing decoded ahead; nothing if it is not of that form.
/// `canSplit` says that its product passed `canSplitDepth` before that.
std::optional<Workload> workloadOf(KernelOp kernel, const Target &target, bool canSplit);

struct Candidate {
  tile::core::Schedule schedule;
  double microseconds; ///< Only for ranking: it leaves out the first launch's own cost.
};

/// Every schedule that is worth considering for these named sizes, the quickest first. `rates` are those of the
/// target's profile, or null.
std::vector<Candidate> rankSchedules(const Workload &workload, std::span<const int64_t> sizes, const Target &target,
                                     const tile::cost::Rates *rates);

} // namespace tilec
