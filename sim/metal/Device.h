#pragma once

#include "runtime/Backend.h"

namespace tile::sim {

/// The device `sim:metal`.
std::unique_ptr<runtime::Backend> makeMetalSimulator();

} // namespace tile::sim
