#include "runtime/Bind.h"

#include "core/Convert.h"
#include "core/FloatFormat.h"
#include "core/Text.h"
#include "runtime/Internals.h"
#include "runtime/Overlap.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace tile::runtime {
using core::Parameter;
using core::Role;
using core::Storage;

namespace {

int64_t ceilDiv(int64_t lhs, int64_t rhs) { return core::apply(core::IntegerOp::CeilDiv, lhs, rhs); }

std::string quoted(const std::string &name) { return fmt::format("'{}'", name); }

const char *describeStorage(Storage storage) {
  static constexpr std::array names{"plain", "NZ", "paired", "transposed paired", "128x4"};
  return names[static_cast<size_t>(storage)];
}

/// What a stored shape says of a logical size: the size itself, or, where storage rounds it up, a bound.
struct Evidence {
  int64_t value;
  bool exact;
};

std::optional<Evidence> evidenceFor(const Parameter &parameter, std::span<const int64_t> stored, size_t axis) {
  switch (parameter.storage) {
  case Storage::Plain:
    return Evidence{stored[axis], true};
  case Storage::Nz:
    return Evidence{axis == 0 ? stored[1] * 16 : stored[0] * core::nzColumns(parameter.type), false};
  case Storage::Paired:
    return Evidence{axis == 0 ? stored[0] : stored[1] * 2, axis == 0};
  case Storage::PairedTransposed:
    return Evidence{axis == 0 ? stored[1] : stored[0] * 2, axis == 0};
  default:
    return std::nullopt;
  }
}

/// Appends a tensor's strides to the frame, and gives its facts. The stride of an axis of length 1 is never multiplied
/// by anything but 0, so it is replaced by one that keeps the tensor aligned. So are those of an empty tensor, which
/// counts as dense.
core::TensorFacts appendStrides(const ArrayState &array, std::vector<int64_t> &frame) {
  int rank = static_cast<int>(array.shape.size());
  core::TensorFacts facts{.alignedAddress = reinterpret_cast<uintptr_t>(array.data.get()) % kVariantAlignment == 0,
                          .dense = array.isDense()};
  for (int axis = 0; axis < rank; ++axis)
    if (array.shape[axis] == 1)
      facts.contiguousAxis = axis;
  for (int axis = 0; axis < rank; ++axis)
    if (array.shape[axis] != 1 && array.strides[axis] == 1)
      facts.contiguousAxis = axis;

  int64_t unit = 128 / bit_width(array.type), whole = ceilDiv(array.highest - array.lowest + 1, unit) * unit;
  facts.aligned = facts.alignedAddress && facts.contiguousAxis >= 0;
  for (int axis = 0; axis < rank; ++axis) {
    int64_t size = array.shape[axis];
    int64_t stride = axis == facts.contiguousAxis ? 1
                     : array.size == 0            ? unit
                     : size == 1                  ? whole
                                                  : array.strides[axis];
    frame.push_back(stride);
    facts.aligned &= size >= 1 && size <= int64_t{1} << 30;
    if (axis != facts.contiguousAxis)
      facts.aligned &= stride > 0 && stride % unit == 0 && stride / unit < int64_t{1} << 36;
  }
  return facts;
}

core::IndexFacts factsOfSize(int64_t size, bool isReduced, bool isInner, int64_t divisor) {
  constexpr int64_t step = 1024;
  int64_t bound = size > step
                      ? (size + step - 1) / step * step
                      : static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(size, isInner ? 4 : 64)));
  if (size > (isReduced ? 8192 : 256))
    bound = !isReduced || size > core::kVeryLongRowBound
                ? factsOfScalar(size).bound
                : std::max(static_cast<int64_t>(std::bit_ceil<uint64_t>(size)), core::kLongRowBound);
  // A product of two such sizes fits in 32 bits.
  constexpr int64_t sideOfImage = 1 << 14;
  if (isInner && !isReduced && size > 256 && size <= sideOfImage)
    bound = sideOfImage;
  auto ifExact = [&](int64_t by) { return size % by == 0 ? by : 1; };
  return {.bound = bound, .divisor = std::max(ifExact(divisor), ifExact(16)), .positive = size > 0};
}

class Binder {
public:
  explicit Binder(const core::Signature &signature)
      : signature(signature), parameters(signature.parameters), values(parameters.size()) {}

  void take(std::span<const NamedArgument> arguments) {
    for (const NamedArgument &argument : arguments) {
      size_t index = std::ranges::find(parameters, argument.name, &Parameter::name) - parameters.begin();
      if (index == parameters.size())
        fail(fmt::format("there is no argument {}{}; it takes {}", quoted(argument.name),
                         suggestParameter(argument.name), listParameters()));
      if (std::exchange(values[index], &argument.value))
        fail(fmt::format("argument {} is given twice", quoted(argument.name)));
    }
  }

