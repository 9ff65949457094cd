#include "runtime/AsDeclared.h"

#include "runtime/Internals.h"

#include <fmt/core.h>

namespace tile::runtime {
namespace {

Array withNibblesFor(const core::Parameter &parameter, const Array &array, const std::string &kernel) {
  const ArrayState &state = Internals::stateOf(array);
  if (state.type != u8 || bit_width(parameter.type) != 4 || state.shape.empty())
    return array;
  if (state.size > 0 && state.shape.back() > 1 && state.strides.back() != 1)
    throw Error(fmt::format("{}: argument '{}' holds 4-bit values as u8, so its last axis needs stride 1, not {}; pass "
                            "it as {} for other strides",
                            kernel, parameter.name, state.strides.back(), name_of(parameter.type)));
  std::vector<int64_t> shape = state.shape, strides = state.strides;
  for (int64_t &stride : strides)
    stride = core::apply(core::IntegerOp::Mul, stride, 2);
  shape.back() *= 2;
  strides.back() = 1;
  ArrayState nibbles(state.device, parameter.type, shape, strides);
  nibbles.data = state.data;
  return Internals::handleOf(std::move(nibbles));
}

Array flatFor(const core::Parameter &parameter, const Array &array, const std::string &kernel) {
  const ArrayState &state = Internals::stateOf(array);
  if (parameter.storage != core::Storage::Chunks128x4 || state.shape.size() < 2)
    return array;
  if (!state.isDense())
    throw Error(fmt::format("{}: argument '{}' is in the 128x4 layout, so it must be flat, or row-major with no gaps, "
                            "but its strides are {}",
                            kernel, parameter.name, describeShape(state.strides)));
  ArrayState flat(state.device, state.type, {state.size}, {});
  flat.data = state.data;
  return Internals::handleOf(std::move(flat));
}

} // namespace

Array asDeclared(const core::Parameter &parameter, const Array &array, const std::string &kernel) {
  return flatFor(parameter, withNibblesFor(parameter, array, kernel), kernel);
}

} // namespace tile::runtime
