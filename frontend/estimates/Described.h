#pragma once

#include "frontend/KernelInternals.h"

namespace tilec {

/// The program for a call, and the call with its arrays only described, so that they may be anywhere or nowhere.
tile::detail::KernelInternals::Described describeFully(const tile::Kernel &kernel, tile::Arguments arguments);

} // namespace tilec
