#include "core/Numbers.h"
#include "sim/ptx/syntax/Lexer.h"
#include "sim/ptx/syntax/Syntax.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace tile::sim {
namespace {

constexpr uint64_t kLargestVariable = 1ull << 30;

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text), token(lexer.next()) {}

  Module parse() {
    while (token.kind != Token::End)
      parseTopLevel();
    return std::move(module);
  }

private:
  [[noreturn]] void fail(const std::string &message) const {
    throw Report(Fault::InvalidPtx, fmt::format("PTX line {}: {}", token.line, message));
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail(fmt::format("expected {}, found {}", what,
                     token.kind == Token::End ? "the end of the text" : fmt::format("'{}'", token.text)));
  }

  std::string_view take() {
    std::string_view text = token.text;
    token = lexer.next();
    return text;
  }

  bool accept(std::string_view text) {
    if (token.text != text)
      return false;
    take();
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text))
      expected(fmt::format("'{}'", text));
  }

  std::string_view word() {
    if (token.kind != Token::Word)
      expected("a name");
    return take();
  }

  uint64_t integer() {
    Operand number = literal();
    if (number.kind != Operand::Integer)
      fail("expected an integer, found a float");
    return number.value;
  }

  void skipLine(uint32_t line) {
    while (token.kind != Token::End && token.line == line)
      take();
  }

  void skipPast(std::string_view text) {
    while (!accept(text)) {
      if (token.kind == Token::End)
        expected(fmt::format("'{}'", text));
      take();
    }
  }

  /// Skips a declaration up to its semicolon, or through its body.
  void skipDefinition() {
    for (int depth = 0; token.kind != Token::End;) {
      std::string_view text = take();
      depth += (text == "{") - (text == "}");
      if (depth == 0 && (text == "}" || text == ";"))
        return;
    }
    expected("'}'");
  }

  Operand literal() {
    bool negative = accept("-");
    if (token.kind != Token::Number)
      expected("a number");
    std::string_view digits = token.text;
    Operand number{.kind = Operand::Integer};
    int base = digits.size() > 1 && digits[0] == '0' ? 8 : 10;
    char prefix = base == 8 ? char(digits[1] | ' ') : '\0';
    if (prefix == 'x' || prefix == 'f' || prefix == 'd' || prefix == 'b') {
      base = prefix == 'b' ? 2 : 16;
      number.kind = prefix == 'f' ? Operand::Float32 : prefix == 'd' ? Operand::Float64 : Operand::Integer;
      digits.remove_prefix(2);
    }
    if (digits.ends_with('U'))
      digits.remove_suffix(1);
    const char *begin = std::to_address(digits.begin()), *end = begin + digits.size();
    std::from_chars_result parsed;
    if (base != 16 && digits.find_first_of(".eE") != std::string_view::npos) {
      std::optional<double> value = core::parseNumber<double>(digits);
      parsed = {end, value ? std::errc() : std::errc::invalid_argument};
      number = {.kind = Operand::Float64, .value = std::bit_cast<uint64_t>(value.value_or(0))};
    } else {
      parsed = std::from_chars(begin, end, number.value, base);
    }
    if (parsed.ec != std::errc() || parsed.ptr != end)
      expected("a number");
    take();
    if (negative && number.kind == Operand::Integer)
      number.value = -number.value;
    else if (negative)
      number.value ^= number.kind == Operand::Float32 ? 1ull << 31 : 1ull << 63;
    return number;
  }

  void parseTopLevel() {
    uint32_t line = token.line;
    if (accept(".version")) {
      skipLine(line);
    } else if (accept(".target")) {
      module.target = word();
      skipLine(line);
    } else if (accept(".address_size")) {
      if (integer() != 64)
        fail("only 64-bit addresses are supported");
    } else if (accept(".file")) {
      parseFile(line);
    } else if (accept(".section") || accept(".func") || accept(".pragma")) {
      // A function matters only if it is called, and `call` is refused.
      skipDefinition();
    } else if (accept(".entry")) {
      parseEntry();
    } else if (accept(".global") || accept(".const")) {
      parseVariables(Space::Global, module.variables);
    } else if (accept(".shared")) {
      parseVariables(Space::Shared, module.variables);
    } else if (!accept(".visible") && !accept(".extern") && !accept(".weak") && !accept(".common")) {
      expected("a directive");
    }
  }

  void parseFile(uint32_t line) {
    uint32_t index = integer();
    if (token.kind != Token::String || token.text.size() < 2)
      expected("a file name");
    module.sourceFiles[index] = token.text.substr(1, token.text.size() - 2);
    skipLine(line);
  }

  Type parseType() {
    std::optional<Type> type = token.text.starts_with('.') ? typeNamed(token.text.substr(1)) : std::nullopt;
    if (!type)
      expected("a scalar type");
    take();
    return *type;
  }

  Variable parseVariable(Space space) {
    Variable variable{.space = space};
    uint64_t alignment = accept(".align") ? integer() : 1;
    if (!std::has_single_bit(alignment) || alignment > kLargestVariable)
      fail(fmt::format("an alignment cannot be {}", alignment));
    Type type = parseType();
    unsigned elementBytes = std::max(bitsOf(type) / 8, 1u);
    variable.alignment = std::max<uint32_t>(alignment, elementBytes);
    // What follows .ptr describes the memory pointed to.
    while (token.text.starts_with('.'))
      if (take().ends_with(".align"))
        integer();
    variable.name = word();
    variable.bytes = elementBytes;
    while (accept("[")) {
      uint64_t count = token.text == "]" ? 0 : integer();
      variable.bytes *= count;
      if (count > kLargestVariable || variable.bytes > kLargestVariable)
        fail(fmt::format("'{}' is too large", variable.name));
      expect("]");
    }
    variable.dynamic = space == Space::Shared && variable.bytes == 0;
    if (accept("="))
      parseInitializer(variable, type);
    return variable;
  }

  void parseInitializer(Variable &variable, Type type) {
    do {
      while (accept("{")) {
      }
      uint64_t bits = literal().literalAs(type);
      for (unsigned shift = 0; shift < bitsOf(type); shift += 8)
        variable.initial.push_back(std::byte(bits >> shift));
      while (accept("}")) {
      }
    } while (accept(","));
    variable.bytes = std::max<uint64_t>(variable.bytes, variable.initial.size());
  }

  void parseVariables(Space space, std::vector<Variable> &variables) {
    variables.push_back(parseVariable(space));
    expect(";");
  }

  Dim3 parseDim3() {
    Dim3 extent{uint32_t(integer())};
    if (accept(","))
      extent.y = integer();
    if (accept(","))
      extent.z = integer();
    return extent;
  }

  void parseEntry() {
    Entry entry{.name = word()};
    if (accept("(") && !accept(")")) {
      do {
        expect(".param");
        entry.variables.push_back(parseVariable(Space::Param));
      } while (accept(","));
      expect(")");
    }
    while (!accept("{"))
      parseLaunchBound(entry.bounds);
    parseBody(entry);
    module.entries.push_back(std::move(entry));
  }

  void parseLaunchBound(LaunchBounds &bounds) {
    if (accept(".reqntid"))
      bounds.requiredBlock = parseDim3();
    else if (accept(".maxntid"))
      bounds.largestBlock = parseDim3();
    else if (accept(".reqnctapercluster"))
      bounds.requiredCluster = parseDim3();
    else if (accept(".minnctapersm"))
      bounds.blocksPerCore = std::max<uint32_t>(integer(), 1);
    else if (accept(".maxnreg"))
      bounds.registersPerThread = integer();
    else if (accept(".maxclusterrank"))
      integer();
    else if (accept(".pragma"))
      skipPast(";");
    else if (!accept(".explicitcluster"))
      expected("'{' or a launch bound");
  }

  void parseBody(Entry &entry) {
    entry.scopes.emplace_back();
    Origin origin;
    for (std::optional<uint32_t> scope = 0; scope;) {
      origin.line = token.line;
      if (accept("{")) {
        entry.scopes.push_back({.parent = scope});
        scope = entry.scopes.size() - 1;
      } else if (accept("}")) {
        scope = entry.scopes[*scope].parent;
      } else if (token.text == ".reg" || token.text.starts_with(".reg.")) {
        parseRegisters(entry.scopes[*scope]);
      } else if (accept(".loc")) {
        origin.sourceFile = integer();
        origin.sourceLine = integer();
        skipLine(origin.line);
      } else if (accept(".file")) {
        parseFile(origin.line);
      } else if (accept(".pragma")) {
        skipPast(";");
      } else if (accept(".shared")) {
        parseVariables(Space::Shared, entry.variables);
      } else if (accept(".local")) {
        parseVariables(Space::Local, entry.variables);
      } else if (token.text == ".param") {
        fail("function calls are not supported; inline the callee");
      } else if (!accept(";")) {
        parseLabelOrStatement(entry, *scope, origin);
      }
    }
    entry.statements.push_back({.opcode = "ret", .origin = {"}", origin.line}});
  }

  void parseRegisters(Scope &scope) {
    // Inline assembly often writes `.reg.b32`, which is one word.
    token.text.remove_prefix(std::string_view(".reg").size());
    if (token.text.empty())
      take();
    Type type = parseType();
    do {
      std::string_view name = word();
      if (accept("<")) {
        scope.numberedRegisters[name] = {type, integer()};
        expect(">");
      } else {
        scope.registers[name] = type;
      }
    } while (accept(","));
    expect(";");
  }

  void parseLabelOrStatement(Entry &entry, uint32_t scope, Origin origin) {
    auto start = token.text.begin();
    Statement statement{.scope = scope, .origin = origin};
    if (accept("@")) {
      bool negated = accept("!");
      statement.guard = Operand{.kind = Operand::Name, .negated = negated, .name = word()};
    }
    if (token.kind != Token::Word || token.text.starts_with('.'))
      expected("an instruction");
    statement.opcode = take();
    if (!statement.guard && accept(":"))
      return parseLabel(entry.scopes[scope], statement.opcode, entry.statements.size());
    if (token.text != ";")
      statement.operands = parseOperands(0);
    statement.origin.text = {start, token.text.begin()};
    expect(";");
    entry.statements.push_back(std::move(statement));
  }

  void parseLabel(Scope &scope, std::string_view name, uint32_t position) {
    if (!accept(".branchtargets")) {
      if (!scope.labels.emplace(name, position).second)
        fail(fmt::format("the label '{}' is defined twice", name));
      return;
    }
    do
      scope.branchTargets[name].push_back(word());
    while (accept(","));
    expect(";");
  }

  std::vector<Operand> parseOperands(int depth) {
    if (depth > 2)
      fail("operands are nested too deeply");
    std::vector<Operand> operands;
    do {
      operands.push_back(parseOperand(depth));
      if (accept("|"))
        operands.back() = {.kind = Operand::Pair, .elements = {operands.back(), parseOperand(depth)}};
    } while (accept(","));
    return operands;
  }

  Operand parseOperand(int depth) {
    if (token.text == "{" || token.text == "[" || token.text == "(") {
      std::string_view opening = take();
      Operand list{.kind = opening == "[" ? Operand::Address : Operand::Vector, .elements = parseOperands(depth + 1)};
      expect(opening == "[" ? "]" : opening == "{" ? "}" : ")");
      return list;
    }
    if (accept("_"))
      return {};
    if (token.kind == Token::Number || token.text == "-") {
      Operand number = literal();
      if (number.kind == Operand::Integer)
        number.value += parseOffset();
      return number;
    }
    bool negated = accept("!");
    return {.kind = Operand::Name, .negated = negated, .name = word(), .value = parseOffset()};
  }

  uint64_t parseOffset() {
    uint64_t offset = 0;
    while (accept("+") || token.text == "-")
      offset += integer();
    return offset;
  }

  Lexer lexer;
  Token token;
  Module module;
};

} // namespace

Module parseModule(std::string_view text) { return Parser(text).parse(); }

} // namespace tile::sim
