// Finds the launches of a call that take far longer than their work needs, and why.
#pragma once

#include "cost/Count.h"

namespace tile::cost {

struct Loss {
  /// The user's line, as "file:line"; it may be empty.
  std::string place;
  /// The cause and the size.
  std::string text;
};

/// The greatest loss of each launch that has a large one. It reads no tensor, and looks at few blocks.
std::vector<Loss> findLosses(const CountPlan &plan, std::span<const int64_t> frame, const Rates &rates);

} // namespace tile::cost
