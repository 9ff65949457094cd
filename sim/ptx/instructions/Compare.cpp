#include "sim/ptx/instructions/FloatCodec.h"

#include <cmath>

namespace tile::sim {
namespace {

/// A comparison is the set of relations for which it holds.
enum Relation : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

unsigned decodeRelations(Decoder &d) {
  if (std::optional<unsigned> position = d.acceptOneOf({"lo", "ls", "hi", "hs"}))
    return std::array<unsigned, 4>{Less, Less | Equal, Greater, Greater | Equal}[*position];
  // In the order of the sets that they stand for.
  return 1 +
         d.requireOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
}

template <class T> bool holds(unsigned relations, T a, T b) {
  return relations & (a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered);
}

/// Packs bytes of 0 or 1 into a mask, eight at a time.
LaneMask toMask(const Lanes<uint8_t> &truths) {
  LaneMask mask = 0;
  for (unsigned shift = 0; uint64_t eight : std::bit_cast<std::array<uint64_t, 4>>(truths)) {
    mask |= LaneMask(eight * 0x0102040810204080 >> 56) << shift;
    shift += 8;
  }
  return mask;
}

template <class T> LaneMask compare(Warp &warp, Register a, Register b, unsigned relations) {
  Lanes<uint8_t> truths;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    truths[lane] = holds(relations, fromStorage<T>(warp.lanes<StorageOf<T>>(a)[lane]),
                         fromStorage<T>(warp.lanes<StorageOf<T>>(b)[lane]));
  return toMask(truths);
}

/// Where a comparison's result goes: `p` or `p|q`, each combined with an optional further predicate.
struct Outcome {
  enum Combiner : uint8_t { And, Or, Xor };

  void write(Warp &warp, LaneMask forFirst, LaneMask forSecond, LaneMask active) const {
    LaneMask with = warp.get(other);
    auto combine = [&](LaneMask mask) {
      return combiner == And ? mask & with : combiner == Or ? mask | with : mask ^ with;
    };
    warp.set(first, combine(forFirst), active);
    if (second)
      warp.set(*second, combine(forSecond), active);
  }

  Predicate first, other;
  std::optional<Predicate> second;
  Combiner combiner = And;
};

Action decodeSetPredicate(Decoder &d) {
  unsigned relations = decodeRelations(d);
  Type type = d.type();
  const Operand &results = d.operand();
  Outcome outcome{d.predicateDestination(results.kind == Operand::Pair ? results.elements[0] : results)};
  if (results.kind == Operand::Pair)
    outcome.second = d.predicateDestination(results.elements[1]);
  Register a = d.source(type), b = d.source(type);
  if (std::optional<unsigned> combiner = d.acceptOneOf({"and", "or", "xor"})) {
    outcome.combiner = Outcome::Combiner(*combiner);
    outcome.other = d.predicate();
  }

  auto native = [&]<class T>(T) -> Action {
    return [=](Warp &warp, LaneMask active) {
      LaneMask mask = compare<T>(warp, a, b, relations);
      outcome.write(warp, mask, ~mask, active);
    };
  };
  if (!isFloat(type))
    return forInteger(d, type, native);
  FloatCodec codec(type);
  codec.flushes = d.accept("ftz");
  if (type == Type::F32 && !codec.flushes)
    return native(float());
  return [=](Warp &warp, LaneMask active) {
    auto compareAt = [&](unsigned shift) {
      LaneMask mask = 0;
      for (unsigned lane : LanesOf(active))
        mask |=
            LaneMask(holds(relations, codec.read(warp.get(a, lane) >> shift), codec.read(warp.get(b, lane) >> shift)))
            << lane;
      return mask;
    };
    LaneMask low = compareAt(0);
    outcome.write(warp, low, isPair(type) ? compareAt(codec.bits) : ~low, active);
  };
}

Action decodeTest(Decoder &d) {
  enum { Finite, Infinite, Number, NotANumber };
  unsigned property = d.requireOneOf({"finite", "infinite", "number", "notanumber"});
  FloatCodec codec(d.type({Type::F32, Type::F64}));
  Predicate result = d.predicateDestination();
  Register source = d.source(codec.type);
  return [=](Warp &warp, LaneMask active) {
    LaneMask mask = 0;
    for (unsigned lane : LanesOf(active)) {
      double value = codec.read(warp.get(source, lane));
      bool truth = property == Finite     ? std::isfinite(value)
                   : property == Infinite ? std::isinf(value)
                                          : std::isnan(value) == (property == NotANumber);
      mask |= LaneMask(truth) << lane;
    }
    warp.set(result, mask, active);
  };
}

constexpr Lanes<LaneMask> kLaneBits = [] {
  Lanes<LaneMask> bits{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    bits[lane] = 1u << lane;
  return bits;
}();

Action decodeSelect(Decoder &d) {
  Type type = d.type();
  Register result = d.destination(type), a = d.source(type), b = d.source(type);
  Predicate condition = d.predicate();
  return forWidth(d, type, [&]<class T>(T) -> Action {
    return [=](Warp &warp, LaneMask active) {
      using Storage = StorageOf<T>;
      Lanes<Storage> values;
      LaneMask mask = warp.get(condition);
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        Storage ifTrue = warp.lanes<Storage>(a)[lane], ifFalse = warp.lanes<Storage>(b)[lane];
        values[lane] = mask & kLaneBits[lane] ? ifTrue : ifFalse;
      }
      warp.write(result, values, active);
    };
  });
}

} // namespace

Family comparisonInstructions() {
  return {{"setp", decodeSetPredicate}, {"testp", decodeTest}, {"selp", decodeSelect}};
}

} // namespace tile::sim
