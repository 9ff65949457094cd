#pragma once

#include "dialect/Dialect.h"
#include "tile/report.h"

namespace tilec {

/// What the IR of a scheduled or staged launch says of it. `nameOf` spells the instruction of a `matmul`, a `multiply`
/// or an `accumulate`. The back end adds the memories and the registers.
tile::LaunchReport reportOn(LaunchOp launch, function_ref<std::string(Operation *)> nameOf);

} // namespace tilec
