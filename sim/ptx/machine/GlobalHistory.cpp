#include "sim/ptx/machine/GlobalHistory.h"

#include "sim/ptx/machine/Cluster.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

using enum GlobalHistory::Kind;

constexpr std::array kNames{"load", "store", "strong load", "strong store", "reduction", "atomic"};

/// Plain stores do not conflict with each other, since a scatter may send several elements to one place.
bool conflicts(GlobalHistory::Kind earlier, const GlobalHistory::Use &use) {
  if (use.keepsValue && (earlier == Store || earlier == StrongStore))
    return false;
  GlobalHistory::Kind first = std::min(earlier, use.kind), second = std::max(earlier, use.kind);
  return first == Load ? second != Load && second != StrongLoad : first == Store && second != Store;
}

/// Until it has waited, a warp of a launch that starts early may only read what the launches before it do not write.
void followLaunches(const Warp &warp, GlobalHistory::Kind kind, uint64_t address, uint64_t bytes) {
  constexpr uint64_t granule = 64;
  const LaunchConfig &config = warp.launch.config;
  bool writes = kind != Load && kind != StrongLoad, isEarly = config.startsEarly && !warp.hasAwaitedLaunches;
  for (uint64_t end = address + bytes; config.written && (writes || isEarly) && address < end;) {
    uint64_t piece = std::min(end - address, granule - address % granule);
    uint64_t mask = ~uint64_t(0) >> (granule - piece) << address % granule;
    auto known = config.written->find(address / granule);
    if (isEarly && (writes || (known != config.written->end() && (known->second & mask))))
      warp.fail(Fault::GlobalRace,
                fmt::format("no griddepcontrol.wait orders this {} at {:#x} after the earlier launches", kNames[kind],
                            address));
    if (writes)
      (*config.written)[address / granule] |= mask;
    address += piece;
  }
}

} // namespace

bool GlobalHistory::knows(const Warp &warp, const Record &record) {
  const Clock *clock = record.cluster == warp.block.cluster.number ? &warp.clock : warp.clock.ofOther(record.cluster);
  return clock && clock->seen(record.agent) >= record.time;
}

GlobalHistory::Allocation &GlobalHistory::allocationAt(const Warp &warp, uint64_t address) {
  for (Allocation &allocation : allocations)
    if (allocation.range.holds(address, 1))
      return allocation;
  return allocations.emplace_back(Allocation{warp.launch.memory.nearest(address)});
}

void GlobalHistory::touch(const Warp &warp, const Use &use, const std::byte *start, uint64_t bytes, bool isRecorded) {
  followLaunches(warp, use.kind, std::bit_cast<uint64_t>(start), bytes);
  serial += use.kind >= StrongLoad;
  for (uint64_t address = std::bit_cast<uint64_t>(start), end = address + bytes; address < end;) {
    Allocation &allocation = allocationAt(warp, address);
    std::vector<uint32_t> &latest = allocation.latest[use.kind];
    if (latest.empty())
      latest.resize((allocation.range.size + kGranule - 1) / kGranule);
    uint64_t offset = address - allocation.range.begin;
    uint64_t piece = std::min({end - address, kGranule - offset % kGranule, allocation.range.size - offset});
    uint64_t mask = ~uint64_t(0) >> (kGranule - piece) << offset % kGranule;
    check(warp, use, allocation, offset / kGranule, mask);
    if (isRecorded)
      record(warp, use, latest[offset / kGranule], mask);
    address += piece;
  }
}

void GlobalHistory::check(const Warp &warp, const Use &use, const Allocation &allocation, uint64_t granule,
                          uint64_t bytes) const {
  for (unsigned kind = 0; kind < kKinds; ++kind) {
    if (allocation.latest[kind].empty() || !conflicts(Kind(kind), use))
      continue;
    for (uint32_t at = allocation.latest[kind][granule]; at; at = records[at].next) {
      const Record &earlier = records[at];
      if (!(earlier.bytes & bytes) || knows(warp, earlier) ||
          (kind >= StrongStore && wasObserved(warp, earlier, allocation, granule)))
        continue;
      uint64_t offset = granule * kGranule + std::countr_zero(earlier.bytes & bytes);
      warp.fail(Fault::GlobalRace,
                fmt::format("nothing orders this {} at {:#x} (byte {} of an allocation of {}) after an earlier {}",
                            kNames[use.kind], allocation.range.begin + offset, offset, allocation.range.size,
                            kNames[kind]),
                warp.block.cluster.describe(earlier.cluster, earlier.warp, earlier.pc));
    }
  }
}

bool GlobalHistory::wasObserved(const Warp &warp, const Record &write, const Allocation &allocation,
                                uint64_t granule) const {
  for (Kind kind : {StrongLoad, Exchange})
    for (uint32_t at = allocation.latest[kind].empty() ? 0 : allocation.latest[kind][granule]; at;
         at = records[at].next)
      if (const Record &read = records[at]; read.serial > write.serial && read.bytes & write.bytes && knows(warp, read))
        return true;
  return false;
}

void GlobalHistory::record(const Warp &warp, const Use &use, uint32_t &latest, uint64_t bytes) {
  // Only the last few are looked at, since a warp mostly comes back to what it touched last.
  constexpr unsigned kRecordsSearched = 4;
  uint32_t cluster = warp.block.cluster.number, place = 0;
  for (uint32_t at = latest, searched = 0; at && searched < kRecordsSearched; at = records[at].next, ++searched) {
    Record &earlier = records[at];
    bool isOwn = earlier.cluster == cluster && earlier.agent == use.agent;
    if (isOwn && earlier.time == use.time && use.kind < StrongLoad) {
      earlier.bytes |= bytes;
      return;
    }
    // Whatever races with an access races with a later one of its kind too. Strong ones stay, for `wasObserved`.
    if (isOwn || (use.kind < StrongLoad && knows(warp, earlier)))
      earlier.bytes &= ~bytes;
    place = earlier.bytes ? place : at;
  }
  if (!place && records[latest].depth < kMostRecords) {
    records.push_back({.next = latest, .depth = records[latest].depth + 1u});
    latest = records.size() - 1;
  }
  Record &target = records[place ? place : latest];
  target = {bytes, target.next, serial, cluster, use.time, warp.pc, target.depth, use.agent, warp.numberInCluster()};
}

void GlobalRuns::finish() {
  if (start != end)
    warp.launch.globalHistory.touch(warp, use, start, end - start);
  start = end;
}

} // namespace tile::sim
