#include "sim/ptx/syntax/Lexer.h"

#include <algorithm>

namespace tile::sim {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool startsWord(char c) { return isLetter(c) || c == '_' || c == '$' || c == '%' || c == '.'; }

} // namespace

void Lexer::skipBlanksAndComments() {
  while (!rest.empty()) {
    size_t length = 1;
    if (rest.starts_with("//"))
      length = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    else if (rest[0] != ' ' && rest[0] != '\t' && rest[0] != '\n' && rest[0] != '\r' && rest[0] != '\0')
      return;
    line += std::count(rest.begin(), rest.begin() + length, '\n');
    rest.remove_prefix(length);
  }
}

size_t Lexer::wordLength() const {
  size_t length = 1;
  while (length < rest.size()) {
    if (startsWord(rest[length]) || isDigit(rest[length]))
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

size_t Lexer::numberLength() const {
  bool decimal = rest.size() < 2 || rest[0] != '0' || !isLetter(rest[1]);
  size_t length = 1;
  for (; length < rest.size(); ++length) {
    char c = rest[length];
    bool exponentSign = decimal && (c == '-' || c == '+') && (rest[length - 1] == 'e' || rest[length - 1] == 'E');
    if (!isDigit(c) && !isLetter(c) && c != '.' && !exponentSign)
      break;
  }
  return length;
}

Token Lexer::next() {
  skipBlanksAndComments();
  if (rest.empty())
    return {Token::End, rest, line};
  Token::Kind kind = Token::Punctuation;
  size_t length = 1;
  if (startsWord(rest[0])) {
    kind = Token::Word;
    length = wordLength();
  } else if (isDigit(rest[0])) {
    kind = Token::Number;
    length = numberLength();
  } else if (rest[0] == '"') {
    kind = Token::String;
    length = std::min(rest.find('"', 1), rest.size() - 1) + 1;
  }
  Token token{kind, rest.substr(0, length), line};
  rest.remove_prefix(length);
  return token;
}

} // namespace tile::sim
