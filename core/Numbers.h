#pragma once

#include <charconv>
#include <optional>
#include <string_view>
#include <type_traits>

#ifdef __APPLE__
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <xlocale.h>
#endif

namespace tile::core {

/// The number that is the whole of a text, in any locale; or nothing.
template <typename Number> std::optional<Number> parseNumber(std::string_view text) {
#ifdef __APPLE__
  // Before macOS 26, from_chars takes only integers. A null locale is that of C.
  if constexpr (std::is_floating_point_v<Number>) {
    std::string whole(text);
    char *end = nullptr;
    errno = 0;
    double real = strtod_l(whole.c_str(), &end, nullptr);
    bool isWhole = !whole.empty() && !std::isspace(whole[0]) && end == whole.c_str() + whole.size();
    return isWhole && errno == 0 ? std::optional(static_cast<Number>(real)) : std::nullopt;
  } else
#endif
  {
    Number number{};
    auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
  }
}

} // namespace tile::core
