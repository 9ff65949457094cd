// What the choice of a schedule needs to know of a kernel, for any sizes.
#pragma once

#include "core/Expr.h"
#include "dialect/Dialect.h"
#include "dialect/Target.h"
#include "passes/launch/SplitKeys.h"

namespace tilec {

/// One axis of a product, which a loop may step along a view at a time.
struct ProductAxis {
  tile::core::Expr view = 1, views = 1;
  /// All that the loop covers, which may be less than one view.
  tile::core::Expr span = 1;
};

struct ProductOperand {
  /// The elements of the tensor that it comes from, if it is known to come from one.
  std::optional<tile::core::Expr> stored;
  /// The bits that are stored for an element, if it has to be decoded; or 0.
  int64_t encodedBits = 0;
  /// The simple operations that decode an element.
  double decodingWork = 0;
  /// Whether an earlier launch decodes it, unless the schedule has that done in registers.
  bool isDecodedAhead = false;
  /// If it is computed, and the schedule's `ahead` could have an earlier launch do that: the bits that are loaded for
  /// an element, and the simple operations that make it.
  struct Computation {
    double bits = 0, work = 0;
    /// How many there are; and whether the tiles that need one of them would have to share a core.
    tile::core::Expr elements = 1;
    bool isSerial = false;
  };
  std::optional<Computation> computation;
  /// The step along K for which a row's scales come to 16 bytes, the least that can be copied in bulk; or 0.
  int64_t depthOfScales = 0;
};

/// A statement that is, but for what it does element by element, so many products of one shape.
struct Workload {
  ProductAxis rows, columns;
  tile::core::Expr repeats = 1, depth;
  /// If the rows' loop has bounds from data, how many times it starts. `rows.span` is then for all those together.
  std::optional<tile::core::Expr> groups;
  ProductOperand left, right;
  /// How many products of that shape share a left operand.
  int64_t products = 1;
  /// If the sums of each block of K are kept apart from the total, how many factors they are then multiplied by.
  std::optional<int64_t> factorsOfSums;
  MatrixInstruction instruction;
  size_t matrixType = 0;
  /// What is done to each element of a result: the simple operations, and the bytes that are stored.
  double resultWork = 0, resultBytes = 0;
  bool columnsAreContiguous = false, canSwap = false, canCluster = true, canRebase = false;
  /// Whether its operands and results are such that, swapped, a wide tile is as quick to load and store.
  bool isQuickSwapped = false;
  /// The parts of K that the program settles on; or 0, if the schedule may choose.
  int64_t parts = 1;
  /// Whether a hint keeps K in one part.
  bool forbidsParts = false;
  /// Whether another statement comes before it.
  bool follows = false;
  /// The hardware tile that the program asks for, with 0 where it leaves the choice open.
  int64_t hintedRows = 0, hintedDepth = 0, hintedColumns = 0;

  bool hasHints() const { return hintedRows || hintedDepth || hintedColumns; }
};

/// What is known of each statement; see passes/analysis/Schedules.h.
struct Workloads {
  /// Nothing for one that is not of that form.
  std::vector<std::optional<Workload>> matmuls;
  std::map<size_t, KeyLoop> keyLoops;
};

/// The kernel needs explicit extents, and is spoilt by the asking.
Workloads workloadsOf(KernelOp kernel, Target target);

} // namespace tilec
