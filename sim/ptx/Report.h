#pragma once

#include <fmt/core.h>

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
  GlobalRace,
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

} // namespace tile::sim
