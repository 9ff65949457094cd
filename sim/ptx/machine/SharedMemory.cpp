#include "sim/ptx/machine/SharedMemory.h"

#include "sim/ptx/machine/Cluster.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::sim {
namespace {

uint16_t byteMask(uint32_t offset, uint32_t bytes) { return ((1u << bytes) - 1) << offset % SharedMemory::kChunk; }

bool isOrdered(const Access &earlier, const Access &access, const Clock &known) {
  if (known.seen(earlier.agent) < earlier.time)
    return false;
  // A warp has one clock, which ticks whenever its lanes synchronise. Between ticks, a lane sees only its own stores.
  bool sameTick = earlier.agent == access.agent && earlier.time == access.time;
  return !sameTick || !earlier.writes() || earlier.lane == access.lane;
}

bool conflicts(const Access &earlier, const Access &access) {
  auto isAtomic = [](const Access &either) {
    return either.kind == Access::Atomic || either.kind == Access::AtomicRead;
  };
  if (isAtomic(earlier) && isAtomic(access))
    return false;
  return access.kind != Access::Rewrite && (earlier.writes() || access.writes());
}

/// Whether an access leaves nothing of an earlier one that a later check could need.
bool supersedes(const Access &access, const Access &earlier) {
  if (access.writes() && access.kind != Access::Atomic)
    return true;
  return access.agent == earlier.agent && access.kind == earlier.kind;
}

std::string_view describeKind(Access::Kind kind) {
  switch (kind) {
  case Access::Read:
  case Access::AtomicRead:
    return "load";
  case Access::Rewrite:
  case Access::Write:
    return "store";
  case Access::BarrierUse:
    return "mbarrier operation";
  case Access::AsyncRead:
    return "asynchronous read";
  case Access::Atomic:
    return "atomic";
  case Access::BarrierInit:
    return "mbarrier.init or .inval";
  case Access::CopyWrite:
  case Access::AsyncWrite:
    return "asynchronous write";
  }
  return "access";
}

} // namespace

Access Access::by(const Warp &warp, Kind kind, unsigned lane) {
  Access access = onBehalfOf(warp, kind, warp.agent, warp.now());
  access.lane = lane;
  return access;
}

Access Access::onBehalfOf(const Warp &warp, Kind kind, Agent agent, Time time) {
  return {time, warp.pc, agent, 0, warp.numberInCluster(), kWholeWarp, kind};
}

SharedMemory::SharedMemory(Block &owner, uint32_t end)
    : end(end), owner(owner), data(end), histories((end + kChunk - 1) / kChunk) {}

void SharedMemory::reset() {
  std::ranges::fill(data, kPoison);
  for (History &history : histories)
    history.clear();
}

void SharedMemory::touchChunk(const Warp &warp, const Clock &known, const Access &access, uint32_t chunk) {
  History &history = histories[chunk];
  auto sawRewrite = [&](uint16_t bytes) {
    for (const Access &other : history)
      if (other.kind == Access::Rewrite && known.seen(other.agent) >= other.time)
        bytes &= ~other.bytes;
    return bytes == 0;
  };
  Access *reusable = nullptr;
  for (Access &earlier : history) {
    if (uint16_t overlap = earlier.bytes & access.bytes) {
      if (conflicts(earlier, access) && !isOrdered(earlier, access, known) && (access.writes() || !sawRewrite(overlap)))
        reportConflict(warp, earlier, access, chunk);
      if (access.kind == Access::AsyncRead && (earlier.kind == Access::Write || earlier.kind == Access::Atomic) &&
          known.fenced(earlier.agent) < earlier.time)
        warp.fail(
            Fault::MissingFence,
            fmt::format(
                "shared address {:#x} is read through the async proxy, with no fence.proxy.async since it was stored",
                chunk * kChunk + std::countr_zero(overlap)),
            owner.cluster.describe(earlier));
      if (supersedes(access, earlier))
        earlier.bytes &= ~overlap;
    }
    bool sameRead =
        !access.writes() && earlier.kind == access.kind && earlier.agent == access.agent && earlier.time == access.time;
    if (sameRead || (!earlier.bytes && !reusable))
      reusable = &earlier;
  }
  if (!reusable)
    return history.push_back(access);
  uint16_t kept = reusable->bytes;
  *reusable = access;
  reusable->bytes |= kept;
  while (!history.back().bytes)
    history.pop_back();
}

