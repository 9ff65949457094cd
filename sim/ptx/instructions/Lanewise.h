#pragma once

// Lifts a function of scalars to an instruction over 32 lanes, in a loop that the host compiler can vectorise.

#include "sim/ptx/instructions/Families.h"

#include <cmath>
#include <type_traits>

namespace tile::sim {

template <class T> using StorageOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <class T> constexpr Type typeOf() {
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? Type::F32 : Type::F64;
  return sizeof(T) == 2 ? Type::B16 : sizeof(T) == 4 ? Type::B32 : Type::B64;
}

template <class T> T fromStorage(StorageOf<T> bits) {
  if constexpr (std::is_floating_point_v<T>)
    return std::bit_cast<T>(bits);
  else
    return T(bits);
}

template <class T> StorageOf<T> toStorage(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(value); // The GPU has one NaN result.
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return std::make_unsigned_t<T>(value);
}

/// Takes a destination and one source for each of `Sources`. Inactive lanes are computed too, so `function` must be
/// defined for every input.
template <class Result, class... Sources, class Function> Action lanewise(Decoder &d, Function function) {
  Register result = d.destination(typeOf<Result>());
  std::array<Register, sizeof...(Sources)> sources{d.source(typeOf<Sources>())...};
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return [=](Warp &warp, LaneMask active) {
      Lanes<StorageOf<Result>> values;
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        values[lane] =
            toStorage(Result(function(fromStorage<Sources>(warp.lanes<StorageOf<Sources>>(sources[I])[lane])...)));
      warp.write(result, values, active);
    };
  }(std::index_sequence_for<Sources...>());
}

/// Calls `decode` with a value of the unsigned host type that is as wide as `type`.
template <class Decode> Action forWidth(Decoder &d, Type type, Decode decode) {
  unsigned bits = bitsOf(type);
  if (bits < 16)
    d.fail("this type is not supported here");
  // NOLINTNEXTLINE(bugprone-branch-clone): the arms differ in type, which the check overlooks.
  return bits == 16 ? decode(uint16_t()) : bits == 32 ? decode(uint32_t()) : decode(uint64_t());
}

/// As `forWidth`, with the type's own signedness.
template <class Decode> Action forInteger(Decoder &d, Type type, Decode decode) {
  return forWidth(d, type, [&]<class T>(T) { return isSigned(type) ? decode(std::make_signed_t<T>()) : decode(T()); });
}

inline Lanes<uint64_t> readWidened(Warp &warp, Register reg) {
  if (reg.bits == 64)
    return warp.lanes<uint64_t>(reg);
  Lanes<uint64_t> values;
  std::ranges::copy(warp.lanes<uint32_t>(reg), values.begin());
  return values;
}

inline void writeTruncated(Warp &warp, Register reg, const Lanes<uint64_t> &values, LaneMask active) {
  if (reg.bits == 64)
    return warp.write(reg, values, active);
  Lanes<uint32_t> narrow;
  uint32_t mask = lowBits(~0u, reg.bits);
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    narrow[lane] = values[lane] & mask;
  warp.write(reg, narrow, active);
}

} // namespace tile::sim
