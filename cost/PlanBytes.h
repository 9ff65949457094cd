// A count plan as bytes, so that code from the disk cache can be judged for a call's sizes without being lowered again.
#pragma once

#include "cost/Count.h"

namespace tile::cost {

std::string bytesOf(const CountPlan &plan);
/// They must come from this same build.
CountPlan planFrom(std::string_view bytes);

} // namespace tile::cost
