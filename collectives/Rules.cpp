#include "collectives/Rules.h"

#include "core/Numbers.h"
#include "core/Text.h"
#include "runtime/AsDeclared.h"
#include "runtime/Internals.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tile::collectives {
namespace {

void checkGroup(const Collective &call) {
  std::set<int> distinct(call.group.begin(), call.group.end());
  if (distinct.empty() || distinct.size() != call.group.size() || *distinct.begin() < 0)
    throw Error("the group needs one rank or more, none negative and none twice");
  if (call.rank < 0 || call.rank >= std::ssize(call.group))
    throw Error(fmt::format("a group of {} has no place {}", call.group.size(), call.rank));
}

int64_t equalPart(int64_t size, int axis, int64_t ranks) {
  if (size % ranks != 0)
    throw Error(fmt::format("axis {} of 'x' has size {}, which {} ranks do not divide", axis, size, ranks));
  return size / ranks;
}

int64_t totalOf(const std::vector<int64_t> &splits, const char *name, int64_t ranks) {
  int64_t total = 0;
  if (std::ssize(splits) != ranks || std::ranges::any_of(splits, [&](int64_t rows) {
        return rows < 0 || __builtin_add_overflow(total, rows, &total);
      }))
    throw Error(fmt::format("{} is {}, but must have a count for each of {} ranks, none negative", name,
                            runtime::describeShape(splits), ranks));
  return total;
}

void requireWholeBytes(const Array &x, int64_t elements) {
  if (bit_width(x.dtype()) == 4 && elements % 2 != 0)
    throw Error(fmt::format("a part of {} elements of 4 bits is not whole bytes", elements));
}

std::optional<Argument::Value> take(Arguments &arguments, std::string_view name) {
  auto found = std::ranges::find(arguments, name, &Argument::name);
  if (found == arguments.end())
    return std::nullopt;
  Argument::Value value = found->value;
  arguments.erase(found);
  return value;
}

} // namespace

void requireSummable(DType type) {
  if (type != f32 && type != f16 && type != bf16 && type != i32 && type != i64)
    throw Error(std::string(name_of(type)) + " cannot be summed; the types are f32, f16, bf16, i32 and i64");
}

std::vector<std::string> opNames() {
  return {"all_reduce", "reduce_scatter", "all_gather", "all_to_all", "matmul_all_reduce"};
}

Resolved resolve(Collective call, const Array &x) {
  const std::vector<std::string> ops = opNames();
  if (std::ranges::find(ops, call.op) == ops.end())
    throw Error("there is no such collective" + core::suggestion(call.op, ops));
  checkGroup(call);
  int64_t ranks = std::ssize(call.group);
  std::vector<int64_t> shape = x.shape();
  bool hasAxis = call.op == "reduce_scatter" || call.op == "all_gather";
  if ((!hasAxis && call.axis != 0) ||
      (call.op != "all_to_all" && !(call.input_splits.empty() && call.output_splits.empty())))
    throw Error(hasAxis || call.axis == 0 ? "it takes no splits" : "it takes no axis");
  if (call.op != "all_gather" && call.op != "all_to_all")
    requireSummable(x.dtype());
  if (call.op.ends_with("all_reduce"))
    return {call, shape};
  if (call.axis < -x.rank() || call.axis >= x.rank())
    throw Error(fmt::format("'x' has rank {}, and so no axis {}", x.rank(), call.axis));
  call.axis += call.axis < 0 ? x.rank() : 0;
  int64_t &size = shape[call.axis];
  if (call.op == "reduce_scatter") {
    size = equalPart(size, call.axis, ranks);
  } else if (call.op == "all_gather") {
    requireWholeBytes(x, static_cast<int64_t>(x.size()));
    if (__builtin_mul_overflow(size, ranks, &size))
      throw Error("the result would be too large");
  } else {
    for (std::vector<int64_t> *splits : {&call.input_splits, &call.output_splits})
      if (splits->empty())
        splits->assign(ranks, equalPart(size, 0, ranks));
    if (int64_t sent = totalOf(call.input_splits, "input_splits", ranks); sent != size)
      throw Error(fmt::format("input_splits {} add up to {}, but 'x' has {} rows",
                              runtime::describeShape(call.input_splits), sent, size));
    size = totalOf(call.output_splits, "output_splits", ranks);
    auto width = static_cast<int64_t>(describe_array(x.dtype(), {shape.begin() + 1, shape.end()}).size());
    for (const std::vector<int64_t> *splits : {&call.input_splits, &call.output_splits})
      for (int64_t rows : *splits)
        requireWholeBytes(x, rows % 2 * width);
    if (call.input_splits[call.rank] != call.output_splits[call.rank])
      throw Error(fmt::format("it sends itself {} rows, but expects {}", call.input_splits[call.rank],
                              call.output_splits[call.rank]));
  }
  return {call, shape};
}

