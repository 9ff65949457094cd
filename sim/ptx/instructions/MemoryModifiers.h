#pragma once

// The modifiers and bookkeeping that loads, stores, atomics and copies have in common.

#include "sim/ptx/instructions/Families.h"

namespace tile::sim {

/// Every access is seen by all at once here, so scopes change nothing.
inline void ignoreScope(Decoder &d) { d.acceptOneOf({"cta", "cluster", "gpu", "sys"}); }

/// Takes cache modifiers, and the policy that comes last among the operands.
inline void ignoreCacheHints(Decoder &d) {
  if (d.accept("L2::cache_hint"))
    d.source(Type::B64);
  d.acceptOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  d.ignore({"L1::no_allocate", "L2::64B", "L2::128B", "L2::256B"});
  d.acceptPrefix("L1::evict_");
  d.acceptPrefix("L2::evict_");
}

inline unsigned acceptVectorLength(Decoder &d) {
  std::optional<unsigned> position = d.acceptOneOf({"v2", "v4", "v8"});
  return position ? 2 << *position : 1;
}

struct Ordering {
  explicit Ordering(Decoder &d) {
    bool both = d.accept("acq_rel");
    acquires = both || d.accept("acquire");
    releases = both || d.accept("release");
    strong = acquires || releases || d.acceptOneOf({"relaxed", "volatile"});
    d.accept("weak");
    ignoreScope(d);
  }

  /// Passes the warp's clock through the shared memory of a block, after an access to it.
  void synchronize(Warp &warp, Block &owner) const {
    if (acquires)
      warp.clock.join(owner.published);
    if (releases) {
      owner.published.join(warp.clock);
      warp.tick();
    }
  }

  bool strong, acquires, releases;
};

/// Adds up one instruction's accesses for the counters.
class Traffic {
public:
  void add(const Place &place, unsigned lane) {
    globalLanes += place.space == Space::Global;
    sharedLanes |= LaneMask(place.space == Space::Shared) << lane;
    offsets[lane] = place.offset;
  }

  void count(Counters &counters, unsigned bytes, bool written) const {
    (written ? counters.globalBytesWritten : counters.globalBytesRead) += globalLanes * bytes;
    if (!sharedLanes)
      return;
    (written ? counters.sharedBytesWritten : counters.sharedBytesRead) += std::popcount(sharedLanes) * bytes;
    counters.bankConflicts += countBankConflicts(offsets, sharedLanes, bytes);
  }

private:
  unsigned globalLanes = 0;
  LaneMask sharedLanes = 0;
  Lanes<uint32_t> offsets;
};

} // namespace tile::sim
