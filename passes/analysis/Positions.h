// Tiles that are sums of iotas and indices, as the two sides of a causal mask are.
#pragma once

#include "passes/analysis/Linear.h"

namespace tilec {

struct Positions {
  Linear offset;
  /// Each with whether it is added, rather than subtracted.
  SmallVector<std::pair<IotaOp, bool>, 2> iotas;

  Positions operator-(const Positions &other) const;
  Linear least() const { return bound(false); }
  Linear greatest() const { return bound(true); }

private:
  Linear bound(bool isGreatest) const;
};

/// Nothing for any other tile, or one whose elements may have wrapped. It needs hardware tiles.
std::optional<Positions> positionsOf(Value tile);

} // namespace tilec
