#pragma once

#include "codegen/gpu/Blocking.h"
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
  Blocking blocking;
  DenseMap<Value, std::optional<Layout>> known;
};

/// The axis along which the loads that a tile comes from, element by element, are contiguous.
int64_t fastAxisOfLoads(Value tile, int64_t otherwise);

/// The layout of the source of a transpose, a reshape, or a slice that divides it, given the result's.
Layout sourceLayoutOf(Operation *op, const Layout &result);

} // namespace tilec
