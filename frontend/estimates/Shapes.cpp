#include "tile/shapes.h"

#include "core/Text.h"
#include "frontend/estimates/Described.h"
#include "jit/Context.h"
#include "passes/Pipeline.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"
#include "runtime/Internals.h"

#include <fmt/core.h>

using namespace tilec;

tile::detail::KernelInternals::Described tilec::describeFully(const tile::Kernel &kernel, tile::Arguments arguments) {
  using tile::runtime::Internals;
  bool hasArray = false;
  for (tile::Argument &argument : arguments)
    if (const auto *array = std::get_if<tile::Array>(&argument.value)) {
      argument.value = Internals::handleOf({nullptr, array->dtype(), array->shape(), array->strides()});
      hasArray = true;
    }
  if (!hasArray)
    for (const tile::ArgumentInfo &info : kernel.describe(arguments))
      if (info.role != tile::ArgumentInfo::Role::scalar)
        arguments.emplace_back(info.name, tile::describe_array(info.type, info.shape));
  return tile::detail::KernelInternals::describe(kernel, arguments);
}

namespace tile {
namespace {

/// As the program has it, though views and gathers have become loads by now.
std::string nameOf(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return load.getIndices() ? "gather" : "view";
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case<UnaryOp, BinaryOp, CompareOp>([](auto each) {
        if constexpr (std::is_same_v<decltype(each), CompareOp>)
          return stringifyEnum(each.getRelation());
        else
          return stringifyEnum(each.getKind());
      })
      .Case([](scf::ForOp) { return "loop"; })
      .Case([](scf::IfOp) { return "when"; })
      .Case([](MaskOp) { return "fill_padding"; })
      .Default([](Operation *each) { return each->getName().stripDialect(); })
      .str();
}

std::vector<Intermediate> intermediatesOf(KernelOp kernel, std::span<const int64_t> frame) {
  SmallVector<Value> values;
  kernel.walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (isa<TemporaryOp>(op) || (isTile(result) && !shapeOf(result).empty()))
        values.push_back(result);
  });
  IndexBuilder indices(kernel);
  std::vector<Intermediate> intermediates;
  for (Value value : values) {
    Intermediate each{nameOf(value.getDefiningOp()), describeLocation(value.getLoc()), *dtypeOf(elementOf(value))};
    for (Value size : isTile(value) ? allSizesOf(indices, value) : SmallVector<Value>(sizesOf(value)))
      each.shape.push_back(hostExprOf(size).evaluate(frame));
    intermediates.push_back(std::move(each));
  }
  return intermediates;
}

} // namespace

Array describe_array(DType type, std::vector<int64_t> shape) { return runtime::describeArray(type, std::move(shape)); }

const Array &Shapes::output(std::string_view name) const {
  std::vector<std::string> names;
  for (const Argument &each : outputs) {
    if (each.name == name)
      return std::get<Array>(each.value);
    names.push_back(each.name);
  }
  throw Error(fmt::format("there is no output '{}'{}; there are {}", name, core::suggestion(name, names),
                          names.empty() ? "none" : llvm::join(names, ", ")));
}

Shapes infer_shapes(const Kernel &kernel, const Arguments &arguments) {
  auto described = describeFully(kernel, arguments);
  Shapes shapes;
  for (const ArgumentInfo &info : kernel.describe(arguments))
    if (info.role == ArgumentInfo::Role::output || info.role == ArgumentInfo::Role::inout)
      shapes.outputs.emplace_back(info.name, describe_array(info.type, info.shape));
  described.program->withKernel([&](Context &context, KernelOp op) {
    context.check(resolveProgram(op), kernel.name());
    shapes.intermediates = intermediatesOf(op, described.call.frame);
  });
  return shapes;
}

Shapes infer_shapes(const std::vector<kernels::Group> &groups, const Arguments &options) {
  Shapes all;
  std::optional<Array> first;
  int64_t rows = 0;
  for (auto [number, group] : llvm::enumerate(groups)) {
    try {
      Shapes shapes = infer_shapes(kernels::quant_linear, kernels::arguments_of(group, options));
      const Array &out = shapes.output();
      first = first.value_or(out);
      if (out.dtype() != first->dtype() || out.shape()[1] != first->shape()[1])
        throw Error(fmt::format("its result has {} columns of {}, but the first has {} of {}", out.shape()[1],
                                name_of(out.dtype()), first->shape()[1], name_of(first->dtype())));
      rows = core::apply(core::IntegerOp::Add, rows, out.shape()[0]);
      llvm::append_range(all.intermediates, shapes.intermediates);
    } catch (const Error &error) {
      throw Error(fmt::format("grouped_matmul_list: group {}: {}", number, error.what()));
    }
  }
  // The type follows the rule of a group of `f32`.
  if (!first)
    first = infer_shapes(kernels::quant_linear,
                         kernels::arguments_of({describe_array(f32, {0, 0}), describe_array(f32, {0, 0})}, options))
                .output();
  all.outputs.emplace_back("out", describe_array(first->dtype(), {rows, first->shape()[1]}));
  return all;
}

} // namespace tile
