#include "sim/ptx/Report.h"

#include <fmt/core.h>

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
  case Fault::GlobalRace:
    return "global-memory race";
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
    : std::runtime_error(fmt::format("{}{}{}: {}", sourceLine, sourceLine.empty() ? "" : ": ", nameOf(fault), message)),
      fault(fault) {}

} // namespace tile::sim
