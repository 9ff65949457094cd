#pragma once

#include "runtime/Backend.h"
#include "runtime/metal/ObjectiveC.h"

namespace tile::runtime::metal {

/// The device `metal`. Throws tile::Error with the reason if it is absent.
std::unique_ptr<Backend> openDevice(const Libraries &libraries = {});

} // namespace tile::runtime::metal
