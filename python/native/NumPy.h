#pragma once

#include "python/native/View.h"

namespace tile::python::numpy {

/// It imports nothing that the caller has not.
bool isArray(nb::handle value);
View viewOf(nb::handle array);

} // namespace tile::python::numpy
