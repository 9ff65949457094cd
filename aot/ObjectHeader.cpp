#include "aot/ObjectFile.h"
#include "core/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>

namespace tilec {
namespace {

using tile::core::Parameter;
using tile::core::Role;

/// In octal, which cannot run on into the next character, or make a trigraph or the end of a comment.
std::string cString(std::string_view text) {
  std::string quoted = "\"";
  for (unsigned char letter : text)
    if (llvm::isAlnum(letter) || letter == '_' || letter == ' ' || letter == '.')
      quoted += static_cast<char>(letter);
    else
      quoted += {'\\', static_cast<char>('0' + letter / 64), static_cast<char>('0' + letter / 8 % 8),
                 static_cast<char>('0' + letter % 8)};
  return quoted + "\"";
}

/// Such as "input bf16[M, K]".
std::string describe(const Parameter &parameter, const std::vector<std::string> &sizes) {
  static constexpr std::array roles{"input", "output", "inout", "scalar"};
  std::vector<std::string> names, shape;
  std::ranges::transform(sizes, std::back_inserter(names), tile::core::identifierOf);
  for (const tile::core::Expr &size : parameter.shape)
    shape.push_back(size.str(names));
  std::string text = fmt::format("{} {}", roles[static_cast<size_t>(parameter.role)], name_of(parameter.type));
  if (parameter.role != Role::Scalar)
    text += fmt::format("[{}]", llvm::join(shape, ", "));
  return text + (parameter.storage == tile::core::Storage::Plain ? "" : ", in its declared layout");
}

/// Arguments are the fields of a struct, in alphabetical order. That of their declarations will not do: it differs
/// between C++ compilers where one expression has several.
std::string declare(const ObjectKernel &kernel, const std::string &symbol) {
  const tile::core::Signature &signature = kernel.program->signature();
  std::vector<Parameter> parameters = signature.parameters;
  std::ranges::sort(parameters, {}, &Parameter::name);
  std::string fields, arguments;
  std::set<std::string> taken;
  for (const Parameter &parameter : parameters) {
    std::string field = "arg_" + tile::core::identifierOf(parameter.name);
    while (!taken.insert(field).second)
      field += fmt::format("_{}", taken.size());
    bool isTensor = parameter.role != Role::Scalar, isReal = !isTensor && tile::is_float(parameter.type);
    fields += fmt::format("{}{}; // {}\n",
                          isTensor ? "  const tile_tensor *"
                          : isReal ? "  double "
                                   : "  int64_t ",
                          field, describe(parameter, signature.sizes));
    arguments += fmt::format("      {{{}{}, NULL}},\n", cString(parameter.name),
                             isTensor ? fmt::format(", TILE_TENSOR, given.{}, 0, 0", field)
                             : isReal ? ", TILE_REAL, NULL, 0, given." + field
                                      : fmt::format(", TILE_INTEGER, NULL, given.{}, 0", field));
  }
  return fmt::format(R"(
extern tile_code {4};
#define tile_code_{0} {4}

typedef struct {{
{1}}} arguments_{0};

static inline int launch_{0}(arguments_{0} given, void *stream) {{
  const tile_argument arguments[] = {{
{2}  }};
  return tile_code_launch(&tile_code_{0}, arguments, {3}, stream);
}}

static inline int workspace_bytes_{0}(arguments_{0} given, size_t *bytes) {{
  const tile_argument arguments[] = {{
{2}  }};
  return tile_code_workspace_bytes(&tile_code_{0}, arguments, {3}, bytes);
}}

static inline int workspace_launch_{0}(arguments_{0} given, void *stream, void *workspace, size_t bytes) {{
  const tile_argument arguments[] = {{
{2}  }};
  return tile_code_launch_with_workspace(&tile_code_{0}, arguments, {3}, stream, workspace, bytes);
}}
)",
                     kernel.name, fields, arguments, parameters.size(), symbol);
}

} // namespace

// The marks for clang-tidy are in two parts, so that it does not take them as meant for this file.
std::string headerFor(const std::vector<ObjectKernel> &kernels, const CompiledObject &object) {
  std::string text =
      "// Written by tilec. Each function gives 0, or else 1 and leaves the reason in tile_last_error().\n"
      "// The arguments are in alphabetical order, so give them by name: {.arg_x = &x}.\n"
      "#pragma once\n\n#include <tile/c.h>\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
      "// NOLINT"
      "BEGIN: it is C.\n";
  for (auto [kernel, symbol] : llvm::zip_equal(kernels, object.symbols))
    text += declare(kernel, symbol);
  return text + "\n// NOLINT"
                "END\n#ifdef __cplusplus\n}\n#endif\n";
}

} // namespace tilec
