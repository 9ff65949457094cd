// cp.async. The bytes move at once, but count as being written until a wait or an mbarrier says that they are there.

#include "sim/ptx/instructions/MemoryModifiers.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::sim {
namespace {

Action decodeCopy(Decoder &d) {
  bool bypassesL1 = d.requireOneOf({"ca", "cg"});
  if (d.space() != Space::Shared || d.space() != Space::Global)
    d.fail("expected .shared.global");
  Address target = d.address(Space::Shared), source = d.address(Space::Global);
  int64_t bytes = d.literal();
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    d.fail("the size must be 16, or with .ca 4 or 8");
  bool hinted = d.accept("L2::cache_hint");
  std::optional<Register> sourceBytes;
  Predicate ignoresSource{0, kAllLanes};
  if (d.operandsLeft() > hinted) {
    if (d.isPredicate(d.peek()))
      ignoresSource = d.predicate();
    else
      sourceBytes = d.source(Type::U32);
  }
  if (hinted)
    d.source(Type::B64);
  ignoreCacheHints(d);

  return [=](Warp &warp, LaneMask active) {
    Access write = Access::onBehalfOf(warp, Access::CopyWrite, warp.copies.agent, ++warp.copies.issued);
    Traffic traffic;
    GlobalRuns runs(warp, {GlobalHistory::Load, write.agent, write.time});
    for (unsigned lane : LanesOf(active)) {
      uint64_t present = warp.get(ignoresSource) >> lane & 1 ? 0 : sourceBytes ? warp.get(*sourceBytes, lane) : bytes;
      if (present > bytes)
        warp.fail(Fault::Misuse, fmt::format("lane {} takes {} source bytes for a copy of {}", lane, present, bytes));
      std::byte staged[16] = {};
      if (present) {
        const std::byte *data = locate(warp, lane, source, present, bytes).data;
        std::memcpy(staged, data, present);
        runs.add(data, present);
      }
      warp.launch.counters.globalBytesRead += present;
      Place place = locateShared(warp, lane, target, bytes, bytes);
      place.owner->shared.store(warp, write, place.offset, staged, bytes);
      traffic.add(place, lane);
    }
    runs.finish();
    traffic.count(warp.launch.counters, bytes, true);
  };
}

void waitForCopies(Warp &warp, LaneMask active, unsigned pending) {
  warp.copies.wait(active, pending);
  warp.clock.learn(warp.copies.agent, warp.copies.completed);
}

Action decodeCommit(Decoder &) {
  return [](Warp &warp, LaneMask active) { warp.copies.commit(active); };
}

Action decodeWaitGroup(Decoder &d) {
  return [pending = d.literal()](Warp &warp, LaneMask active) { waitForCopies(warp, active, pending); };
}

Action decodeWaitAll(Decoder &) {
  return [](Warp &warp, LaneMask active) {
    warp.copies.commit(active);
    waitForCopies(warp, active, 0);
  };
}

} // namespace

Family asyncCopyInstructions() {
  return {{"cp.async", decodeCopy},
          {"cp.async.commit_group", decodeCommit},
          {"cp.async.wait_group", decodeWaitGroup},
          {"cp.async.wait_all", decodeWaitAll}};
}

} // namespace tile::sim
