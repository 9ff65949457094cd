#pragma once

#include "sim/metal/Program.h"

#include "llvm/IR/Function.h"

namespace tile::sim::metal {

/// Puts a hook before each access to memory, numbers the sites, and gives threadgroup variables and hooks their
/// addresses in this process. All that the function calls has been inlined.
void instrument(Program &program, Kernel &kernel, llvm::Function &function);

} // namespace tile::sim::metal
