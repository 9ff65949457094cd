// Cutting a reduction's iterations into parts for several cores, and joining their results through the workspace.
#pragma once

#include "dialect/Access.h"
#include "passes/analysis/Reductions.h"

namespace tilec {

bool multiplies(Operation *op);
/// Whether a loop's bounds and results allow it.
bool canBeCut(scf::ForOp loop);

class Parts {
protected:
  /// `work` is a launch, or a statement that will become one.
  explicit Parts(Operation *work) : work(work), b(work->getLoc(), work) {}

  Value constant(int64_t value) { return arith::ConstantIntOp::create(b, value, 64); }
  template <typename OpType> Value apply(Value lhs, Value rhs) { return b.createOrFold<OpType>(lhs, rhs); }
  Value divide(Division kind, Value lhs, Value rhs) { return b.createOrFold<DivideOp>(kind, lhs, rhs); }
  Value less(Value lhs, Value rhs) { return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, lhs, rhs); }
  /// Moves the computation of an index that the host knows out of the launch.
  Value beforeLaunch(Value index);
  Value temporary(Value count, ArrayRef<int64_t> shape, Type element);

  /// Leaves this part's iterations of loops that each go on where the one before ends.
  void cutRange(MutableArrayRef<scf::ForOp> chain);
  /// That for `loops`, whose initial values only the first part keeps.
  void cutLoops();
  /// The results of `loops`, or where one is only reduced further, what is left of it.
  SmallVector<Value> partialResults();
  void store(ValueRange partials, Value slot, Value slots);
  /// The tiles of `count` slots from `first`, or with no count, the tile of one.
  Access slotsOf(Value tensor, Value first, Value count);
  /// A rescaled sum, in the units of a peak that is no less than its own.
  Value rescale(const CarriedReduction &reduction, Value sum, Value ownPeak, Value peak);
  /// Joins what was stored in `count` slots from `first`, in their order. With a count of 0 it gives `partials`.
  ValueRange join(ValueRange partials, Value first, Value count, int64_t mostParts);

  Operation *work;
  ImplicitLocOpBuilder b;
  /// The reduction at hand.
  SmallVector<scf::ForOp, 2> loops;
  SmallVector<CarriedReduction> reductions;
  /// This core's number among the parts, and how many those are.
  Value part, parts;
  /// A temporary for each partial result.
  SmallVector<Value> stored;

private:
  Value identityLike(Value tile, ReduceKind kind);
  Value choose(Value isPositive, Value then, Value otherwise);
  Value binary(BinaryKind kind, Value lhs, Value rhs);
  bool isPeak(unsigned number) const;
  void keepFinite(scf::ForOp loop, unsigned number);
  SmallVector<Value> combine(ValueRange lhs, ValueRange rhs);
  static int64_t howManyFit(ValueRange partials, int64_t elementsAtOnce, int64_t most);
  Value loadBatch(Value tensor, ReduceKind kind, Value first, Value count, int64_t batch);
};

} // namespace tilec
