#include "sim/ptx/Report.h"

#include <charconv>

namespace tile::sim {

std::string_view nameOf(Fault fault) {
  switch (fault) {
  case Fault::InvalidPtx:
    return "invalid or unsupported PTX";
  case Fault::InvalidLaunch:
    return "invalid launch";
  case Fault::OutOfBounds:
    return "out of bounds";
  case Fault::Misaligned:
    return "misaligned access";
  case Fault::Race:
    return "shared-memory race";
  case Fault::InFlight:
    return "touched in flight";
  case Fault::MissingFence:
    return "missing fence";
  case Fault::TransactionCount:
    return "wrong transaction count";
  case Fault::Deadlock:
    return "deadlock";
  case Fault::Misuse:
    return "undefined behaviour";
  case Fault::Trap:
    return "trap";
  }
  return "fault";
}

Report::Report(Fault fault, const std::string &message, const std::string &sourceLine)
    : std::runtime_error(concat(sourceLine, sourceLine.empty() ? "" : ": ", nameOf(fault), ": ", message)),
      fault(fault) {}

void appendTo(std::string &text, Hex number) {
  char digits[16];
  text.append("0x").append(digits, std::to_chars(digits, digits + sizeof(digits), number.value, 16).ptr);
}

} // namespace tile::sim
