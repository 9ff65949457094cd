#include "sim/ptx/machine/Memory.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

[[noreturn, gnu::noinline]] void failBounds(const Warp &warp, unsigned lane, std::string_view space, uint64_t address,
                                            uint64_t bytes, uint64_t begin, uint64_t end) {
  std::string valid =
      begin == end ? "there is no such memory"
                   : fmt::format("the nearest valid range is {:#x} to {:#x} ({} bytes), and this is at offset {}",
                                 begin, end, end - begin, int64_t(address - begin));
  warp.fail(Fault::OutOfBounds,
            fmt::format("lane {} accesses {} bytes at {} address {:#x}; {}", lane, bytes, space, address, valid));
}

Place locateGlobal(Warp &warp, unsigned lane, uint64_t address, uint64_t bytes) {
  GlobalMemory::Range &range = warp.launch.recentRange;
  if (!range.holds(address, bytes)) {
    range = warp.launch.memory.nearest(address);
    if (!range.holds(address, bytes))
      failBounds(warp, lane, "global", address, bytes, range.begin, range.begin + range.size);
  }
  return {std::bit_cast<std::byte *>(address)};
}

Place locateInCluster(Warp &warp, unsigned lane, Space space, uint32_t address, uint64_t bytes) {
  uint32_t rank = address >> Block::kRankShift, offset = lowBits(address, Block::kRankShift);
  bool own = rank == warp.block.rank;
  if (!warp.block.shared.holds(offset, bytes) || (!own && space == Space::Shared)) {
    uint64_t window = (space == Space::Shared ? warp.block.rank : rank) << Block::kRankShift;
    failBounds(warp, lane, "shared", address, bytes, window + Kernel::kSharedBase, window + warp.block.shared.end);
  }
  Block &owner = own ? warp.block : blockOfRank(warp, rank);
  return {owner.shared.at(offset), Space::Shared, &owner, offset};
}

} // namespace

void GlobalMemory::add(const void *data, size_t bytes) {
  uint64_t &size = sizes[std::bit_cast<uint64_t>(data)];
  size = std::max<uint64_t>(size, bytes);
}

void GlobalMemory::remove(const void *data) { sizes.erase(std::bit_cast<uint64_t>(data)); }

GlobalMemory::Range GlobalMemory::nearest(uint64_t address) const {
  auto after = sizes.upper_bound(address);
  if (after == sizes.begin())
    return {};
  --after;
  return {after->first, after->second};
}

Block &blockOfRank(Warp &warp, uint64_t rank) {
  auto &blocks = warp.block.cluster.blocks;
  if (rank >= blocks.size())
    warp.fail(Fault::OutOfBounds, fmt::format("there is no block of rank {} in a cluster of {}", rank, blocks.size()));
  if (!blocks[rank]->liveWarps)
    warp.fail(Fault::Race,
              fmt::format("the shared memory of {} is accessed after that block has exited", blocks[rank]->name()));
  return *blocks[rank];
}

Place locate(Warp &warp, unsigned lane, Space space, uint64_t address, uint64_t bytes, uint32_t alignment) {
  if (space == Space::Generic) {
    space = spaceOf(address);
    address -= windowOf(space);
  }
  if (address & (alignment - 1))
    warp.fail(Fault::Misaligned,
              fmt::format("lane {} uses the address {:#x}, which is not a multiple of {}", lane, address, alignment));
  if (space == Space::Global)
    return locateGlobal(warp, lane, address, bytes);
  if (space == Space::Shared || space == Space::Cluster)
    return locateInCluster(warp, lane, space, address, bytes);

  bool isLocal = space == Space::Local;
  GlobalMemory::Range range{0, isLocal ? warp.launch.kernel.localBytes : warp.launch.arguments.size()};
  if (!range.holds(address, bytes))
    failBounds(warp, lane, isLocal ? "local" : "parameter", address, bytes, 0, range.size);
  if (isLocal)
    return {warp.local.data() + lane * range.size + address, space};
  // Instructions that write refuse this space.
  return {const_cast<std::byte *>(warp.launch.arguments.data()) + address, space};
}

Place locateShared(Warp &warp, unsigned lane, const Address &address, uint64_t bytes, uint32_t alignment) {
  Place place = locate(warp, lane, address, bytes, alignment);
  if (!place.owner)
    warp.fail(Fault::OutOfBounds, fmt::format("the address {:#x} is not in shared memory", address.of(warp, lane)));
  return place;
}

} // namespace tile::sim
