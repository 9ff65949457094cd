// Counter-based random numbers, by Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3").
// It is integer arithmetic on each element, so it fuses with its users, and every target gives the same bits.
#include "frontend/Values.h"
#include "tile/elementwise.h"
#include "tile/operations.h"

#include <numbers>

using namespace tilec;

namespace tile {
namespace {

constexpr int kRounds = 10;
constexpr std::array<int64_t, 2> kMultipliers{0xD2511F53, 0xCD9E8D57}, kKeySteps{0x9E3779B9, 0xBB67AE85};

/// The low and the high word of an integer that is widened to `i64`.
std::array<Tile, 2> halvesOf(const Statement &s, const Operand &integer, StringRef what) {
  if (DType type = dtypeOfOperand(s, integer); is_float(type))
    s->fail("random numbers need an integer for ", what, ", not ", name_of(type));
  Tile wide = s.tile(tileOf(s, integer, i64));
  return {cast(wide << 32 >> 32, i32), cast(wide >> 32, i32)};
}

/// The high 24 bits, which an `f32` holds exactly, as a fraction.
Tile fractionOf(const Tile &word) { return cast(word >> 8 & 0xFFFFFF, f32) * 0x1p-24; }

} // namespace

std::array<Tile, 4> random_words(const Operand &seed, const Operand &positions) {
  Statement s(positions);
  std::array<Tile, 2> key = halvesOf(s, seed, "the seed"), counter = halvesOf(s, positions, "each position");
  std::array<Tile, 4> words{counter[0], counter[1], full({}, 0, i32), full({}, 0, i32)};
  for (int round = 0; round < kRounds; ++round) {
    words = {mul_high_unsigned(words[2], kMultipliers[1]) ^ words[1] ^ key[0], words[2] * kMultipliers[1],
             mul_high_unsigned(words[0], kMultipliers[0]) ^ words[3] ^ key[1], words[0] * kMultipliers[0]};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  return words;
}

Tile random_bits(const Operand &seed, const Operand &positions) { return random_words(seed, positions)[0]; }

Tile random_uniform(const Operand &seed, const Operand &positions) {
  Statement s(positions);
  return fractionOf(random_bits(seed, positions));
}

// The Box-Muller transform.
Tile random_normal(const Operand &seed, const Operand &positions) {
  Statement s(positions);
  std::array<Tile, 4> words = random_words(seed, positions);
  // A GPU's logarithm of a number just below 1 may come out above 0.
  Tile radius = sqrt(max(log(1 - fractionOf(words[0])) * -2, 0));
  return radius * cos(fractionOf(words[1]) * (2 * std::numbers::pi));
}

} // namespace tile
