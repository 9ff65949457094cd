#pragma once

// Synchronisation through memory, as the PTX memory model defines it.
//
// A release leaves the warp's Clock at an address, and an acquire of that address joins it. A fence and a later relaxed
// write also make a release, and a relaxed read and a later fence an acquire. A clock holds what barriers have taught
// the warp, so one thread's fence and atomic publish the stores of all who met it at a barrier. The two sides
// synchronise only if each lies in the other's scope.

#include "sim/ptx/machine/Clock.h"

#include <array>
#include <map>
#include <optional>

namespace tile::sim {

class Warp;

/// `.sys` is `Gpu` here.
enum class MemoryScope : uint8_t { Block, Cluster, Gpu };
constexpr unsigned kScopes = 3;

/// The modifiers of a load, a store, an atomic or a fence.
struct Ordering {
  /// Anything but `.weak`.
  bool strong = false;
  bool acquires = false, releases = false;
  MemoryScope scope = MemoryScope::Gpu;
};

/// A warp's halves of releases and acquires, by scope.
struct Fences {
  /// What it knew at its last fence of at least that scope.
  std::array<std::optional<GridClock>, kScopes> released;
  /// What its relaxed reads have found, and such a fence will teach it.
  std::array<GridClock, kScopes> observed;
};

/// What has been released at each address, which is a host pointer.
class Releases {
public:
  /// Call these for each strong access. An atomic reads first.
  void read(Warp &warp, const void *address, const Ordering &ordering) const;
  /// An atomic adds to what earlier writes released there, and a store replaces it.
  void write(Warp &warp, const void *address, const Ordering &ordering, bool isAtomic);

private:
  /// A scope, and the number of the block or the cluster that has it.
  using Audience = std::pair<MemoryScope, uint64_t>;
  static Audience audienceOf(const Warp &warp, unsigned scope);

  std::map<const void *, std::map<Audience, GridClock>> byAddress;
};

void fence(Warp &warp, const Ordering &ordering);

} // namespace tile::sim
