#include "sim/ptx/instructions/MemoryModifiers.h"

#include <cstring>

namespace tile::sim {
namespace {

constexpr unsigned kWidestAccess = 16;

/// What one lane moves.
struct Shape {
  explicit Shape(Decoder &d) : count(acceptVectorLength(d)), type(d.type()), elementBytes(bitsOf(type) / 8) {
    if (bytes() > kWidestAccess || !bytes())
      d.fail("sm_90 accesses 1 to 16 bytes at a time");
  }

  unsigned bytes() const { return count * elementBytes; }

  unsigned count;
  Type type;
  unsigned elementBytes;
};

/// A memcpy of a size that is known only at run time would be a call.
void copyElement(void *target, const void *source, unsigned bytes) {
  switch (bytes) {
  case 1:
    std::memcpy(target, source, 1);
    break;
  case 2:
    std::memcpy(target, source, 2);
    break;
  case 4:
    std::memcpy(target, source, 4);
    break;
  default:
    std::memcpy(target, source, 8);
  }
}

Action decodeLoad(Decoder &d) {
  Ordering ordering = acceptOrdering(d);
  Space space = d.space();
  d.accept("nc");
  Shape shape(d);
  std::vector<Register> results;
  for (const Operand &element : d.vector(shape.count))
    results.push_back(d.destination(element, shape.type, Decoder::OrWider));
  Address address = d.address(space);
  ignoreCacheHints(d);
  return [=](Warp &warp, LaneMask active) {
    Traffic traffic;
    GlobalRuns runs(warp, ordering.strong ? GlobalHistory::StrongLoad : GlobalHistory::Load);
    for (unsigned lane : LanesOf(active)) {
      Place place = locate(warp, lane, address, shape.bytes(), shape.bytes());
      traffic.add(place, lane);
      if (ordering.strong)
        warp.launch.releases.read(warp, place.data, orderingAt(place, ordering));
      if (place.owner)
        place.owner->shared.touch(warp, warp.clock,
                                  Access::by(warp, ordering.strong ? Access::AtomicRead : Access::Read, lane),
                                  place.offset, shape.bytes());
      else if (place.space == Space::Global)
        runs.add(place.data, shape.bytes());
      for (Register result : results) {
        uint64_t value = 0;
        copyElement(&value, place.data, shape.elementBytes);
        warp.set(result, lane, isSigned(shape.type) ? signExtend(value, 8 * shape.elementBytes) : value);
        place.data += shape.elementBytes;
      }
    }
    runs.finish();
    traffic.count(warp.launch.counters, shape.bytes(), false);
    if (ordering.strong)
      warp.poll();
  };
}

Action decodeStore(Decoder &d) {
  Ordering ordering = acceptOrdering(d);
  Space space = d.space();
  Shape shape(d);
  Address address = d.address(space);
  std::vector<Register> sources;
  for (const Operand &element : d.vector(shape.count))
    sources.push_back(d.source(element, shape.type, Decoder::OrWider));
  ignoreCacheHints(d);
  return [=](Warp &warp, LaneMask active) {
    Traffic traffic;
    GlobalRuns runs(warp, ordering.strong ? GlobalHistory::StrongStore : GlobalHistory::Store);
    for (unsigned lane : LanesOf(active)) {
      Place place = locate(warp, lane, address, shape.bytes(), shape.bytes());
      if (place.space == Space::Param)
        warp.fail(Fault::Misuse, "a kernel's parameters cannot be written");
      traffic.add(place, lane);
      std::byte staged[kWidestAccess], *target = staged;
      for (Register source : sources) {
        uint64_t value = warp.get(source, lane);
        copyElement(target, &value, shape.elementBytes);
        target += shape.elementBytes;
      }
      if (place.space == Space::Global)
        runs.add(place.data, shape.bytes(), std::memcmp(place.data, staged, shape.bytes()) == 0);
      if (place.owner)
        place.owner->shared.store(warp, Access::by(warp, ordering.strong ? Access::Atomic : Access::Write, lane),
                                  place.offset, staged, shape.bytes());
      else
        std::memcpy(place.data, staged, shape.bytes());
      if (ordering.strong)
        warp.launch.releases.write(warp, place.data, orderingAt(place, ordering), /*isAtomic=*/false);
    }
    runs.finish();
    traffic.count(warp.launch.counters, shape.bytes(), true);
    ++warp.launch.progress;
  };
}

/// A prefetch never faults, whatever its address.
Action decodePrefetch(Decoder &d) {
  Space space = d.space();
  d.acceptOneOf({"L1", "L2", "tensormap"});
  d.address(space);
  ignoreCacheHints(d);
  return [](Warp &, LaneMask) {};
}

/// A cache policy is opaque, and only ever a hint.
Action decodeCreatePolicy(Decoder &d) {
  d.require("fractional");
  while (d.acceptPrefix("L2::evict_")) {
  }
  d.destination(d.type({Type::B64}));
  if (d.hasOperand())
    d.source(Type::F32);
  return [](Warp &, LaneMask) {};
}

} // namespace

Family loadStoreInstructions() {
  return {{"ld", decodeLoad},
          {"ldu", decodeLoad},
          {"st", decodeStore},
          {"prefetch", decodePrefetch},
          {"createpolicy", decodeCreatePolicy}};
}

} // namespace tile::sim
