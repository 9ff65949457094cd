#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// The layouts that a GPU's instructions demand, for one role.
class LayoutRules {
public:
  explicit LayoutRules(RoleOp role) : threads(static_cast<int64_t>(role.getThreads())) {}
  virtual ~LayoutRules() = default;

  const int64_t threads;

  /// Where a multiply leaves its result.
  virtual Layout ofAccumulator(int64_t rows, int64_t columns) const = 0;
  virtual Layout ofProduct(MultiplyOp op) const { return ofAccumulator(shapeOf(op)[0], shapeOf(op)[1]); }
  /// Where it takes a left operand that is in registers.
  virtual Layout ofLeftOperand(MultiplyOp op) const = 0;
  /// That in which a tile goes to a buffer, given the one that it would best have otherwise.
  virtual Layout ofWrite(WriteOp op, const Layout &natural, bool isAnchored) const = 0;
  /// That of any other tile, if the target wants a particular one.
  virtual std::optional<Layout> ofTile(Value) const { return std::nullopt; }
  /// Whether lanes that want the same few elements of a load had better each load some, and shuffle them round.
  virtual bool spreadsLoad(LoadOp, const Layout &) const { return false; }
  /// That in which threads copy to a buffer; null for a target that has no `copy`.
  virtual std::optional<Layout> ofCopy(CopyOp) const { return std::nullopt; }
};

/// Gives every tile of a role a layout. A tile that no anchor reaches (see Anchors.h) is computed once for each layout
/// in which it is wanted, and any other is converted.
void assignLayouts(RoleOp role, const LayoutRules &rules);

} // namespace tilec
