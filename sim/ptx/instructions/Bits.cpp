#include "sim/ptx/instructions/Lanewise.h"

namespace tile::sim {
namespace {

template <class T> constexpr uint32_t kBits = 8 * sizeof(T);

template <class Operation> Action decodeLogic(Decoder &d) {
  Type type = d.type();
  if (type != Type::Pred)
    return forWidth(d, type, [&]<class T>(T) { return lanewise<T, T, T>(d, Operation()); });
  Predicate result = d.predicateDestination(), a = d.predicate(), b = d.predicate();
  return [=](Warp &warp, LaneMask active) { warp.set(result, Operation()(warp.get(a), warp.get(b)), active); };
}

Action decodeNot(Decoder &d) {
  Type type = d.type();
  if (type != Type::Pred)
    return forWidth(d, type, [&]<class T>(T) { return lanewise<T, T>(d, std::bit_not<>()); });
  Predicate result = d.predicateDestination(), a = d.predicate();
  return [=](Warp &warp, LaneMask active) { warp.set(result, ~warp.get(a), active); };
}

Action decodeLop3(Decoder &d) {
  d.type({Type::B32});
  return lanewise<uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>(
      d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
        uint32_t result = 0;
        for (unsigned row = 0; row < 8; ++row)
          result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
        return result;
      });
}

Action decodeShiftLeft(Decoder &d) {
  return forWidth(d, d.type(), [&]<class T>(T) {
    return lanewise<T, T, uint32_t>(d, [](T a, uint32_t count) -> T { return count < kBits<T> ? a << count : 0; });
  });
}

Action decodeShiftRight(Decoder &d) {
  return forInteger(d, d.type(), [&]<class T>(T) {
    return lanewise<T, T, uint32_t>(d, [](T a, uint32_t count) -> T {
      return std::is_signed_v<T> || count < kBits<T> ? a >> std::min(count, kBits<T> - 1) : 0;
    });
  });
}

Action decodeFunnelShift(Decoder &d) {
  bool right = d.requireOneOf({"l", "r"}), clamps = d.requireOneOf({"wrap", "clamp"});
  d.type({Type::B32});
  return lanewise<uint32_t, uint32_t, uint32_t, uint32_t>(d, [=](uint32_t low, uint64_t high, uint32_t count) {
    uint64_t both = high << 32 | low;
    count = clamps ? std::min(count, 32u) : count % 32;
    return right ? both >> count : both << count >> 32;
  });
}

Action decodeExtractField(Decoder &d) {
  Type type = d.type({Type::U32, Type::S32, Type::U64, Type::S64});
  return forWidth(d, type, [&]<class T>(T) {
    return lanewise<T, T, uint32_t, uint32_t>(d, [extends = isSigned(type)](T a, uint8_t start, uint8_t length) -> T {
      if (length == 0 || (!extends && start >= kBits<T>))
        return 0;
      uint32_t first = std::min<uint32_t>(start, kBits<T> - 1), bits = std::min<uint32_t>(length, kBits<T> - first);
      return extends ? signExtend(a >> first, bits) : lowBits(a >> first, bits);
    });
  });
}

Action decodeInsertField(Decoder &d) {
  return forWidth(d, d.type({Type::B32, Type::B64}), [&]<class T>(T) {
    return lanewise<T, T, T, uint32_t, uint32_t>(d, [](uint64_t field, T base, uint8_t start, uint8_t length) -> T {
      if (start >= kBits<T>)
        return base;
      uint64_t mask = lowBits(~0ull, length) << start;
      return (base & ~mask) | (field << start & mask);
    });
  });
}

Action decodeExtendFrom(Decoder &d) {
  bool clamps = d.requireOneOf({"wrap", "clamp"}), extends = isSigned(d.type({Type::U32, Type::S32}));
  return lanewise<uint32_t, uint32_t, uint32_t>(d, [=](uint32_t a, uint32_t bits) {
    bits = clamps ? std::min(bits, 32u) : bits % 32;
    return extends && bits ? signExtend(a, bits) : lowBits(a, bits);
  });
}

Action decodePermute(Decoder &d) {
  d.type({Type::B32});
  return lanewise<uint32_t, uint32_t, uint32_t, uint32_t>(d, [](uint32_t low, uint64_t high, uint32_t selectors) {
    uint64_t bytes = high << 32 | low;
    uint32_t result = 0;
    for (unsigned position = 0; position < 4; ++position, selectors >>= 4) {
      int8_t byte = int8_t(bytes >> 8 * (selectors & 7));
      result |= uint32_t(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * position;
    }
    return result;
  });
}

Action decodeCountOnes(Decoder &d) {
  return forWidth(d, d.type({Type::B32, Type::B64}),
                  [&]<class T>(T) { return lanewise<uint32_t, T>(d, [](T a) { return std::popcount(a); }); });
}

Action decodeCountLeadingZeros(Decoder &d) {
  return forWidth(d, d.type({Type::B32, Type::B64}),
                  [&]<class T>(T) { return lanewise<uint32_t, T>(d, [](T a) { return std::countl_zero(a); }); });
}

Action decodeFindHighest(Decoder &d) {
  bool asShift = d.accept("shiftamt");
  Type type = d.type({Type::U32, Type::S32, Type::U64, Type::S64});
  return forWidth(d, type, [&]<class T>(T) {
    return lanewise<uint32_t, T>(d, [=](T a) -> uint32_t {
      T bits = isSigned(type) && std::make_signed_t<T>(a) < 0 ? T(~a) : a;
      return asShift && bits ? std::countl_zero(bits) : std::bit_width(bits) - 1;
    });
  });
}

Action decodeReverse(Decoder &d) {
  return forWidth(d, d.type({Type::B32, Type::B64}), [&]<class T>(T) {
    return lanewise<T, T>(d, [](T a) {
      T reversed = 0;
      for (uint32_t bit = 0; bit < kBits<T>; ++bit)
        reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  });
}

} // namespace

Family bitInstructions() {
  return {
      {"and", decodeLogic<std::bit_and<>>},
      {"or", decodeLogic<std::bit_or<>>},
      {"xor", decodeLogic<std::bit_xor<>>},
      {"not", decodeNot},
      {"lop3", decodeLop3},
      {"shl", decodeShiftLeft},
      {"shr", decodeShiftRight},
      {"shf", decodeFunnelShift},
      {"bfe", decodeExtractField},
      {"bfi", decodeInsertField},
      {"szext", decodeExtendFrom},
      {"prmt", decodePermute},
      {"popc", decodeCountOnes},
      {"clz", decodeCountLeadingZeros},
      {"bfind", decodeFindHighest},
      {"brev", decodeReverse},
  };
}

} // namespace tile::sim
