#pragma once

#include "core/Text.h"

#include "llvm/Support/JSON.h"

namespace tilec {

/// LLVM's writer of JSON, for users' names and for numbers that people read.
struct JsonWriter : llvm::json::OStream {
  using OStream::OStream;

  /// Bytes that are not UTF-8 become U+FFFD.
  void text(llvm::StringRef key, llvm::StringRef value) { attribute(key, llvm::json::fixUTF8(value)); }

  /// LLVM's own would have 17 digits, and the locale's decimal mark.
  void number(llvm::StringRef key, double value) {
    attributeBegin(key);
    rawValue(tile::core::formatNumber(value));
    attributeEnd();
  }
};

/// An object with the fields that `write` gives it. Without an indent, it is on one line.
inline std::string jsonObject(llvm::function_ref<void(JsonWriter &)> write, unsigned indent = 0) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  JsonWriter json(stream, indent);
  json.object([&] { write(json); });
  return text;
}

} // namespace tilec
