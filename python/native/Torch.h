// PyTorch, through its Python interface alone, so that one build serves every version of it.
#pragma once

#include "python/native/View.h"

namespace tile::python::torch {

/// It imports nothing that the caller has not.
bool isTensor(nb::handle value);

/// Checks that real memory lies behind every element.
View viewOf(nb::handle tensor);
/// Its type and shape alone, which a fake tensor has too.
View describe(nb::handle tensor);
void *addressOf(nb::handle tensor);

/// Throws if the tensor is part of a derivative, which a launch would cut without a trace.
void refuseGradient(nb::handle tensor);
/// Throws if PyTorch is recording or faking operators, since it would not see a launch.
void refuseTracing();

/// What must see an operator on these values, other than its kernel.
enum class Need : uint8_t { Nothing, Autograd, Dispatcher };
Need needOf(const nb::args &values);

/// Tells autograd that these tensors change, so that it refuses a backward pass that saved their old values.
void noteWrites(const std::vector<nb::handle> &tensors);

void *currentStream(nb::handle gpuTensor);
/// Undefined memory on a tensor's device.
nb::object newBytes(nb::handle model, int64_t count);

/// For a scope, reading a tensor's attributes runs no `__torch_function__`. Even `torch.set_default_device` installs
/// one, which costs more than a whole launch.
class WithoutOverrides {
public:
  WithoutOverrides();
  WithoutOverrides(const WithoutOverrides &) = delete;
  WithoutOverrides &operator=(const WithoutOverrides &) = delete;
  ~WithoutOverrides();

private:
  nb::object guard;
};

} // namespace tile::python::torch
