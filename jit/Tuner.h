#pragma once

#include "jit/Program.h"
#include "tile/kernel.h"

namespace tilec {

/// See Kernel::tune.
tile::Trial tune(Program &program, std::vector<tile::runtime::NamedArgument> arguments,
                 const std::function<void(const tile::Trial &)> &progress);

} // namespace tilec
