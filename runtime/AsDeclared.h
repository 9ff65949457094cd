#pragma once

#include "core/Signature.h"
#include "tile/array.h"

namespace tile::runtime {

/// An array's memory in the form that a parameter declares, where callers often hold it in another: `u8` for a 4-bit
/// parameter becomes the pairs of values in its bytes, and an array with several axes for the 128x4 layout becomes
/// flat.
Array asDeclared(const core::Parameter &parameter, const Array &array, const std::string &kernel);

} // namespace tile::runtime
