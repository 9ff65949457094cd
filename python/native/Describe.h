// What a kernel takes, for calls whose tensors need no memory.
#pragma once

#include "python/native/Object.h"
#include "tile/kernel.h"

namespace tile::python {

/// (name, role, type, shape) for each tensor and scalar.
Object describe(const Kernel &kernel, PyObject *arguments);

/// The declarations of the program for a call, with no check of the call: it may have arguments that the kernel does
/// not take, and sizes that only stand for others. It gives two tuples:
///  - (name, role, type, shape) for each tensor and scalar. Each size of the stored shape is a number, a name, or
///    (operation, lhs, rhs);
///  - (kind, name, axis) for each question that the body asked about the call.
Object declarations(const Kernel &kernel, PyObject *arguments);

} // namespace tile::python
