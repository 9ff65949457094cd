#pragma once

#include "tile/kernel.h"

namespace tile::core {

/// Hands a warning or a remark to the user's handler.
void report(const Diagnostic &diagnostic);

} // namespace tile::core
