// NumPy's DLPack export and the buffer protocol both refuse the types of ml_dtypes, so this reads the array interface.
#include "python/native/NumPy.h"

#include <span>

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

nb::handle arrayType() {
  static nb::handle type;
  if (!type && loadedModule("numpy"))
    type = imported("numpy", "ndarray");
  return type;
}

} // namespace

bool isArray(nb::handle value) { return arrayType() && hasType(value, arrayType()); }

View viewOf(nb::handle array) {
  if (!array.type().is(arrayType()))
    nb::module_::import_("tile._tensors").attr("check_array_subclass")(array);
  View view{.library = Library::NumPy,
            .tensor = nb::borrow(array),
            .memory = array.attr("__array_struct__"),
            .device = hostDevice(),
            .type = typeOf(array.attr("dtype"))};
  const auto *fields = static_cast<const ArrayInterface *>(nb::cast<nb::capsule>(view.memory).data());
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
