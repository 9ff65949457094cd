#include "python/native/View.h"

#include "runtime/Bind.h"
#include "runtime/Internals.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

namespace tile::python {

void View::takeAs(DType other) {
  if (bit_width(type) % bit_width(other) != 0)
    throw Error("the bits of " + std::string(name_of(type)) + " cannot be taken as " + std::string(name_of(other)));
  int64_t parts = bit_width(std::exchange(type, other)) / bit_width(other);
  if (parts == 1)
    return;
  // A transposed matrix is packed along its first axis.
  auto unit = std::find(strides.rbegin(), strides.rend(), 1);
  if (unit == strides.rend() && (shape.empty() || (shape.back() != 1 && std::ranges::count(shape, 0) == 0)))
    throw Error("packed " + std::string(name_of(type)) + " needs an axis of stride 1, but the strides are " +
                runtime::describeShape(strides));
  size_t packed = unit == strides.rend() ? shape.size() - 1 : strides.rend() - unit - 1;
  for (int64_t &stride : strides)
    stride = core::apply(core::IntegerOp::Mul, stride, parts);
  strides[packed] = 1;
  shape[packed] = core::apply(core::IntegerOp::Mul, shape[packed], parts);
}

Array View::array() const {
  return device ? Array::wrap(*device, type, address, shape, strides) : runtime::describeArray(type, shape);
}

Device hostDevice() {
  static const Device cpu("cpu");
  return cpu;
}

Device cudaDevice(int64_t number) {
  static std::map<int64_t, Device> opened;
  auto found = opened.find(number);
  return (found != opened.end() ? found : opened.emplace(number, fmt::format("cuda:{}", number)).first)->second;
}

DType typeNamed(std::string_view name) {
  std::optional<DType> type = parse_dtype(name);
  if (!type)
    throw Error("Tile has no type " + std::string(name));
  return *type;
}

DType typeOf(nb::handle theirs) {
  static nb::handle known = nb::dict().release(), ourType = imported("tile._tensors", "our_type");
  if (nb::handle number = PyDict_GetItem(known.ptr(), theirs.ptr()))
    return static_cast<DType>(nb::cast<int>(number));
  DType type = typeNamed(nb::cast<std::string>(ourType(theirs)));
  known[theirs] = static_cast<int>(type);
  return type;
}

} // namespace tile::python
