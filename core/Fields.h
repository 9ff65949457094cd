// Writes and reads a struct field by field. Name its fields with TILE_FIELDS, in its own namespace.
#pragma once

#include "core/Serialize.h"

#include <bit>
#include <ranges>
#include <tuple>

// A structured binding must name every field, so one that is added to a struct and not to its list does not compile.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a list of names.
#define TILE_FIELDS(Struct, ...)                                                                                       \
  static auto fieldsOf(Struct &value) {                                                                                \
    auto &[__VA_ARGS__] = value;                                                                                       \
    return std::tie(__VA_ARGS__);                                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tile::core {

void writeExpr(ByteWriter &writer, const Expr &expr);
Expr readExpr(ByteReader &reader);

template <typename T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <typename T> void write(ByteWriter &writer, const T &value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    writer.number(static_cast<int64_t>(value));
  } else if constexpr (std::same_as<T, double>) {
    writer.number(std::bit_cast<int64_t>(value));
  } else if constexpr (std::same_as<T, std::string>) {
    writer.text(value);
  } else if constexpr (std::same_as<T, Expr>) {
    writeExpr(writer, value);
  } else if constexpr (std::ranges::range<T>) {
    if constexpr (List<T>)
      writer.number(std::ssize(value));
    for (const auto &element : value)
      write(writer, element);
  } else {
    std::apply([&](const auto &...fields) { (write(writer, fields), ...); }, fieldsOf(const_cast<T &>(value)));
  }
}

template <typename T> void read(ByteReader &reader, T &value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value = static_cast<T>(reader.number());
  } else if constexpr (std::same_as<T, double>) {
    value = std::bit_cast<double>(reader.number());
  } else if constexpr (std::same_as<T, std::string>) {
    value = reader.text();
  } else if constexpr (std::same_as<T, Expr>) {
    value = readExpr(reader);
  } else if constexpr (std::ranges::range<T>) {
    if constexpr (List<T>)
      value.resize(reader.count());
    for (auto &element : value)
      read(reader, element);
  } else {
    std::apply([&](auto &...fields) { (read(reader, fields), ...); }, fieldsOf(value));
  }
}

} // namespace tile::core