FusedProduct::FusedProduct(const Arguments &arguments) : linear(arguments) {
  std::optional<Argument::Value> chunks = take(linear, "chunks"), sums = take(linear, "sum_dtype");
  if (std::ranges::count(linear, "swiglu", &Argument::name))
    throw Error("option 'swiglu' does not apply, since it needs whole sums");
  std::vector<ArgumentInfo> infos = kernels::quant_linear.describe(linear);
  const ArgumentInfo &out = *std::ranges::find(infos, "out", &ArgumentInfo::name);
  outType = out.type;
  rows = out.shape[0];
  columns = out.shape[1];
  if (std::optional<Argument::Value> value = take(linear, "out"))
    givenOut = std::get<Array>(*value);
  take(linear, "out_dtype");

  // With no type asked for, the product is i32 just when it is exact.
  infos = kernels::quant_linear.describe(linear);
  bool isExact = std::ranges::find(infos, "out", &ArgumentInfo::name)->type == i32;
  auto bias = std::ranges::find(infos, "bias", &ArgumentInfo::name),
       scale = std::ranges::find(infos, "x_scale", &ArgumentInfo::name);
  hasChunkedScales = scale != infos.end() && scale->shape.size() == 1 && scale->type != f32;
  // Chunks that came as a matrix are cut by rows as flat ones are.
  if (hasChunkedScales) {
    Array &chunks = std::get<Array>(std::ranges::find(linear, "x_scale", &Argument::name)->value);
    chunks = runtime::asDeclared({.name = "x_scale", .storage = core::Storage::Chunks128x4}, chunks, "quant_linear");
  }
  sumType = isExact && (bias == infos.end() || !is_float(bias->type)) ? i32 : f32;
  if (sums && sumType == i32)
    throw Error("option 'sum_dtype' does not apply to an exact product of integers");
  if (sums) {
    const auto *name = std::get_if<std::string>(&*sums);
    const auto *type = std::get_if<DType>(&*sums);
    std::optional<DType> chosen = type ? *type : name ? parse_dtype(*name) : std::nullopt;
    if (!chosen || !is_float(*chosen))
      throw Error("option 'sum_dtype' must be f32, f16 or bf16");
    sumType = *chosen;
  }
  requireSummable(sumType);

  // Fewer rows than this leave a device idle.
  constexpr int64_t leastRows = 512, mostChunks = 4, tileRows = 128;
  int64_t count = std::clamp<int64_t>(rows / leastRows, 1, mostChunks);
  if (chunks) {
    const auto *text = std::get_if<std::string>(&*chunks);
    const auto *number = std::get_if<int64_t>(&*chunks);
    count = number ? *number : text ? core::parseNumber<int64_t>(*text).value_or(0) : 0;
    if (count < 1 || count > 1024)
      throw Error("option 'chunks' must be a number from 1 to 1024");
  }
  // An even count starts each chunk of a 4-bit operand at a whole byte.
  int64_t share = std::max<int64_t>((rows + count - 1) / count, 1),
          multiple = share >= tileRows || hasChunkedScales ? tileRows : 2;
  chunkRows = (share + multiple - 1) / multiple * multiple;
}

} // namespace tile::collectives
