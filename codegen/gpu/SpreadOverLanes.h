// Where several lanes of a warp hold the same elements, as those that copy one row do, each can compute a share of
// them. Shuffles then hand the shares round, with no barrier.
#pragma once

#include "dialect/Layout.h"

#include <optional>

namespace tilec {

/// The layout in which such lanes divide up their registers.
Layout spreadOverLanes(const Layout &layout);

/// Where each register of a thread comes from in its warp.
struct LaneSources {
  /// The bits of its lane's number that differ from those of the lane that it reads.
  int64_t laneBits = 0;
  struct Source {
    /// The value of those bits, and the register there.
    int64_t lane, number;
  };
  std::vector<Source> ofRegisters;
};

/// Nothing unless `from` is `to`, spread over lanes.
std::optional<LaneSources> laneSourcesOf(const Layout &from, const Layout &to);

} // namespace tilec
