#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// Builds indices with no insertion point. Each op goes right after its last operand, or is shared with an equal one,
/// so equal computations are one value and what does not vary in a loop is outside it. What can be proved is folded. It
/// is for kernels that have no launches yet.
class IndexBuilder {
public:
  explicit IndexBuilder(KernelOp kernel) : kernel(kernel) {}

  Value constant(int64_t value);
  Value unlimited() { return constant(kUnlimited); }
  Value add(Value lhs, Value rhs);
  Value sub(Value lhs, Value rhs);
  Value mul(Value lhs, Value rhs);
  Value min(Value lhs, Value rhs);
  Value max(Value lhs, Value rhs);
  Value divide(Division kind, Value lhs, Value rhs);
  Value guard(Value position, Value size);
  Value less(Value lhs, Value rhs);
  Value select(Value condition, Value then, Value otherwise);
  Value product(ValueRange factors);

  /// An offset that is so far outside any tensor that adding a size to it could wrap, moved in until it cannot.
  Value saturate(Value offset);
  /// The two are equal wherever anything lies at the offset.
  static Value unsaturated(Value offset);

  /// Whether an op computes an index or a condition from its operands alone, or from an input, and so can go anywhere.
  static bool isMovable(Operation *op);
  /// What a movable op would give for other operands.
  Value rebuild(Operation *op, ValueRange operands);
  /// Has the users of a movable op use what this would build for it.
  void simplify(Operation *op);

  /// Has the launch refused unless lhs == rhs, or lhs <= rhs. Fails if that can never hold.
  LogicalResult require(Location loc, Value lhs, Value rhs, const Twine &what, bool atMost = false);

private:
  template <typename OpType, typename... Arguments> Value build(Arguments... arguments);
  /// Folds, shares or inserts an op that is in no block.
  Value place(Operation *op);

  KernelOp kernel;
};

} // namespace tilec
