#include "frontend/Call.h"

#include "core/Numbers.h"
#include "core/Text.h"

#include <algorithm>

namespace tilec {
using tile::core::parseNumber;

const tile::Argument *findArgument(const tile::Arguments &arguments, std::string_view name) {
  auto found = std::ranges::find(arguments, name, &tile::Argument::name);
  return found == arguments.end() ? nullptr : &*found;
}

Answer answer(const tile::Arguments &arguments, const Question &question) {
  const tile::Argument *argument = findArgument(arguments, question.name);
  if (question.kind == Question::Given)
    return argument != nullptr;
  if (argument && question.kind == Question::Option)
    return spell(argument->value);
  const auto *array = argument ? std::get_if<tile::Array>(&argument->value) : nullptr;
  if (!array)
    return {};
  if (question.kind == Question::Type)
    return static_cast<int64_t>(array->dtype());
  if (question.kind == Question::Rank)
    return array->rank();
  int axis = question.axis < 0 ? question.axis + array->rank() : question.axis;
  if (axis < 0 || axis >= array->rank())
    return {};
  return question.kind == Question::Size ? array->shape()[axis] : array->shape()[axis] == 1;
}

std::string spell(const tile::Argument::Value &value) {
  if (const auto *text = std::get_if<std::string>(&value))
    return *text;
  if (const auto *truth = std::get_if<bool>(&value))
    return *truth ? "true" : "false";
  if (const auto *integer = std::get_if<int64_t>(&value))
    return std::to_string(*integer);
  if (const auto *type = std::get_if<tile::DType>(&value))
    return std::string(name_of(*type));
  if (const auto *real = std::get_if<double>(&value))
    return tile::core::formatNumber(*real);
  return "an array";
}

std::optional<bool> parseBoolean(std::string_view text) {
  if (text == "true" || text == "1")
    return true;
  return text == "false" || text == "0" ? std::optional(false) : std::nullopt;
}

std::optional<int64_t> parseInteger(std::string_view text) { return parseNumber<int64_t>(text); }
std::optional<double> parseReal(std::string_view text) { return parseNumber<double>(text); }

Answer Call::ask(const Question &question) {
  std::pair entry(question, answer(arguments, question));
  if (std::ranges::find(answers, entry) == answers.end())
    answers.push_back(entry);
  return entry.second;
}

} // namespace tilec
