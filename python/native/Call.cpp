#include "python/native/Call.h"

#include "python/native/DLPack.h"
#include "python/native/NumPy.h"
#include "runtime/Bind.h"

namespace tile::python {
namespace {

bool isNumberOrText(nb::handle value) {
  return nb::isinstance<nb::int_>(value) || nb::isinstance<nb::str>(value) || PyFloat_CheckExact(value.ptr());
}

void readNumberOrText(nb::handle value, Call::Given &argument) {
  if (nb::isinstance<nb::str>(value)) {
    if (std::string &text = argument.value.emplace<std::string>();
        !nb::try_cast(value, text) || text.find('\0') != std::string::npos)
      throw Error("it holds a null character, or is not valid Unicode");
  } else if (nb::isinstance<nb::int_>(value)) {
    if (!nb::try_cast(value, argument.value.emplace<int64_t>()))
      throw Error("it does not fit in 64 bits");
  } else {
    argument.value = nb::cast<double>(value);
  }
}

DType typeNamedBy(nb::handle wrapper) { return typeNamed(textOf(wrapper.attr("dtype"))); }

template <typename T> void append(std::string &key, const T &value) {
  key.append(reinterpret_cast<const char *>(&value), sizeof(value));
}

template <typename T> void appendAll(std::string &key, const T &values) {
  append(key, static_cast<uint32_t>(values.size()));
  key.append(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(values[0]));
}

} // namespace

Call::Call(const Kernel &kernel, const nb::dict &arguments, Purpose purpose, std::optional<void *> chosenStream)
    : kernel(kernel), purpose(purpose) {
  if (purpose == Purpose::Launch)
    torch::refuseTracing();
  plainly.emplace();
  constexpr size_t kUsualOutputs = 2;
  given.reserve(arguments.size() + kUsualOutputs);
  for (auto [name, value] : arguments)
    if (!value.is_none())
      given.push_back({nb::borrow(name), nb::borrow(value), nb::cast<std::string_view>(name)});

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

std::optional<View> Call::viewOf(nb::handle value, bool readsProducers) const {
  static nb::handle bits = imported("tile._tensors", "Bits"), description = imported("tile._tensors", "Description");
  if (torch::isTensor(value)) {
    if (purpose == Purpose::Describe)
      return torch::describe(value);
    View view = torch::viewOf(value);
    torch::refuseGradient(value);
    return view;
  }
  if (numpy::isArray(value))
    return numpy::viewOf(value);
  if (hasType(value, bits)) {
    std::optional<View> view = viewOf(value.attr("data"), readsProducers);
    if (view)
      view->takeAs(typeNamedBy(value));
    else if (readsProducers)
      throw Error("Bits takes a tensor");
    return view;
  }
  if (purpose == Purpose::Describe && hasType(value, description))
    return View{.type = typeNamedBy(value), .shape = integersOf(value.attr("shape"))};
  return readsProducers && dlpack::isProducer(value) ? std::optional(dlpack::viewOf(value, stream)) : std::nullopt;
}

bool Call::read(Given &argument, bool readsProducers) const {
  static nb::handle numberOrText = imported("tile._tensors", "number_or_text");
  try {
    if (isNumberOrText(argument.object))
      readNumberOrText(argument.object, argument);
    else if (std::optional<View> view = viewOf(argument.object, readsProducers))
      argument.value = std::move(*view);
    else if (readsProducers)
      readNumberOrText(numberOrText(argument.object), argument);
    else
      return false;
    return true;
  } catch (const nb::python_error &error) {
    if (!error.matches(errorType()) && !error.matches(PyExc_BufferError))
      throw;
    fail(argument.name, ": " + textOf(error.value()));
  } catch (const Error &error) {
    fail(argument.name, std::string(": ") + error.what());
  }
}

void Call::add(const nb::object &name, nb::object tensor) {
  read(given.emplace_back(Given{name, std::move(tensor), nb::cast<std::string_view>(name)}), /*readsProducers=*/true);
}

void Call::addLike(const nb::object &name, nb::object tensor, const View &model) {
  View view = model;
  view.address = torch::addressOf(tensor);
  view.tensor = tensor;
  given.push_back({name, std::move(tensor), nb::cast<std::string_view>(name), std::move(view)});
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