void SharedMemory::touch(const Warp &warp, const Clock &known, Access access, uint32_t offset, uint32_t bytes) {
  while (bytes) {
    uint32_t piece = std::min(bytes, kChunk - offset % kChunk);
    access.bytes = byteMask(offset, piece);
    touchChunk(warp, known, access, offset / kChunk);
    offset += piece;
    bytes -= piece;
  }
}

void SharedMemory::store(const Warp &warp, Access access, uint32_t offset, const void *value, uint32_t bytes) {
  access.bytes = byteMask(offset, bytes);
  if (std::memcmp(at(offset), value, bytes) == 0) {
    uint16_t fresh = access.bytes;
    for (const Access &earlier : histories[offset / kChunk])
      if (earlier.kind == access.kind && !isOrdered(earlier, access, warp.clock))
        fresh &= ~earlier.bytes;
    if (!fresh)
      access.kind = Access::Rewrite;
  }
  touchChunk(warp, warp.clock, access, offset / kChunk);
  std::memcpy(at(offset), value, bytes);
}

void SharedMemory::reportConflict(const Warp &warp, const Access &earlier, const Access &access, uint32_t chunk) const {
  std::string where =
      fmt::format("shared address {:#x}{}", chunk * kChunk + std::countr_zero<uint16_t>(earlier.bytes & access.bytes),
                  &owner == &warp.block ? "" : " of " + owner.name());
  std::string related = owner.cluster.describe(earlier);
  if (earlier.isAsync())
    warp.fail(Fault::InFlight,
              fmt::format("this {} touches {} before an earlier {} of it is known to be complete",
                          describeKind(access.kind), where, describeKind(earlier.kind)),
              related);
  std::string lanes;
  if (earlier.agent == access.agent)
    lanes = fmt::format(" (by lanes {} and {} of one warp, which need a bar.warp.sync)", access.lane, earlier.lane);
  warp.fail(Fault::Race,
            fmt::format("nothing orders this {} at {} after an earlier {}{}", describeKind(access.kind), where,
                        describeKind(earlier.kind), lanes),
            related);
}

void SharedMemory::checkQuiet(const Warp &lastWarp, const Clock &known) const {
  for (const History &history : histories)
    for (const Access &access : history) {
      // The hardware holds a block for its cp.async, which pipelines leave unfinished when they fetch past the end.
      if (!access.bytes || known.seen(access.agent) >= access.time || access.kind == Access::CopyWrite ||
          access.kind == Access::Rewrite)
        continue;
      bool foreign = access.warp / owner.warps.size() != owner.rank;
      lastWarp.fail(access.isAsync() || !foreign ? Fault::InFlight : Fault::Race,
                    fmt::format("{} exits without waiting for this {} in its shared memory{}", owner.name(),
                                describeKind(access.kind), foreign ? " by another block" : ""),
                    owner.cluster.describe(access));
    }
}

unsigned countBankConflicts(const Lanes<uint32_t> &offsets, LaneMask active, unsigned bytes) {
  // One pass serves 128 bytes, so wide accesses go by half or quarter warps, and each covers adjacent banks.
  unsigned unit = std::max(bytes, 4u), lanesPerPass = 128 / unit, unitShift = std::countr_zero(unit), extra = 0;
  for (unsigned first = 0; first < kWarpSize; first += lanesPerPass) {
    Lanes<uint8_t> depth{};
    std::array<Lanes<uint32_t>, kWarpSize> units;
    unsigned deepest = 1;
    for (unsigned lane : LanesOf(active & lowBits(kAllLanes, lanesPerPass) << first)) {
      uint32_t number = offsets[lane] >> unitShift, bank = number & (lanesPerPass - 1);
      auto *last = units[bank].begin() + depth[bank];
      if (std::find(units[bank].begin(), last, number) != last)
        continue;
      *last = number;
      deepest = std::max<unsigned>(deepest, ++depth[bank]);
    }
    extra += deepest - 1;
  }
  return extra;
}

} // namespace tile::sim
