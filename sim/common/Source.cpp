#include "sim/common/Source.h"

#include <fmt/core.h>

#include <vector>

namespace tile::sim {
namespace {

/// The first `count` lines, without their indentation.
std::vector<std::string_view> linesOf(std::string_view source, int count) {
  std::vector<std::string_view> lines;
  while (!source.empty() && std::ssize(lines) < count) {
    std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    lines.push_back(line.substr(std::min(line.find_first_not_of(' '), line.size())));
  }
  return lines;
}

} // namespace

std::string quoteLine(std::string_view source, int line) {
  std::vector<std::string_view> lines = linesOf(source, line);
  std::string text = fmt::format("line {}", line);
  return line > 0 && std::ssize(lines) == line ? fmt::format("{}: {}", text, lines.back().substr(0, 400)) : text;
}

std::string placeInUserProgram(std::string_view source, int line) {
  std::string place;
  for (std::string_view text : linesOf(source, line))
    if (size_t colon = text.find_last_not_of("0123456789");
        text.starts_with("// ") && colon + 1 < text.size() && text[colon] == ':')
      place = std::string(text.substr(3)) + ": ";
  return place;
}

} // namespace tile::sim
