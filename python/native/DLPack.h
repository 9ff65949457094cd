// DLPack 1.1, as a consumer and as a producer.
#pragma once

#include "python/native/View.h"

namespace tile::python::dlpack {

bool isProducer(PyObject *value);

/// A producer on a GPU makes `stream` wait for whatever is still writing the tensor.
View viewOf(PyObject *producer, void *stream);

/// New zeroed memory, as an opaque object.
Object allocate(Device device, DType type, std::vector<int64_t> shape);
/// The result of `__dlpack__` for such an object.
Object capsuleOf(PyObject *allocation, bool isVersioned);

} // namespace tile::python::dlpack
