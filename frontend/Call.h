#pragma once

#include "tile/kernel.h"

#include <map>
#include <optional>

namespace tilec {

/// Something that a body asked about its call. A trace serves every call that gives the same answers.
struct Question {
  enum Kind : uint8_t { Given, Type, Rank, Size, SizeIsOne, Option } kind;
  std::string name;
  int axis = 0;
  bool operator==(const Question &) const = default;
};

/// A number, or an option's value as text; nothing if the call has no such argument or axis.
using Answer = std::variant<std::monostate, int64_t, std::string>;

const tile::Argument *findArgument(const tile::Arguments &arguments, std::string_view name);
Answer answer(const tile::Arguments &arguments, const Question &question);

/// The text that spells a value exactly.
std::string spell(const tile::Argument::Value &value);
std::optional<bool> parseBoolean(std::string_view text);
std::optional<int64_t> parseInteger(std::string_view text);
std::optional<double> parseReal(std::string_view text);

/// The call that a kernel is being traced for. It outlives a trace that starts again.
struct Call {
  const tile::Arguments &arguments;
  std::vector<std::pair<Question, Answer>> answers;

  /// The static_dims that are known, and the stand-ins that were given out for those that are not.
  std::map<std::string, int64_t, std::less<>> staticDims, standIns;

  Answer ask(const Question &question);
};

/// Thrown through a body when something new is learnt of a static_dim.
struct TraceAgain {};

} // namespace tilec
