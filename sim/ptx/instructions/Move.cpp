// Moves between registers, and conversions between the addresses of different state spaces.

#include "sim/ptx/instructions/Lanewise.h"

#include <fmt/core.h>

namespace tile::sim {
namespace {

Type pieceType(Decoder &d, Type whole, size_t pieces) {
  unsigned bits = bitsOf(whole) / pieces;
  if ((pieces != 2 && pieces != 4) || bits < 8)
    d.fail(fmt::format("this type cannot be split into {}", pieces));
  return bits == 8 ? Type::B8 : bits == 16 ? Type::B16 : Type::B32;
}

Action decodeUnpack(Decoder &d, Type type, const Operand &vector) {
  std::vector<Register> pieces;
  for (const Operand &element : vector.elements)
    pieces.push_back(d.destination(element, pieceType(d, type, vector.elements.size())));
  Register whole = d.source(type);
  return [=](Warp &warp, LaneMask active) {
    Lanes<uint64_t> values = readWidened(warp, whole);
    for (Register piece : pieces) {
      writeTruncated(warp, piece, values, active);
      for (uint64_t &value : values)
        value >>= piece.bits;
    }
  };
}

Action decodePack(Decoder &d, Type type, Register whole, const Operand &vector) {
  std::vector<Register> pieces;
  for (const Operand &element : vector.elements)
    pieces.insert(pieces.begin(), d.source(element, pieceType(d, type, vector.elements.size())));
  return [=](Warp &warp, LaneMask active) {
    Lanes<uint64_t> values{};
    for (Register piece : pieces)
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        values[lane] = values[lane] << piece.bits | lowBits(warp.lanes<uint32_t>(piece)[lane], piece.bits);
    writeTruncated(warp, whole, values, active);
  };
}

Action decodeMove(Decoder &d) {
  Type type = d.type();
  if (type == Type::Pred) {
    Predicate result = d.predicateDestination(), source = d.predicate();
    return [=](Warp &warp, LaneMask active) { warp.set(result, warp.get(source), active); };
  }
  d.use().isMove = true;
  if (d.peek().elements.size() > 1)
    return decodeUnpack(d, type, d.operand());
  Register result = d.destination(type);
  if (d.peek().elements.size() > 1)
    return decodePack(d, type, result, d.operand());
  if (std::string_view name = d.peek().name; name == "%clock" || name == "%clock64" || name == "%globaltimer") {
    d.operand();
    // Time passes quickly, so that a loop which waits for it is short.
    constexpr uint64_t ticksOfInstruction = 64;
    return [=](Warp &warp, LaneMask active) {
      for (unsigned lane : LanesOf(active))
        warp.set(result, lane, warp.executed * ticksOfInstruction);
    };
  }
  Register source = d.source(type);
  if (result.bits == 64)
    return [=](Warp &warp, LaneMask active) { warp.write(result, warp.lanes<uint64_t>(source), active); };
  return [=](Warp &warp, LaneMask active) { warp.write(result, warp.lanes<uint32_t>(source), active); };
}

Action decodeConvertAddress(Decoder &d) {
  bool fromGeneric = d.accept("to");
  uint64_t window = windowOf(d.space());
  d.type({Type::U64});
  return lanewise<uint64_t, uint64_t>(d, [delta = fromGeneric ? -window : window](uint64_t a) { return a + delta; });
}

Action decodeIsInSpace(Decoder &d) {
  Space space = d.space();
  Predicate result = d.predicateDestination();
  Register source = d.source(Type::U64);
  return [=](Warp &warp, LaneMask active) {
    for (unsigned lane : LanesOf(active)) {
      uint64_t address = warp.get(source, lane);
      Space found = spaceOf(address);
      bool own = found == Space::Cluster && uint32_t(address) >> Block::kRankShift == warp.block.rank;
      warp.set(result, found == space || (own && space == Space::Shared) ? kAllLanes : 0, 1u << lane);
    }
  };
}

Action decodeMapToBlock(Decoder &d) {
  d.accept("shared::cluster");
  return forWidth(d, d.type({Type::U32, Type::U64}), [&]<class T>(T) {
    return lanewise<T, T, uint32_t>(d, [](T address, uint32_t rank) {
      return (address & ~T(0xFFu << Block::kRankShift)) | std::min(rank, 0xFFu) << Block::kRankShift;
    });
  });
}

Action decodeRankOf(Decoder &d) {
  d.accept("shared::cluster");
  return forWidth(d, d.type({Type::U32, Type::U64}), [&]<class T>(T) {
    return lanewise<uint32_t, T>(d, [](uint32_t address) { return address >> Block::kRankShift; });
  });
}

} // namespace

Family moveInstructions() {
  return {{"mov", decodeMove},
          {"cvta", decodeConvertAddress},
          {"isspacep", decodeIsInSpace},
          {"mapa", decodeMapToBlock},
          {"getctarank", decodeRankOf}};
}

} // namespace tile::sim
