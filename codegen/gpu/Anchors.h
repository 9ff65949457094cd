#pragma once

#include "codegen/gpu/LayoutRules.h"

namespace tilec {

/// A multiply fixes the layout of its result, and that spreads to what is computed from it, through loops too. A tile
/// that no such **anchor** reaches has no layout of its own: it is computed in whichever one its user wants.
class Anchors {
public:
  Anchors(const LayoutRules &rules, RoleOp role);

  std::optional<Layout> anchoredLayoutOf(Value tile);
  /// The anchored layout, or else one in which the loads that the tile comes from are coalesced. `fastAxis` serves if
  /// there are none.
  Layout naturalLayoutOf(Value tile, int64_t fastAxis = -1);
  Layout blockedLayoutOf(Value tile, int64_t fastAxis) const;

private:
  std::optional<Layout> findAnchor(Value tile, DenseSet<Value> &seen);

  const LayoutRules &rules;
  /// The elements in 16 bytes of the widest type that the role moves.
  int64_t run = 16;
  DenseMap<Value, std::optional<Layout>> known;
};

/// The layout of the source of a transpose, a reshape, or a slice that divides it, given the result's.
Layout sourceLayoutOf(Operation *op, const Layout &result);

} // namespace tilec
