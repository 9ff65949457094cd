#include "python/native/Torch.h"

#include <algorithm>

namespace tile::python::torch {
namespace {

PyObject *hook(const char *name) { return imported("tile._torch", name); }

struct Interface {
  PyObject *tensorType = imported("torch", "Tensor"), *parameterType = imported("torch.nn", "Parameter");
  PyObject *isGradEnabled = imported("torch", "is_grad_enabled"), *forwardAd = imported("torch.autograd", "forward_ad");
  PyObject *dispatchModeCount = imported("torch._C", "_len_torch_dispatch_stack");
  PyObject *isJitTracing = imported("torch._C", "_is_tracing");
  PyObject *hasFunctionMode = imported("torch._C", "_is_torch_function_mode_enabled");
  PyObject *hasTransforms = imported("torch._C", "_are_functorch_transforms_active");
  PyObject *disableOverrides = imported("torch._C", "DisableTorchFunction");
  PyObject *incrementVersion = imported("torch._C", "_increment_version");
  PyObject *checkSubclass = hook("check_subclass"), *refuseTracing = hook("refuse_tracing");
  PyObject *refuseTangent = hook("refuse_tangent"), *newBytes = hook("new_bytes");

  PyObject *dtype = interned("dtype"), *shape = interned("shape"), *stride = interned("stride");
  PyObject *isCuda = interned("is_cuda"), *isCpu = interned("is_cpu"), *getDevice = interned("get_device");
  PyObject *device = interned("device"), *dataPtr = interned("data_ptr"), *isNeg = interned("is_neg");
  PyObject *storage = interned("untyped_storage"), *nbytes = interned("nbytes"), *offset = interned("storage_offset");
  PyObject *requiresGrad = interned("requires_grad"), *dualLevel = interned("_current_level");
  PyObject *enter = interned("__enter__"), *exit = interned("__exit__");

