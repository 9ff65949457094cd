#include "sim/ptx/syntax/Syntax.h"

#include "sim/ptx/Floats.h"

#include <fmt/core.h>

namespace tile::sim {

uint64_t Operand::literalAs(Type type) const {
  bool toFloat = type == Type::F32 || type == Type::F64;
  if (!toFloat || (kind == Float32 && type == Type::F32))
    return lowBits(value, bitsOf(type));
  double number =
      kind == Integer ? double(int64_t(value)) : formatOf(kind == Float32 ? Type::F32 : Type::F64).decode(value);
  return formatOf(type).encode(number);
}

std::string Module::sourceLineOf(const Origin &origin) const {
  auto file = sourceFiles.find(origin.sourceFile);
  if (file == sourceFiles.end() || origin.sourceLine == 0)
    return {};
  return fmt::format("{}:{}", file->second, origin.sourceLine);
}

std::string Module::describe(const Origin &origin) const {
  // A wgmma names over a hundred registers.
  constexpr size_t kLongest = 110;
  std::string text;
  for (char c : origin.text) {
    bool blank = c == ' ' || c == '\t' || c == '\n' || c == '\r';
    if (!blank || !text.ends_with(' '))
      text += blank ? ' ' : c;
  }
  if (text.size() > kLongest)
    text = text.substr(0, kLongest) + "...";
  std::string source = sourceLineOf(origin);
  return fmt::format("PTX line {}{}: {}", origin.line, source.empty() ? "" : fmt::format(" ({})", source), text);
}

} // namespace tile::sim
