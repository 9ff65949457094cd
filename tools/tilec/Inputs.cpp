// From the tensors of the input files to a kernel's arguments.
#include "core/Text.h"
#include "frontend/KernelInternals.h"
#include "io/TensorFormats.h"
#include "runtime/Bind.h"
#include "tools/tilec/Commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

namespace tile::cli {
namespace {

struct Source {
  TensorFile file;
  std::string tensor;
  /// The files that have a tensor of this name; more than one is a mistake only if it is used.
  std::vector<std::string> paths;
  std::optional<DType> as;
  bool isAskedFor = false;
};
/// By argument.
using Sources = std::map<std::string, Source>;

std::vector<std::string> namesOf(const Sources &sources) {
  std::vector<std::string> names;
  for (const auto &entry : sources)
    names.push_back(entry.first);
  return names;
}

std::string firstFew(const std::vector<std::string> &names) {
  constexpr size_t shown = 6;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i)
    list += fmt::format("{}{}'", i ? ", '" : "'", names[i]);
  return list + (names.size() > shown ? fmt::format(" and {} more", names.size() - shown) : "");
}

Sources openInputs(const std::vector<std::string> &inputs) {
  Sources sources;
  for (const std::string &input : inputs) {
    std::error_code ignored;
    size_t equals = std::filesystem::exists(input, ignored) ? std::string::npos : input.find('=');
    std::string path = equals == std::string::npos ? input : input.substr(equals + 1);
    TensorFile file(path);
    std::vector<std::string> tensors = file.names();
    if (path != input && tensors.size() != 1)
      throw Error(
          fmt::format("-i NAME=FILE needs a file of one tensor, but {} has {}; use --map", path, tensors.size()));
    for (const std::string &tensor : tensors) {
      Source source{file, tensor, {}, {}, path != input};
      sources.try_emplace(path == input ? tensor : input.substr(0, equals), source).first->second.paths.push_back(path);
    }
  }
  return sources;
}

Sources sourcesOf(const Options &options) {
  const Sources stored = openInputs(options.inputs);
  Sources sources = stored;
  for (const auto &[argument, tensor] : options.sources) {
    if (!stored.contains(tensor))
      throw Error(fmt::format("no input has the tensor '{}'{}", tensor, core::suggestion(tensor, namesOf(stored))));
    sources.erase(tensor);
  }
  for (const auto &[argument, tensor] : options.sources)
    sources.insert_or_assign(argument, stored.at(tensor)).first->second.isAskedFor = true;
  for (const auto &[argument, type] : options.types) {
    if (!sources.contains(argument))
      throw Error(fmt::format("--as names '{}', which no input gives{}", argument,
                              core::suggestion(argument, namesOf(sources))));
    sources.at(argument).as = type;
    sources.at(argument).isAskedFor = true;
  }
  return sources;
}

std::optional<Array> describe(const Source &source) {
  return TensorFileInternals::describe(source.file, source.tensor, source.as);
}

/// A checkpoint's scales and other numbers are tensors of rank 0.
bool wantsAxis(const core::Parameter &parameter, const Source &source) {
  std::optional<Array> array = describe(source);
  return parameter.storedRank() == 1 && array && array->rank() == 0;
}

Argument::Value valueFor(const core::Parameter &parameter, const Source &source, std::optional<Device> device) {
  if (source.paths.size() > 1)
    throw Error(fmt::format("both {} and {} have a tensor '{}'", source.paths[0], source.paths[1], source.tensor));
  std::optional<Array> array = describe(source);
  bool isNumber = parameter.role == core::Role::Scalar && array && array->size() == 1;
  if (device || !array || isNumber)
    array = source.file.load(source.tensor, device && !isNumber ? *device : Device("ref"), source.as);
  if (isNumber)
    return is_float(array->dtype()) ? Argument::Value(array->to_vector<double>()[0]) : array->to_vector<int64_t>()[0];
  return wantsAxis(parameter, source) ? array->as_strided({1}, {1}) : *array;
}

/// A misspelt optional tensor would otherwise change the result in silence.
void warnOfUnused(const Kernel &kernel, const Sources &unused, const std::vector<std::string> &known) {
  std::string hint;
  for (const auto &[name, source] : unused) {
    if (source.isAskedFor)
      throw Error(
          fmt::format("{}: there is no tensor argument '{}'{}", kernel.name(), name, core::suggestion(name, known)));
    hint = hint.empty() ? core::suggestion(name, known) : hint;
  }
  if (!unused.empty())
    std::cerr << "tilec: warning: " << kernel.name() << " does not use " << firstFew(namesOf(unused)) << hint << "\n";
}

/// Asks the kernel which tensors it takes, with none of them read. With `addsAxes`, those of rank 0 have the shape [1].
detail::KernelInternals::Interest interestIn(const Kernel &kernel, const Options &options, const Sources &sources,
                                             bool addsAxes) {
  Arguments offered = options.settings;
  for (const TensorDescription &tensor : options.tensors)
    offered.emplace_back(tensor.name, runtime::describeArray(tensor.type, tensor.shape));
  for (const auto &[name, source] : sources) {
    // One of a type that Tile lacks is offered too, so that a kernel that wants it gets the reason.
    Array array = describe(source).value_or(runtime::describeArray(f32, {1}));
    offered.emplace_back(name, addsAxes && array.rank() == 0 ? runtime::describeArray(array.dtype(), {1}) : array);
  }
  auto interest = detail::KernelInternals::interestOf(kernel, offered);
  for (const core::Parameter &parameter : interest.signature.parameters)
    if (auto source = sources.find(parameter.name);
        !addsAxes && source != sources.end() && wantsAxis(parameter, source->second))
      return interestIn(kernel, options, sources, /*addsAxes=*/true);
  return interest;
}

detail::KernelInternals::Interest interestIn(const Kernel &kernel, const Options &options, const Sources &sources) {
  for (bool addsAxes = false;; addsAxes = true) {
    try {
      return interestIn(kernel, options, sources, addsAxes);
    } catch (const Error &error) {
      if (!addsAxes)
        continue;
      std::string problem = error.what();
      for (const auto &[name, source] : sources)
        if (!describe(source) && problem.find(fmt::format("'{}'", name)) != std::string::npos)
          source.file.load(source.tensor, Device("ref")); // Throws the better reason.
      if (problem.find("is missing") == std::string::npos)
        throw;
      throw Error(fmt::format("{}\nThe inputs have {}; --map ARGUMENT=TENSOR renames one.", problem,
                              firstFew(namesOf(sources))));
    }
  }
}

} // namespace

Arguments argumentsOf(const Kernel &kernel, const Options &options, std::optional<Device> device) {
  Sources sources = sourcesOf(options);
  Arguments arguments = options.settings;
  if (sources.empty())
    return arguments;
  for (const auto &entry : sources)
    describe(entry.second); // A type from --as that does not fit is no fault of the kernel's.
  auto interest = interestIn(kernel, options, sources);
  for (const core::Parameter &parameter : interest.signature.parameters)
    if (auto source = sources.extract(parameter.name))
      arguments.emplace_back(parameter.name, valueFor(parameter, source.mapped(), device));
  warnOfUnused(kernel, sources, interest.names);
  return arguments;
}

} // namespace tile::cli