  bool isPlain(PyObject *tensor) const {
    auto *type = reinterpret_cast<PyObject *>(Py_TYPE(tensor));
    return type == tensorType || type == parameterType;
  }
  bool hasDualLevel() const { return integerOf(attribute(forwardAd, dualLevel)) >= 0; }
  bool isRecorded(PyObject *tensor) const {
    return attribute(tensor, requiresGrad) == Py_True && call(isGradEnabled) == Py_True;
  }
  bool mayBeTracing() const { return integerOf(call(dispatchModeCount)) > 0 || call(isJitTracing) == Py_True; }
};

/// Null until the caller has imported PyTorch.
const Interface *interface() {
  // An import may let another thread run, which must not then wait for a static's initialiser with the GIL held.
  static const Interface *loaded = nullptr;
  if (!loaded)
    if (PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch"); module && module != Py_None)
      loaded = new Interface;
  return loaded;
}

View layoutOf(PyObject *tensor) {
  const Interface &torch = *interface();
  return {.library = Library::Torch,
          .tensor = Object::share(tensor),
          .type = typeOf(attribute(tensor, torch.dtype)),
          .shape = integersOf(attribute(tensor, torch.shape)),
          .strides = integersOf(callMethod(tensor, torch.stride))};
}

/// PyTorch counts FP4 in pairs.
View unpacked(View view) {
  if (view.type == f4e2m1) {
    view.type = u8;
    view.takeAs(f4e2m1);
  }
  return view;
}

/// Sharded training shrinks a storage to nothing, and leaves its views as they were.
void checkStorage(const View &view) {
  if (std::ranges::count(view.shape, 0) != 0)
    return;
  const Interface &torch = *interface();
  int64_t itemBytes = std::max(bit_width(view.type) / 8, 1), first = integerOf(callMethod(view.tensor, torch.offset));
  int64_t last = first, held = integerOf(callMethod(view.memory, torch.nbytes));
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    last += (view.shape[axis] - 1) * view.strides[axis];
  if (reinterpret_cast<intptr_t>(view.address) <= first * itemBytes)
    held = 0;
  if ((last + 1) * itemBytes > held)
    throw Error("its elements need " + std::to_string((last + 1) * itemBytes) + " bytes, but its storage has " +
                std::to_string(held) + "; it may have been freed");
}

} // namespace

bool isTensor(PyObject *value) {
  const Interface *torch = interface();
  return torch && PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject *>(torch->tensorType));
}

View viewOf(PyObject *tensor) {
  const Interface &torch = *interface();
  if (!torch.isPlain(tensor))
    call(torch.checkSubclass, tensor);
  try {
    View view = layoutOf(tensor);
    if (attribute(tensor, torch.isCuda) == Py_True)
      view.device = cudaDevice(integerOf(callMethod(tensor, torch.getDevice)));
    else if (attribute(tensor, torch.isCpu) == Py_True)
      view.device = hostDevice();
    else
      throw Error("it is on " + std::string(textOf(Object::take(PyObject_Str(attribute(tensor, torch.device))))) +
                  ", but must be on cpu or cuda");
    if (callMethod(tensor, torch.isNeg) == Py_True)
      throw Error("it is lazily negated; pass its resolve_neg()");
    view.memory = callMethod(tensor, torch.storage);
    view.address = addressOf(tensor);
    checkStorage(view);
    return unpacked(std::move(view));
  } catch (const Raised &) {
    if (PyErr_ExceptionMatches(errorType()))
      throw;
    rethrowAsError(PyExc_RuntimeError, "it is not a plain strided tensor, or is inside a torch.func transform: ");
  }
}

View describe(PyObject *tensor) { return unpacked(layoutOf(tensor)); }

void *addressOf(PyObject *tensor) {
  return reinterpret_cast<void *>(integerOf(callMethod(tensor, interface()->dataPtr)));
}

void refuseGradient(PyObject *tensor) {
  const Interface &torch = *interface();
  if (torch.isRecorded(tensor))
    throw Error("it requires a gradient, and a direct call records none; use tile.functional or "
                "tile.pytorch.custom_op, or call it under torch.no_grad()");
  if (torch.hasDualLevel())
    call(torch.refuseTangent, tensor);
}

void refuseTracing() {
  if (const Interface *torch = interface(); torch && torch->mayBeTracing())
    call(torch->refuseTracing);
}

bool needsNoDispatch(PyObject *tuple) {
  const Interface &torch = *interface();
  if (torch.mayBeTracing() || torch.hasDualLevel() || call(torch.hasTransforms) == Py_True)
    return false;
  WithoutOverrides plainly;
  for (Py_ssize_t index = 0; index < PyTuple_Size(tuple); ++index)
    if (PyObject *value = PyTuple_GetItem(tuple, index); isTensor(value))
      if (!torch.isPlain(value) || torch.isRecorded(value) ||
          (attribute(value, torch.isCuda) != Py_True && attribute(value, torch.isCpu) != Py_True))
        return false;
  return true;
}

void noteWrites(const std::vector<Object> &tensors) {
  if (!tensors.empty())
    call(interface()->incrementVersion, toPython(tensors));
}

void *currentStream(PyObject *gpuTensor) {
  // Only a build of PyTorch for CUDA has it.
  static PyObject *rawStream = imported("torch._C", "_cuda_getCurrentRawStream");
  return PyLong_AsVoidPtr(call(rawStream, callMethod(gpuTensor, interface()->getDevice)));
}

Object newBytes(PyObject *model, int64_t count) { return call(interface()->newBytes, model, toPython(count)); }

WithoutOverrides::WithoutOverrides() {
  const Interface *torch = interface();
  if (torch && call(torch->hasFunctionMode) == Py_True) {
    guard = call(torch->disableOverrides);
    callMethod(guard, torch->enter);
  }
}

WithoutOverrides::~WithoutOverrides() {
  if (!guard)
    return;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(PyObject_CallMethodObjArgs(guard, interface()->exit, Py_None, Py_None, Py_None, nullptr));
  PyErr_Restore(type, value, traceback);
}

} // namespace tile::python::torch
