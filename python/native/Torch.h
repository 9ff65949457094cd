// PyTorch, through its Python interface alone, so that one build serves every version of it.
#pragma once

#include "python/native/View.h"

namespace tile::python::torch {

/// It imports nothing that the caller has not.
bool isTensor(PyObject *value);

/// Checks that real memory lies behind every element.
View viewOf(PyObject *tensor);
/// Its type and shape alone, which a fake tensor has too.
View describe(PyObject *tensor);
void *addressOf(PyObject *tensor);

/// Throws if the tensor is part of a derivative, which a launch would cut without a trace.
void refuseGradient(PyObject *tensor);
/// Throws if PyTorch is recording or faking operators, since it would not see a launch.
void refuseTracing();
/// Whether an operator on these values would go straight to its kernel, with nothing to record or to intercept it.
bool needsNoDispatch(PyObject *tuple);

/// Tells autograd that these tensors change, so that it refuses a backward pass that saved their old values.
void noteWrites(const std::vector<Object> &tensors);

void *currentStream(PyObject *gpuTensor);
/// Undefined memory on a tensor's device.
Object newBytes(PyObject *model, int64_t count);

/// For a scope, reading a tensor's attributes runs no `__torch_function__`. Even `torch.set_default_device` installs
/// one, which costs more than a whole launch.
class WithoutOverrides {
public:
  WithoutOverrides();
  WithoutOverrides(const WithoutOverrides &) = delete;
  WithoutOverrides &operator=(const WithoutOverrides &) = delete;
  ~WithoutOverrides();

private:
  Object guard;
};

} // namespace tile::python::torch
