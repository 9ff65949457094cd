#pragma once

#include "cost/Rates.h"

namespace tilec {

/// Those of the built-in profile that default schedules are chosen for; null if there is none by that name. A user's
/// profile never changes the code that is compiled.
const tile::cost::Rates *builtInRates(std::string_view profile);

} // namespace tilec
