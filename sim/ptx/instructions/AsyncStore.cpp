// st.async. The bytes move at once, and count as being written until the phase of their mbarrier has been waited for.

#include "sim/ptx/instructions/MemoryModifiers.h"

#include <cstring>

namespace tile::sim {
namespace {

Action decodeStore(Decoder &d) {
  d.accept("weak");
  d.require("mbarrier::complete_tx::bytes");
  Space space = d.space();
  unsigned count = acceptVectorLength(d);
  Type type = d.type();
  uint32_t elementBytes = bitsOf(type) / 8, bytes = count * elementBytes;
  if ((space != Space::Cluster && space != Space::Generic) || elementBytes < 4 || bytes > 16)
    d.fail("expected .shared::cluster, and up to 16 bytes in elements of 32 or 64 bits");
  Address target = d.address(space);
  std::vector<Register> sources;
  for (const Operand &element : d.vector(count))
    sources.push_back(d.source(element, type));
  Address signalled = d.address(space);
  return [=](Warp &warp, LaneMask active) {
    for (unsigned lane : LanesOf(active)) {
      Place place = locateShared(warp, lane, target, bytes, bytes), signal = locateShared(warp, lane, signalled, 8, 8);
      if (place.owner != signal.owner)
        warp.fail(Fault::Misuse, "the mbarrier must be in the same block as the destination");
      Access write = place.owner->mbarrierAt(signal.offset).startWrite(warp, bytes);
      place.owner->shared.touch(warp, warp.clock, write, place.offset, bytes);
      for (Register source : sources) {
        uint64_t value = warp.get(source, lane);
        std::memcpy(place.data, &value, elementBytes);
        place.data += elementBytes;
      }
      warp.launch.counters.sharedBytesWritten += bytes;
    }
  };
}

} // namespace

Family asyncStoreInstructions() { return {{"st.async", decodeStore}}; }

} // namespace tile::sim