  void take(std::span<const ArgumentValue> ordered) {
    if (ordered.size() != parameters.size())
      fail(fmt::format("it takes {} arguments ({}), but was given {}", parameters.size(), listParameters(),
                       ordered.size()));
    std::ranges::transform(ordered, values.begin(), [](const ArgumentValue &value) { return &value; });
  }

  Call bind() {
    for (size_t index = 0; index < parameters.size(); ++index)
      if (!values[index])
        fail(fmt::format("argument {} is missing; it takes {}", quoted(parameters[index].name), listParameters()));
    checkSizes();
    Call call{.device = commonDevice(), .frame = sizes};
    checkOverlap();
    for (int index = 0; index < std::ssize(sizes); ++index)
      call.variant.sizes.push_back(
          factsOfSize(sizes[index], std::ranges::count(signature.reducedSizes, index) != 0,
                      std::ranges::count(signature.innerSizes, index) != 0,
                      index < std::ssize(signature.divisors) ? signature.divisors[index] : 16));
    for (size_t index = 0; index < parameters.size(); ++index) {
      const ArrayState *array = arrayAt(index);
      call.frame.push_back(array ? reinterpret_cast<intptr_t>(array->data.get())
                                 : scalarSlot(signature, index, *values[index]));
      call.variant.parameters.push_back(array ? appendStrides(*array, call.frame) : core::TensorFacts());
      // Whether rows are aligned already tells such sizes apart, so this makes no more variants.
      const std::vector<core::Expr> &shape = parameters[index].shape;
      if (std::optional<int> row = shape.size() > 1 ? shape.back().asSlot() : std::nullopt)
        if (int64_t unit = 128 / bit_width(parameters[index].type); unit < 16 && sizes[*row] % unit == 0)
          call.variant.sizes[*row].divisor = std::max(call.variant.sizes[*row].divisor, unit);
    }
    for (int index : signature.loopScalars)
      call.variant.scalars.push_back(factsOfScalar(call.frame[signature.slotOf(index)]));
    return call;
  }

  void checkSizes() {
    for (size_t index = 0; index < parameters.size(); ++index)
      if (values[index])
        checkKind(index);
    inferSizes();
    for (size_t index = 0; index < parameters.size(); ++index)
      if (const ArrayState *array = arrayAt(index); array && array->shape != wantedShape(index))
        failShape(index);
    for (const core::Requirement &requirement : signature.requirements) {
      int64_t lhs = requirement.lhs.evaluate(sizes), rhs = requirement.rhs.evaluate(sizes);
      if (requirement.atMost && requirement.lhs.wraps(sizes))
        fail(fmt::format("{}, but {} is too large for 64 bits{}", requirement.what,
                         requirement.lhs.str(signature.sizes), describeSizes(std::array{requirement.lhs})));
      if (requirement.atMost ? lhs > rhs : lhs != rhs)
        fail(fmt::format("{}, but {}{}{}{}", requirement.what, describeValue(requirement.lhs),
                         requirement.atMost ? " is more than " : " is not ", describeValue(requirement.rhs),
                         describeSizes(std::array{requirement.lhs, requirement.rhs})));
    }
  }

  std::vector<int64_t> wantedShape(size_t index) const {
    const Parameter &parameter = parameters[index];
    std::vector<int64_t> logical;
    for (const core::Expr &size : parameter.shape)
      logical.push_back(size.evaluate(sizes));
    if (std::ranges::any_of(logical, [](int64_t size) { return size < 0; }))
      fail(fmt::format("argument {} would have the shape {}{}", quoted(parameter.name), describeShape(logical),
                       describeSizes(parameter.shape)));
    return storedShape(parameter.storage, parameter.type, logical);
  }

private:
  [[noreturn]] void fail(const std::string &problem) const {
    throw Error(fmt::format("{}: {}", signature.kernel, problem));
  }

  const ArrayState *arrayAt(size_t index) const {
    const auto *array = std::get_if<Array>(values[index]);
    return array ? &Internals::stateOf(*array) : nullptr;
  }

  std::string suggestParameter(const std::string &name) const {
    std::vector<std::string> names;
    std::ranges::transform(parameters, std::back_inserter(names), &Parameter::name);
    return core::suggestion(name, names);
  }

  std::string listParameters() const {
    std::string list;
    for (const Parameter &parameter : parameters)
      list += (list.empty() ? "" : ", ") + parameter.name;
    return list.empty() ? "none" : list;
  }

