#pragma once

#include <cstdint>
#include <string_view>

namespace tile::sim {

struct Token {
  /// A word runs through dots and `::`, so an opcode with its modifiers is one word, as are `.reg` and `%tid.x`.
  enum Kind : uint8_t { Word, Number, String, Punctuation, End };

  Kind kind = End;
  std::string_view text;
  uint32_t line = 0;
};

class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) {}

  Token next();

private:
  void skipBlanksAndComments();
  size_t wordLength() const;
  size_t numberLength() const;

  std::string_view rest;
  uint32_t line = 1;
};

} // namespace tile::sim
