#pragma once

// Turns the addresses of every state space into host memory, reporting those that are out of bounds or misaligned.

#include "sim/ptx/machine/Cluster.h"

namespace tile::sim {

struct Address {
  Register base;
  uint64_t offset = 0;
  Space space = Space::Generic;

  uint64_t of(const Warp &warp, unsigned lane) const { return warp.get(base, lane) + offset; }
};

struct Place {
  std::byte *data = nullptr;
  /// Never `Generic` or `Cluster`.
  Space space = Space::Global;
  /// For shared memory: whose it is, and where in it.
  Block *owner = nullptr;
  uint32_t offset = 0;
};

/// Where a state space lies among generic addresses. No host pointer reaches these windows.
inline uint64_t windowOf(Space space) {
  constexpr uint64_t kFirstWindow = 0x7E00ull << 48;
  if (space == Space::Generic || space == Space::Global)
    return 0;
  return kFirstWindow + (uint64_t(space == Space::Cluster ? Space::Shared : space) << 32);
}

/// The state space that a generic address lies in.
inline Space spaceOf(uint64_t address) {
  for (Space space : {Space::Cluster, Space::Local, Space::Param})
    if (address >> 32 == windowOf(space) >> 32)
      return space;
  return Space::Global;
}

/// `alignment` is a power of two.
Place locate(Warp &warp, unsigned lane, Space space, uint64_t address, uint64_t bytes, uint32_t alignment);

inline Place locate(Warp &warp, unsigned lane, const Address &address, uint64_t bytes, uint32_t alignment) {
  return locate(warp, lane, address.space, address.of(warp, lane), bytes, alignment);
}

/// As `locate`, for an address that must be in shared memory.
Place locateShared(Warp &warp, unsigned lane, const Address &address, uint64_t bytes, uint32_t alignment);

/// The block of the warp's cluster with the given rank, which must not have exited.
Block &blockOfRank(Warp &warp, uint64_t rank);

} // namespace tile::sim