  std::string describeDeclaration(const Parameter &parameter) const {
    std::string list;
    for (const core::Expr &size : parameter.shape)
      list += (list.empty() ? "" : ", ") + size.str(signature.sizes);
    return fmt::format("[{}]{}", list,
                       parameter.storage == Storage::Plain
                           ? ""
                           : fmt::format(" in the {} layout", describeStorage(parameter.storage)));
  }

  std::string describeValue(const core::Expr &expr) const {
    return fmt::format("{}{}", expr.asConstant() ? "" : expr.str(signature.sizes) + " = ", expr.evaluate(sizes));
  }

  /// Such as " (K = 64 from 'a')".
  std::string describeSizes(std::span<const core::Expr> exprs) const {
    std::string list;
    for (int slot = 0; slot < std::ssize(sizes); ++slot)
      if (std::ranges::any_of(exprs, [&](const core::Expr &expr) { return std::ranges::count(expr.slots(), slot); }))
        list += fmt::format("{}{} = {} from {}", list.empty() ? "" : ", ", signature.sizes[slot], sizes[slot],
                            quoted(sources[slot].parameter->name));
    return list.empty() ? "" : fmt::format(" ({})", list);
  }

  void checkKind(size_t index) const {
    const Parameter &parameter = parameters[index];
    const ArrayState *array = arrayAt(index);
    auto subject = [&] { return "argument " + quoted(parameter.name); };
    if ((parameter.role == Role::Scalar) == (array != nullptr))
      fail(subject() + (array ? " must be a number, but is an array" : " must be an array, but is a number"));
    if (array && array->type != parameter.type)
      fail(fmt::format("{} has type {}, but must have type {}", subject(), name_of(array->type),
                       name_of(parameter.type)));
    if (array && std::ssize(array->shape) != parameter.storedRank())
      fail(fmt::format("{} has shape {} of rank {}, but must have rank {}: {}", subject(), describeShape(array->shape),
                       array->shape.size(), parameter.storedRank(), describeDeclaration(parameter)));
  }

  /// A size takes the first exact evidence, or else the least bound. Inputs speak first, so that it is a wrong output
  /// that gets the blame.
  void inferSizes() {
    sizes.assign(signature.sizes.size(), 0);
    sources.assign(sizes.size(), {});
    for (bool outputs : {false, true})
      for (size_t index = 0; index < parameters.size(); ++index)
        if (arrayAt(index) && (parameters[index].role == Role::Output) == outputs)
          inferSizesFrom(parameters[index], *arrayAt(index));
    for (size_t slot = 0; slot < sizes.size(); ++slot)
      if (!sources[slot].parameter)
        fail(fmt::format("nothing gives the size {}: it must stand alone as a dimension of some array that is passed",
                         quoted(signature.sizes[slot])));
  }

  void inferSizesFrom(const Parameter &parameter, const ArrayState &array) {
    for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
      std::optional<int> slot = parameter.shape[axis].asSlot();
      std::optional<Evidence> evidence = evidenceFor(parameter, array.shape, axis);
      if (!slot || !evidence || sources[*slot].exact)
        continue;
      if (evidence->exact || !sources[*slot].parameter || evidence->value < sizes[*slot]) {
        sizes[*slot] = evidence->value;
        sources[*slot] = {&parameter, evidence->exact};
      }
    }
  }

  [[noreturn]] void failShape(size_t index) const {
    const Parameter &parameter = parameters[index];
    std::string wanted = describeShape(wantedShape(index)), declared = describeDeclaration(parameter);
    fail(fmt::format("argument {} has shape {}, but must have shape {}{}{}", quoted(parameter.name),
                     describeShape(arrayAt(index)->shape), wanted, declared == wanted ? "" : ", which is " + declared,
                     describeSizes(parameter.shape)));
  }

  std::optional<Device> commonDevice() const {
    std::optional<size_t> first;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (!arrayAt(index) || !arrayAt(index)->device)
        continue;
      first = first.value_or(index);
      if (arrayAt(index)->device != arrayAt(*first)->device)
        fail(fmt::format("argument {} is on device {}, but {} is on {}", quoted(parameters[index].name),
                         arrayAt(index)->device->facts().name(), quoted(parameters[*first].name),
                         arrayAt(*first)->device->facts().name()));
    }
    for (size_t index = 0; index < parameters.size(); ++index)
      if (arrayAt(index) && !arrayAt(index)->device)
        return std::nullopt;
    return first ? std::optional(Internals::handleOf(arrayAt(*first)->device)) : std::nullopt;
  }

  void checkOverlap() const {
    for (size_t index = 0; index < parameters.size(); ++index) {
      const ArrayState *written = arrayAt(index);
      if (!written || !written->device || parameters[index].role == Role::Input)
        continue;
      if (mayOverlapItself(*written))
        fail(fmt::format("argument {} is written, but with shape {} and strides {} its elements overlap each other",
                         quoted(parameters[index].name), describeShape(written->shape),
                         describeShape(written->strides)));
      for (size_t other = 0; other < parameters.size(); ++other)
        if (other != index && arrayAt(other) && arrayAt(other)->device && mayOverlap(*written, *arrayAt(other)))
          fail(fmt::format(
              "argument {} is written, but overlaps {}; pass separate memory, or declare one inout argument",
              quoted(parameters[index].name), quoted(parameters[other].name)));
    }
  }

  struct Source {
    const Parameter *parameter = nullptr;
    bool exact = false;
  };

  const core::Signature &signature;
  const std::vector<Parameter> &parameters;
  std::vector<const ArgumentValue *> values; ///< By parameter; null if not given.
  std::vector<int64_t> sizes;
  std::vector<Source> sources; ///< By size.
};

} // namespace

