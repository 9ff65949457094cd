// What a kernel takes, for calls whose tensors need no memory.
#pragma once

#include "python/native/Interpreter.h"
#include "tile/kernel.h"

namespace tile::python {

/// (name, role, type, shape) for each tensor and scalar.
nb::list describe(const Kernel &kernel, const nb::dict &arguments);

/// The declarations of the program for a call, with no check of the call: it may have arguments that the kernel does
/// not take, and sizes that only stand for others. It gives two lists:
///  - (name, role, type, shape) for each tensor and scalar. Each size of the stored shape is a number, a name, or
///    (operation, lhs, rhs);
///  - (kind, name, axis) for each question that the body asked about the call.
nb::tuple declarations(const Kernel &kernel, const nb::dict &arguments);

} // namespace tile::python
