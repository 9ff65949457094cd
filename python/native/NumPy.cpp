// NumPy's DLPack export and the buffer protocol both refuse the types of ml_dtypes, so this reads the array interface.
#include "python/native/NumPy.h"

namespace tile::python::numpy {
namespace {

/// What the capsule `__array_struct__` points to.
struct ArrayInterface {
  int two, rank;
  char kind;
  int itemBytes, flags;
  const intptr_t *shape, *byteStrides;
  void *data;
};
constexpr int kWriteable = 0x400;

PyTypeObject *arrayType() {
  static PyObject *type = nullptr;
  if (!type)
    if (PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy"); module && module != Py_None)
      type = imported("numpy", "ndarray");
  return reinterpret_cast<PyTypeObject *>(type);
}

} // namespace

bool isArray(PyObject *value) { return arrayType() && PyObject_TypeCheck(value, arrayType()); }

View viewOf(PyObject *array) {
  static PyObject *dtype = interned("dtype"), *arrayStruct = interned("__array_struct__");
  if (Py_TYPE(array) != arrayType())
    call(Object::take(imported("tile._tensors", "check_array_subclass")), array);
  View view{.library = Library::NumPy,
            .tensor = Object::share(array),
            .memory = attribute(array, arrayStruct),
            .device = hostDevice(),
            .type = typeOf(attribute(array, dtype))};
  const auto *fields = static_cast<const ArrayInterface *>(PyCapsule_GetPointer(view.memory, nullptr));
  if (!fields)
    throw Raised();
  view.address = fields->data;
  view.whyReadOnly = fields->flags & kWriteable ? nullptr : "is read-only";
  view.shape.assign(fields->shape, fields->shape + fields->rank);
  for (intptr_t bytes : std::span(fields->byteStrides, fields->rank)) {
    if (bytes % fields->itemBytes != 0)
      throw Error("its strides are not multiples of its elements' size; pass a copy");
    view.strides.push_back(bytes / fields->itemBytes);
  }
  return view;
}

} // namespace tile::python::numpy