Call bindByName(const core::Signature &signature, std::span<const NamedArgument> arguments) {
  Binder binder(signature);
  binder.take(arguments);
  return binder.bind();
}

Call bindInOrder(const core::Signature &signature, std::span<const ArgumentValue> values) {
  Binder binder(signature);
  binder.take(values);
  return binder.bind();
}

int64_t scalarSlot(const core::Signature &signature, size_t index, const ArgumentValue &number) {
  const Parameter &parameter = signature.parameters[index];
  const auto *integer = std::get_if<int64_t>(&number);
  double real = integer ? static_cast<double>(*integer) : std::get<double>(number);
  if (is_float(parameter.type)) {
    core::Bits bits = integer ? core::fromInteger(*integer, parameter.type) : core::fromDouble(real, parameter.type);
    return static_cast<int64_t>(core::convert(bits, parameter.type, f32));
  }
  auto [least, greatest] = core::rangeOf(parameter.type);
  bool whole = integer || (real == std::trunc(real) && std::abs(real) < 0x1p63);
  int64_t value = integer ? *integer : whole ? static_cast<int64_t>(real) : 0;
  if (!whole || value < least || value > greatest) {
    std::string found = integer ? fmt::format("{}", *integer) : fmt::format("{:g}", real);
    throw Error(fmt::format("{}: argument {} is {}, but its type {} holds the whole numbers from {} to {}",
                            signature.kernel, quoted(parameter.name), found, name_of(parameter.type), least, greatest));
  }
  return value;
}

core::IndexFacts factsOfScalar(int64_t value) {
  bool isOrdinary = value >= -core::kOrdinaryBound && value <= core::kOrdinaryBound;
  return {.bound = isOrdinary ? core::kOrdinaryBound : 0, .positive = value > 0};
}

std::pair<int64_t, int64_t> byteSpanOf(const Array &array) {
  const ArrayState &state = Internals::stateOf(array);
  int64_t bits = bit_width(state.type);
  if (state.size == 0)
    return {0, 0};
  return {state.lowest * bits >> 3, ceilDiv((state.highest + 1) * bits, 8)};
}

Array describeArray(DType type, std::vector<int64_t> shape) {
  return Internals::handleOf(ArrayState(nullptr, type, std::move(shape), {}));
}

std::vector<int64_t> storedShape(Storage storage, DType type, std::span<const int64_t> logical) {
  if (storage == Storage::Plain)
    return {logical.begin(), logical.end()};
  std::vector<int64_t> shape;
  for (const core::Expr &size : storedShape(storage, type, std::vector<core::Expr>(logical.begin(), logical.end())))
    shape.push_back(*size.asConstant());
  return shape;
}

std::vector<core::Expr> storedShape(Storage storage, DType type, std::span<const core::Expr> logical) {
  auto blocks = [&](int axis, int64_t size) {
    return core::Expr::combine(core::IntegerOp::CeilDiv, logical[axis], size);
  };
  switch (storage) {
  case Storage::Nz:
    return {blocks(1, core::nzColumns(type)), blocks(0, 16), 16, core::nzColumns(type)};
  case Storage::Paired:
    return {logical[0], blocks(1, 2), 2};
  case Storage::PairedTransposed:
    return {blocks(1, 2), logical[0], 2};
  case Storage::Chunks128x4:
    return {blocks(0, 128) * 512 * blocks(1, 4)};
  default:
    return {logical.begin(), logical.end()};
  }
}

std::vector<std::vector<int64_t>> inferShapes(const core::Signature &signature,
                                              std::span<const NamedArgument> arguments) {
  Binder binder(signature);
  binder.take(arguments);
  binder.checkSizes();
  std::vector<std::vector<int64_t>> shapes(signature.parameters.size());
  for (size_t index = 0; index < shapes.size(); ++index)
    shapes[index] = binder.wantedShape(index);
  return shapes;
}

} // namespace tile::runtime
