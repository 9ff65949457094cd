// Users' names, in the places where they must be spelt some other way.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tile::core {

/// The shortest text that reads back as this number, in any locale; for JSON too, if it is finite.
std::string formatNumber(double number);

/// At most 64 letters, digits and underscores. It may be empty, start with a digit or be a keyword, so add a prefix.
std::string identifierOf(std::string_view name);

/// " (did you mean 'x'?)" if one of the known names is nearly this one, and otherwise nothing.
std::string suggestion(std::string_view name, std::span<const std::string> known);

/// How deeply the brackets of JSON or MLIR nest, outside strings. Their parsers recurse, so ask before calling one.
int bracketDepthOf(std::string_view text);

} // namespace tile::core
