#pragma once

#include "frontend/Call.h"
#include "jit/Program.h"

#include <algorithm>

namespace tilec {

/// The program for every call that gives these answers.
struct Specialization {
  std::vector<std::pair<Question, Answer>> answers;
  std::shared_ptr<Program> program;

  bool serves(const tile::Arguments &arguments) const {
    return std::ranges::all_of(answers,
                               [&](const auto &entry) { return answer(arguments, entry.first) == entry.second; });
  }
};

/// Runs a kernel's body for a call. Throws tile::Error.
Specialization traceFor(const std::string &name, const std::function<void()> &body, const tile::Arguments &arguments);
/// Whether this thread is inside a kernel's body.
bool isTracing();

} // namespace tilec
