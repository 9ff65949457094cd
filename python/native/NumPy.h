#pragma once

#include "python/native/View.h"

namespace tile::python::numpy {

/// It imports nothing that the caller has not.
bool isArray(PyObject *value);
View viewOf(PyObject *array);

} // namespace tile::python::numpy
