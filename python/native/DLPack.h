// DLPack 1.1, as a consumer and as a producer.
#pragma once

#include "python/native/View.h"

namespace tile::python::dlpack {

bool isProducer(nb::handle value);

/// A producer on a GPU makes `stream` wait for whatever is still writing the tensor.
View viewOf(nb::handle producer, void *stream);

/// An object with `__dlpack__`, which keeps the array alive. It knows nothing of streams.
nb::object producerOf(const Array &array);

} // namespace tile::python::dlpack
