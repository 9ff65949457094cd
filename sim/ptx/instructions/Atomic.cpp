#include "sim/ptx/instructions/FloatCodec.h"
#include "sim/ptx/instructions/MemoryModifiers.h"

#include <cstring>

namespace tile::sim {
namespace {

enum class Operation : uint8_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

uint64_t combineFloats(Operation operation, Type type, uint64_t old, uint64_t value, bool flushes) {
  FloatCodec codec(type);
  codec.flushes = flushes;
  uint64_t result = 0;
  for (unsigned shift = 0; shift < bitsOf(type); shift += codec.bits) {
    double a = codec.read(old >> shift), b = codec.read(value >> shift);
    result |= codec.write(operation == Operation::Add ? a + b : floatExtreme(a, b, operation == Operation::Max, false))
              << shift;
  }
  return result;
}

uint64_t combineIntegers(Operation operation, Type type, uint64_t old, uint64_t value, uint64_t replacement) {
  bool below = isSigned(type) ? signExtend(old, bitsOf(type)) < signExtend(value, bitsOf(type)) : old < value;
  switch (operation) {
  case Operation::Add:
    return old + value;
  case Operation::Min:
    return below ? old : value;
  case Operation::Max:
    return below ? value : old;
  case Operation::And:
    return old & value;
  case Operation::Or:
    return old | value;
  case Operation::Xor:
    return old ^ value;
  case Operation::Increment:
    return below ? old + 1 : 0;
  case Operation::Decrement:
    return old == 0 || old > value ? value : old - 1;
  case Operation::Exchange:
    return value;
  case Operation::CompareAndSwap:
    return old == value ? replacement : old;
  }
  return old;
}

/// Gives the old value and the new.
std::pair<uint64_t, uint64_t> update(const Place &place, Operation operation, Type type, uint64_t value,
                                     uint64_t replacement = 0) {
  uint64_t old = 0;
  std::memcpy(&old, place.data, bitsOf(type) / 8);
  // Global f32 atomics flush subnormals; shared ones do not.
  uint64_t result = isFloat(type) ? combineFloats(operation, type, old, value, type == Type::F32 && !place.owner)
                                  : combineIntegers(operation, type, old, value, replacement);
  std::memcpy(place.data, &result, bitsOf(type) / 8);
  return {old, result};
}

template <bool kReturnsOld> Action decodeAtomic(Decoder &d) {
  Ordering ordering = acceptOrdering(d);
  Space space = d.space();
  auto operation = Operation(d.requireOneOf({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"}));
  d.accept("noftz");
  unsigned count = acceptVectorLength(d);
  Type type = d.type();
  unsigned elementBytes = bitsOf(type) / 8, bytes = count * elementBytes;
  if ((isFloat(type) && operation > Operation::Max) || elementBytes < 2 || bytes > 16)
    d.fail("this type is not supported here");
  std::vector<Register> results, values;
  if (kReturnsOld)
    for (const Operand &element : d.vector(count))
      results.push_back(d.destination(element, type));
  Address address = d.address(space);
  for (const Operand &element : d.vector(count))
    values.push_back(d.source(element, type));
  Register replacement = operation == Operation::CompareAndSwap ? d.source(type) : values[0];
  ignoreCacheHints(d);

  return [=](Warp &warp, LaneMask active) {
    Traffic traffic;
    GlobalRuns runs(warp, kReturnsOld ? GlobalHistory::Exchange : GlobalHistory::Reduction);
    bool changed = false;
    for (unsigned lane : LanesOf(active)) {
      Place place = locate(warp, lane, address, bytes, bytes);
      if (place.space != Space::Global && place.space != Space::Shared)
        warp.fail(Fault::Misuse, "atomics work on global and shared memory alone");
      traffic.add(place, lane);
      if (kReturnsOld)
        warp.launch.releases.read(warp, place.data, orderingAt(place, ordering));
      if (place.owner)
        place.owner->shared.touch(warp, warp.clock, Access::by(warp, Access::Atomic, lane), place.offset, bytes);
      else
        runs.add(place.data, bytes);
      warp.launch.releases.write(warp, place.data, orderingAt(place, ordering), /*isAtomic=*/true);
      for (unsigned i = 0; i < count; ++i, place.data += elementBytes) {
        auto [old, result] = update(place, operation, type, warp.get(values[i], lane), warp.get(replacement, lane));
        changed |= result != old;
        if (kReturnsOld)
          warp.set(results[i], lane, old);
      }
    }
    runs.finish();
    traffic.count(warp.launch.counters, bytes, true);
    if (changed)
      ++warp.launch.progress;
    else if (kReturnsOld)
      warp.poll();
  };
}

} // namespace

void addToGlobal(Type type, std::byte *target, const std::byte *source, uint32_t bytes) {
  for (uint32_t at = 0, step = bitsOf(type) / 8; at < bytes; at += step) {
    uint64_t value = 0;
    std::memcpy(&value, source + at, step);
    update({target + at}, Operation::Add, type, value);
  }
}

Family atomicInstructions() { return {{"atom", decodeAtomic<true>}, {"red", decodeAtomic<false>}}; }

} // namespace tile::sim
