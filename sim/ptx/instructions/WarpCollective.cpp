// Instructions that the lanes named by a member mask execute together.

#include "sim/ptx/instructions/Families.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

/// Takes the member mask, and runs `body` once all of the members have come.
template <class Body> Action collective(Decoder &d, Body body) {
  Register members = d.source(Type::B32);
  return [=](Warp &warp, LaneMask active) {
    const Lanes<LaneMask> masks = warp.lanes<uint32_t>(members);
    LaneMask everyone = 0;
    for (unsigned lane : LanesOf(active)) {
      if (!(masks[lane] >> lane & 1))
        warp.fail(Fault::Misuse, fmt::format("lane {} is not in its own member mask, {:#x}", lane, masks[lane]));
      everyone |= masks[lane];
    }
    if (!warp.converge(everyone))
      return;
    if (LaneMask missing = everyone & warp.live & ~active)
      warp.fail(Fault::Misuse, fmt::format("lanes {:#x} are in the member mask but skip the instruction", missing));
    warp.tick();
    body(warp, active, masks);
  };
}

Action decodeShuffle(Decoder &d) {
  enum { Up, Down, Butterfly, Index };
  unsigned mode = d.requireOneOf({"up", "down", "bfly", "idx"});
  Type type = d.type({Type::B32});
  const Operand &results = d.operand();
  bool paired = results.kind == Operand::Pair;
  Register result = d.destination(paired ? results.elements[0] : results, type);
  Predicate inRange = d.predicateDestination(paired ? results.elements[1] : Operand{});
  Register value = d.source(type), selector = d.source(type), limits = d.source(type);
  return collective(d, [=](Warp &warp, LaneMask active, const Lanes<LaneMask> &) {
    Lanes<uint32_t> values{};
    LaneMask valid = 0;
    for (unsigned lane : LanesOf(active)) {
      int self = lane, b = warp.get(selector, lane) & 31, c = warp.get(limits, lane) & 0x1F1F, segment = c >> 8;
      int bound = (self & segment) | (c & 31 & ~segment);
      int from = mode == Up          ? self - b
                 : mode == Down      ? self + b
                 : mode == Butterfly ? self ^ b
                                     : (self & segment) | (b & ~segment);
      bool inside = mode == Up ? from >= bound : from <= bound;
      from = inside ? from : self;
      values[lane] = active >> from & 1 ? warp.get(value, from) : ~0u;
      valid |= LaneMask(inside) << lane;
    }
    warp.write(result, values, active);
    warp.set(inRange, valid, active);
  });
}

Action decodeVote(Decoder &d) {
  enum { All, Any, Uniform, Ballot };
  unsigned mode = d.requireOneOf({"all", "any", "uni", "ballot"});
  if (mode == Ballot) {
    Register result = d.destination(d.type({Type::B32}));
    return collective(d, [=, vote = d.predicate()](Warp &warp, LaneMask active, const Lanes<LaneMask> &masks) {
      for (unsigned lane : LanesOf(active))
        warp.set(result, lane, warp.get(vote) & masks[lane] & active);
    });
  }
  d.type({Type::Pred});
  Predicate result = d.predicateDestination();
  return collective(d, [=, vote = d.predicate()](Warp &warp, LaneMask active, const Lanes<LaneMask> &masks) {
    LaneMask truths = 0;
    for (unsigned lane : LanesOf(active)) {
      LaneMask voters = masks[lane] & active, ayes = warp.get(vote) & voters;
      truths |= LaneMask(mode == Any ? ayes != 0 : ayes == voters || (mode == Uniform && !ayes)) << lane;
    }
    warp.set(result, truths, active);
  });
}

Action decodeReduce(Decoder &d) {
  using Combine = int64_t (*)(int64_t, int64_t);
  constexpr Combine kCombiners[] = {
      [](int64_t a, int64_t b) { return a + b; },          [](int64_t a, int64_t b) { return std::min(a, b); },
      [](int64_t a, int64_t b) { return std::max(a, b); }, [](int64_t a, int64_t b) { return a & b; },
      [](int64_t a, int64_t b) { return a | b; },          [](int64_t a, int64_t b) { return a ^ b; }};
  Combine combine = kCombiners[d.requireOneOf({"add", "min", "max", "and", "or", "xor"})];
  Type type = d.type({Type::B32, Type::U32, Type::S32});
  Register result = d.destination(type), source = d.source(type);
  return collective(d, [=](Warp &warp, LaneMask active, const Lanes<LaneMask> &masks) {
    auto valueOf = [&](unsigned lane) -> int64_t {
      return isSigned(type) ? signExtend(warp.get(source, lane), 32) : warp.get(source, lane);
    };
    while (active) {
      LaneMask group = masks[firstLane(active)] & active;
      int64_t total = valueOf(firstLane(group));
      for (unsigned lane : LanesOf(group & (group - 1)))
        total = combine(total, valueOf(lane));
      for (unsigned lane : LanesOf(group))
        warp.set(result, lane, total);
      active &= ~group;
    }
  });
}

Action decodeElect(Decoder &d) {
  const Operand &results = d.operand();
  if (results.kind != Operand::Pair)
    d.fail("expected 'lane|predicate'");
  Register leader = d.destination(results.elements[0], Type::B32);
  Predicate elected = d.predicateDestination(results.elements[1]);
  return collective(d, [=](Warp &warp, LaneMask active, const Lanes<LaneMask> &masks) {
    LaneMask leaders = 0;
    for (unsigned lane : LanesOf(active)) {
      warp.set(leader, lane, firstLane(masks[lane] & active));
      leaders |= 1u << firstLane(masks[lane] & active);
    }
    warp.set(elected, leaders, active);
  });
}

Action decodeWarpBarrier(Decoder &d) {
  return collective(d, [](Warp &, LaneMask, const Lanes<LaneMask> &) {});
}

Action decodeActiveMask(Decoder &d) {
  return [result = d.destination(d.type({Type::B32}))](Warp &warp, LaneMask active) {
    for (unsigned lane : LanesOf(active))
      warp.set(result, lane, active);
  };
}

} // namespace

Family warpCollectiveInstructions() {
  return {{"shfl.sync", decodeShuffle},         {"vote.sync", decodeVote},
          {"redux.sync", decodeReduce},         {"elect.sync", decodeElect},
          {"bar.warp.sync", decodeWarpBarrier}, {"activemask", decodeActiveMask}};
}

} // namespace tile::sim
