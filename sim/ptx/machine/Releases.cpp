#include "sim/ptx/machine/Releases.h"

#include "sim/ptx/machine/Cluster.h"

#include <utility>

namespace tile::sim {

Releases::Audience Releases::audienceOf(const Warp &warp, unsigned scope) {
  const Cluster &cluster = warp.block.cluster;
  std::array<uint64_t, kScopes> numbers{cluster.number * cluster.blocks.size() + warp.block.rank, cluster.number, 0};
  return {MemoryScope(scope), numbers[scope]};
}

void Releases::read(Warp &warp, const void *address, const Ordering &ordering) const {
  auto audiences = byAddress.find(address);
  if (audiences == byAddress.end())
    return;
  for (unsigned scope = 0; scope <= unsigned(ordering.scope); ++scope) {
    auto found = audiences->second.find(audienceOf(warp, scope));
    if (found == audiences->second.end())
      continue;
    if (ordering.acquires)
      warp.clock.join(found->second, warp.block.cluster.number);
    else
      warp.fences.observed[scope].join(found->second);
  }
}

void Releases::write(Warp &warp, const void *address, const Ordering &ordering, bool isAtomic) {
  if (!isAtomic)
    byAddress.erase(address);
  std::optional<GridClock> now;
  if (ordering.releases) {
    now = warp.clock.forGrid(warp.block.cluster.number);
    warp.tick();
  }
  for (unsigned scope = 0; scope <= unsigned(ordering.scope); ++scope)
    if (const std::optional<GridClock> &known = now ? now : warp.fences.released[scope])
      byAddress[address][audienceOf(warp, scope)].join(*known);
}

void fence(Warp &warp, const Ordering &ordering) {
  unsigned scopes = unsigned(ordering.scope) + 1;
  for (unsigned scope = 0; ordering.acquires && scope < scopes; ++scope)
    warp.clock.join(std::exchange(warp.fences.observed[scope], {}), warp.block.cluster.number);
  if (ordering.releases) {
    std::fill_n(warp.fences.released.begin(), scopes, warp.clock.forGrid(warp.block.cluster.number));
    warp.tick();
  }
}

} // namespace tile::sim
