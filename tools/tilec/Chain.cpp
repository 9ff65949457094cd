#include "tools/tilec/Chain.h"

#include "collectives/Rules.h"
#include "core/Numbers.h"
#include "tools/tilec/Commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace tile::cli {
namespace {

bool isCollective(std::string_view name) { return std::ranges::count(collectives::opNames(), name) > 0; }

template <typename Number> std::vector<Number> numbersOf(const Argument &setting) {
  const auto &text = std::get<std::string>(setting.value);
  std::vector<Number> numbers;
  for (auto part : std::views::split(text, ',')) {
    std::optional<Number> number = core::parseNumber<Number>({part.begin(), part.end()});
    if (!number)
      throw Error(fmt::format("option '{}' is '{}', but must be whole numbers between commas", setting.name, text));
    numbers.push_back(*number);
  }
  return numbers;
}

int numberOf(const Argument &setting) {
  std::vector<int> numbers = numbersOf<int>(setting);
  if (numbers.size() != 1 || numbers[0] > 1 << 20)
    throw Error(fmt::format("option '{}' must be one number, of at most 2^20", setting.name));
  return numbers[0];
}

/// Takes the collective's own options out of the settings.
Collective collectiveOf(Options &options) {
  Collective call{options.program};
  std::erase_if(options.settings, [&](const Argument &setting) {
    if (setting.name == "ranks") {
      call.group.resize(std::max(numberOf(setting), 0));
      std::iota(call.group.begin(), call.group.end(), 0);
    } else if (setting.name == "group") {
      call.group = numbersOf<int>(setting);
    } else if (setting.name == "rank" || setting.name == "axis") {
      (setting.name == "rank" ? call.rank : call.axis) = numberOf(setting);
    } else if (setting.name == "input_splits" || setting.name == "output_splits") {
      (setting.name == "input_splits" ? call.input_splits : call.output_splits) = numbersOf<int64_t>(setting);
    } else {
      return false;
    }
    return true;
  });
  if (call.group.empty())
    throw Error(call.op + " needs --set ranks=N, or --set group=R,R,...");
  return call;
}

/// An earlier step's output: the latest of that name, or with a prefix such as "1.", that of the first step.
const Array *findOutput(const std::vector<ChainStep> &earlier, const std::string &name) {
  for (size_t step = earlier.size(); step > 0; --step)
    for (const Argument &output : earlier[step - 1].shapes.outputs)
      if (name == output.name || name == fmt::format("{}.{}", step, output.name))
        return &std::get<Array>(output.value);
  return nullptr;
}

ChainStep makeStep(Options options, const std::vector<ChainStep> &earlier) {
  std::erase_if(options.sources, [&](const auto &entry) {
    const Array *output = findOutput(earlier, entry.second);
    if (output)
      options.tensors.push_back({entry.first, output->dtype(), output->shape()});
    else if (options.inputs.empty())
      throw Error(fmt::format("no earlier step writes '{}', and there is no input file", entry.second));
    return output != nullptr;
  });
  std::optional<Collective> collective =
      isCollective(options.program) ? std::optional(collectiveOf(options)) : std::nullopt;
  if (collective && collective->op != "matmul_all_reduce" && !options.inputs.empty())
    throw UsageError(collective->op + " takes its 'x' from --arg or --map");
  Kernel kernel = collective ? kernels::quant_linear : kernelOf(options);
  // Files are mapped, so a tensor that is not read costs nothing.
  Arguments arguments = argumentsOf(kernel, options, Device("ref"));
  for (const TensorDescription &tensor : options.tensors)
    arguments.emplace_back(tensor.name, describe_array(tensor.type, tensor.shape));
  if (collective)
    return {options, *collective, arguments, infer_shapes(*collective, arguments)};
  return {options, kernel, arguments, infer_shapes(kernel, arguments)};
}

} // namespace

std::vector<ChainStep> parseChain(std::string_view command, std::span<char *const> words,
                                  std::initializer_list<std::string_view> allowed) {
  std::vector<Options> all;
  for (auto first = words.begin();; ++first) {
    auto end = std::find(first, words.end(), std::string_view("--then"));
    all.push_back(parseOptions(command, {first, end}, allowed));
    first = end;
    if (first == words.end())
      break;
  }
  std::vector<ChainStep> steps;
  for (const Options &options : all) {
    try {
      steps.push_back(makeStep(options, steps));
    } catch (const Error &error) {
      throw Error((all.size() > 1 ? fmt::format("step {}: ", steps.size() + 1) : "") + error.what());
    }
  }
  return steps;
}

} // namespace tile::cli
