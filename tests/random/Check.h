#pragma once

#include "tests/random/Program.h"

namespace tile::random {

struct Verdict {
  enum Kind : uint8_t {
    Agrees,
    /// They agree, but the program changed nothing, as when all its views are empty.
    WritesNothing,
    Wrong,
    Refused,
    /// The compiled code was stopped, as by a simulator that found a race.
    Faulted,
    /// The fault is in the front end, in `ref`, or in the generator.
    RefusedByRef,
    Crashed,
    TimedOut
  } kind = Agrees;
  std::string detail;

  bool passes() const { return kind <= WritesNothing; }
};

/// Runs the program on a device and on `ref`, and compares all memory in and around the arguments.
Verdict check(const Program &program, Device device);

/// The arguments, as comments, and the text of a stage of compilation.
std::string describe(const Program &program, Device device, const std::string &stage);

} // namespace tile::random
