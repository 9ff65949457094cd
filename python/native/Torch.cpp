#include "python/native/Torch.h"

#include <algorithm>

#include <fmt/core.h>

namespace tile::python::torch {
namespace {

bool isTrue(nb::handle value) { return value.is(Py_True); }

/// The functions that every call needs, looked up once.
struct Interface {
  nb::handle tensorType = imported("torch", "Tensor"), parameterType = imported("torch.nn", "Parameter");
  nb::handle isGradEnabled = imported("torch", "is_grad_enabled"), forwardAd = imported("torch.autograd", "forward_ad");
  nb::handle dispatchModeCount = imported("torch._C", "_len_torch_dispatch_stack");
  nb::handle isJitTracing = imported("torch._C", "_is_tracing");
  nb::handle hasFunctionMode = imported("torch._C", "_is_torch_function_mode_enabled");
  nb::handle hasTransforms = imported("torch._C", "_are_functorch_transforms_active");
  nb::handle disableOverrides = imported("torch._C", "DisableTorchFunction");
  nb::handle incrementVersion = imported("torch._C", "_increment_version");
  nb::handle hooks = nb::module_::import_("tile._torch").release();

  bool isPlain(nb::handle tensor) const { return tensor.type().is(tensorType) || tensor.type().is(parameterType); }
  bool hasDualLevel() const { return nb::cast<int>(forwardAd.attr("_current_level")) >= 0; }
  bool isRecorded(nb::handle tensor) const { return isTrue(tensor.attr("requires_grad")) && isTrue(isGradEnabled()); }
  bool mayBeTracing() const {
    return nb::cast<int>(dispatchModeCount()) > 0 || isTrue(isJitTracing()) ||
           (isTrue(hasFunctionMode()) && isTrue(hooks.attr("traces_before_dispatch")()));
  }
};

/// Null until the caller has imported PyTorch.
const Interface *interface() {
  // An import may let another thread run, which must not then wait for a static's initialiser with the GIL held.
  static const Interface *loaded = nullptr;
  if (!loaded && loadedModule("torch"))
    loaded = new Interface;
  return loaded;
}

View layoutOf(nb::handle tensor) {
  return {.library = Library::Torch,
          .tensor = nb::borrow(tensor),
          .type = typeOf(tensor.attr("dtype")),
          .shape = integersOf(tensor.attr("shape")),
          .strides = integersOf(tensor.attr("stride")())};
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
  int64_t itemBytes = std::max(bit_width(view.type) / 8, 1);
  auto first = nb::cast<int64_t>(view.tensor.attr("storage_offset")()), last = first;
  auto held = nb::cast<int64_t>(view.memory.attr("nbytes")());
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    last += (view.shape[axis] - 1) * view.strides[axis];
  if (reinterpret_cast<intptr_t>(view.address) <= first * itemBytes)
    held = 0;
  if ((last + 1) * itemBytes > held)
    throw Error(fmt::format("its elements need {} bytes, but its storage has {}; it may have been freed",
                            (last + 1) * itemBytes, held));
}

} // namespace

bool isTensor(nb::handle value) {
  const Interface *torch = interface();
  return torch && hasType(value, torch->tensorType);
}

View viewOf(nb::handle tensor) {
  if (!interface()->isPlain(tensor))
    interface()->hooks.attr("check_subclass")(tensor);
  try {
    View view = layoutOf(tensor);
    if (isTrue(tensor.attr("is_cuda")))
      view.device = cudaDevice(nb::cast<int>(tensor.attr("get_device")()));
    else if (isTrue(tensor.attr("is_cpu")))
      view.device = hostDevice();
    else
      throw Error("it is on " + textOf(tensor.attr("device")) + ", but must be on cpu or cuda");
    if (isTrue(tensor.attr("is_neg")()))
      throw Error("it is lazily negated; pass its resolve_neg()");
    view.memory = tensor.attr("untyped_storage")();
    view.address = addressOf(tensor);
    checkStorage(view);
    return unpacked(std::move(view));
  } catch (const nb::python_error &error) {
    if (error.matches(errorType()) || !error.matches(PyExc_RuntimeError))
      throw;
    throw Error("it is not a plain strided tensor, or is inside a torch.func transform: " + textOf(error.value()));
  }
}

View describe(nb::handle tensor) { return unpacked(layoutOf(tensor)); }

void *addressOf(nb::handle tensor) { return reinterpret_cast<void *>(nb::cast<uintptr_t>(tensor.attr("data_ptr")())); }

void refuseGradient(nb::handle tensor) {
  const Interface &torch = *interface();
  if (torch.isRecorded(tensor))
    throw Error("it requires a gradient, and a direct call records none; use tile.functional or "
                "tile.pytorch.custom_op, or call it under torch.no_grad()");
  if (torch.hasDualLevel())
    torch.hooks.attr("refuse_tangent")(tensor);
}

void refuseTracing() {
  if (const Interface *torch = interface(); torch && torch->mayBeTracing())
    torch->hooks.attr("refuse_tracing")();
}

Need needOf(const nb::args &values) {
  const Interface &torch = *interface();
  if (torch.mayBeTracing() || torch.hasDualLevel() || isTrue(torch.hasTransforms()))
    return Need::Dispatcher;
  WithoutOverrides plainly;
  Need need = Need::Nothing;
  for (nb::handle value : values) {
    if (!isTensor(value))
      continue;
    if (!torch.isPlain(value) || (!isTrue(value.attr("is_cuda")) && !isTrue(value.attr("is_cpu"))))
      return Need::Dispatcher;
    if (torch.isRecorded(value))
      need = Need::Autograd;
  }
  return need;
}

void noteWrites(const std::vector<nb::handle> &tensors) {
  if (!tensors.empty())
    interface()->incrementVersion(tensors);
}

void *currentStream(nb::handle gpuTensor) {
  // Only a build of PyTorch for CUDA has it.
  static nb::handle rawStream = imported("torch._C", "_cuda_getCurrentRawStream");
  return reinterpret_cast<void *>(nb::cast<uintptr_t>(rawStream(gpuTensor.attr("get_device")())));
}

nb::object newBytes(nb::handle model, int64_t count) { return interface()->hooks.attr("new_bytes")(model, count); }

WithoutOverrides::WithoutOverrides() {
  const Interface *torch = interface();
  if (torch && isTrue(torch->hasFunctionMode())) {
    guard = torch->disableOverrides();
    guard.attr("__enter__")();
  }
}

WithoutOverrides::~WithoutOverrides() {
  if (guard)
    guard.attr("__exit__")(nb::none(), nb::none(), nb::none());
}

} // namespace tile::python::torch
