#pragma once

// The modifiers and bookkeeping that loads, stores, atomics and copies have in common.

#include "sim/ptx/instructions/Families.h"

namespace tile::sim {

inline MemoryScope acceptScope(Decoder &d) {
  return MemoryScope(std::min(d.acceptOneOf({"cta", "cluster", "gpu", "sys"}).value_or(kScopes), kScopes - 1));
}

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

inline Ordering acceptOrdering(Decoder &d) {
  bool both = d.accept("acq_rel"), acquires = both || d.accept("acquire"), releases = both || d.accept("release");
  bool strong = acquires || releases || d.acceptOneOf({"relaxed", "volatile"});
  d.accept("weak");
  return {strong, acquires, releases, acceptScope(d)};
}

/// A later cluster has the same host memory for its shared memory, and must not find what was released there.
inline Ordering orderingAt(const Place &place, Ordering ordering) {
  ordering.scope = place.owner ? std::min(ordering.scope, MemoryScope::Cluster) : ordering.scope;
  return ordering;
}

/// Adds elements to those in global memory, as `red` would.
void addToGlobal(Type type, std::byte *target, const std::byte *source, uint32_t bytes);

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
