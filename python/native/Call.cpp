#include "python/native/Call.h"

#include "python/native/DLPack.h"
#include "python/native/NumPy.h"
#include "runtime/Bind.h"

namespace tile::python {
namespace {

bool isBits(PyObject *value) {
  static PyObject *type = imported("tile._tensors", "Bits");
  return PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject *>(type));
}

bool isDescription(PyObject *value) {
  static PyObject *type = imported("tile._tensors", "Description");
  return PyObject_TypeCheck(value, reinterpret_cast<PyTypeObject *>(type));
}

bool isNumberOrText(PyObject *value) {
  return PyLong_Check(value) || PyUnicode_Check(value) || PyFloat_CheckExact(value);
}

void readNumberOrText(PyObject *value, Call::Given &argument) {
  if (PyUnicode_Check(value)) {
    if (argument.value.emplace<std::string>(textOf(value)).find('\0') != std::string::npos)
      throw Error("it holds a null character");
  } else if (PyLong_Check(value)) {
    int overflows = 0;
    argument.value = int64_t{PyLong_AsLongLongAndOverflow(value, &overflows)};
    if (overflows)
      throw Error("it does not fit in 64 bits");
  } else {
    argument.value = PyFloat_AsDouble(value);
  }
}

template <typename T> void append(std::string &key, const T &value) {
  key.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

template <typename T> void appendAll(std::string &key, const T &values) {
  append(key, static_cast<uint32_t>(values.size()));
  key.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(values[0]));
}

} // namespace

Call::Call(const Kernel &kernel, PyObject *arguments, Purpose purpose, std::optional<void *> chosenStream)
    : kernel(kernel), purpose(purpose) {
  if (purpose == Purpose::Launch)
    torch::refuseTracing();
  constexpr size_t kUsualOutputs = 2;
  given.reserve((arguments ? PyDict_Size(arguments) : 0) + kUsualOutputs);
  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; arguments && PyDict_Next(arguments, &position, &name, &value);)
    if (value != Py_None)
      given.push_back({Object::share(name), Object::share(value), textOf(name)});

  // A DLPack producer must be told the stream, which PyTorch's tensors decide.
  std::vector<Given *> producers;
  for (Given &argument : given) {
    if (!read(argument, /*readsProducers=*/false))
      producers.push_back(&argument);
    else if (const View *view = argument.view();
             view && !chosenStream && !streamOwner && view->device && view->device != hostDevice())
      streamOwner = view->tensor;
  }
  stream = streamOwner ? torch::currentStream(streamOwner) : chosenStream.value_or(nullptr);
  for (Given *argument : producers)
    read(*argument, /*readsProducers=*/true);
}

std::optional<View> Call::viewOf(PyObject *value, bool readsProducers) const {
  static PyObject *data = interned("data"), *dtype = interned("dtype"), *shape = interned("shape");
  if (torch::isTensor(value)) {
    if (purpose == Purpose::Describe)
      return torch::describe(value);
    View view = torch::viewOf(value);
    torch::refuseGradient(value);
    return view;
  }
  if (numpy::isArray(value))
    return numpy::viewOf(value);
  if (isBits(value)) {
    std::optional<View> view = viewOf(attribute(value, data), readsProducers);
    if (view)
      view->takeAs(typeNamed(textOf(attribute(value, dtype))));
    else if (readsProducers)
      throw Error("Bits takes a tensor");
    return view;
  }
  if (purpose == Purpose::Describe && isDescription(value))
    return View{.type = typeNamed(textOf(attribute(value, dtype))), .shape = integersOf(attribute(value, shape))};
  return readsProducers && dlpack::isProducer(value) ? std::optional(dlpack::viewOf(value, stream)) : std::nullopt;
}

bool Call::read(Given &argument, bool readsProducers) const {
  static PyObject *numberOrText = imported("tile._tensors", "number_or_text");
  try {
    try {
      if (isNumberOrText(argument.object))
        readNumberOrText(argument.object, argument);
      else if (std::optional<View> view = viewOf(argument.object, readsProducers))
        argument.value = std::move(*view);
      else if (readsProducers)
        readNumberOrText(call(numberOrText, argument.object), argument);
      else
        return false;
      return true;
    } catch (const Raised &) {
      rethrowAsError(errorType());
    }
  } catch (const Error &error) {
    fail(argument.name, std::string(": ") + error.what());
  }
}

void Call::add(const Object &name, Object tensor) {
  read(given.emplace_back(Given{name, std::move(tensor), textOf(name)}), /*readsProducers=*/true);
}

void Call::addLike(const Object &name, Object tensor, const View &model) {
  View view = model;
  view.address = torch::addressOf(tensor);
  view.tensor = tensor;
  given.push_back({name, std::move(tensor), textOf(name), std::move(view)});
}

const View *Call::firstView() const {
  for (const Given &argument : given)
    if (const View *view = argument.view())
      return view;
  return nullptr;
}

Arguments Call::arguments() const {
  Arguments result;
  for (const Given &argument : given)
    std::visit(
        [&]<typename T>(const T &value) {
          if constexpr (std::same_as<T, View>) {
            try {
              result.emplace_back(std::string(argument.name), value.array());
            } catch (const Error &error) {
              fail(argument.name, std::string(": ") + error.what());
            }
          } else {
            result.emplace_back(std::string(argument.name), value);
          }
        },
        argument.value);
  return result;
}

void Call::appendKey(std::string &key) const {
  for (const Given &argument : given) {
    appendAll(key, argument.name);
    key.push_back(static_cast<char>(argument.value.index()));
    if (const auto *text = std::get_if<std::string>(&argument.value))
      appendAll(key, *text);
    if (const View *view = argument.view()) {
      append(key, *view->device);
      key.push_back(static_cast<char>(view->library));
      key.push_back(static_cast<char>(view->type));
      key.push_back(static_cast<char>(reinterpret_cast<uintptr_t>(view->address) % runtime::kVariantAlignment));
      appendAll(key, view->shape);
      appendAll(key, view->strides);
    }
  }
}

void Call::fail(std::string_view name, const std::string &problem) const {
  throw Error(kernel.name() + ": argument '" + std::string(name) + "'" + problem);
}

} // namespace tile::python
