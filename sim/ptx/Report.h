#pragma once

#include <concepts>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tile::sim {

enum class Fault : uint8_t {
  InvalidPtx, ///< Malformed text, or an instruction that the simulator does not model.
  InvalidLaunch,
  OutOfBounds,
  Misaligned,
  Race,
  InFlight,
  MissingFence,
  TransactionCount,
  Deadlock,
  Misuse, ///< Any other use of an instruction that PTX leaves undefined.
  Trap,
};

std::string_view nameOf(Fault fault);

/// What the simulator throws. The text reads `[FILE:LINE: ]KIND: MESSAGE`, then a line for each instruction involved.
class Report : public std::runtime_error {
public:
  Report(Fault fault, const std::string &message, const std::string &sourceLine = {});

  Fault fault;
};

struct Hex {
  uint64_t value;
};

void appendTo(std::string &text, Hex number);
inline void appendTo(std::string &text, std::string_view piece) { text += piece; }
template <std::integral T> void appendTo(std::string &text, T number) { text += std::to_string(number); }

template <class... Pieces> std::string concat(const Pieces &...pieces) {
  std::string text;
  (appendTo(text, pieces), ...);
  return text;
}

} // namespace tile::sim
