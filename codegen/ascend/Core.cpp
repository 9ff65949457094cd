#include "codegen/ascend/Core.h"

#include "llvm/Support/SaveAndRestore.h"

#include <fmt/core.h>

namespace tilec::ascend {

namespace {

/// The type that memory holds a register's value as.
Type storedTypeOf(Type type) {
  return type.isF32() ? type : IntegerType::get(type.getContext(), std::max(type.getIntOrFloatBitWidth(), 8U));
}

StringRef scalarSpellingOf(Type stored) {
  return stored.isF32() ? "float" : unsignedOf(stored.getIntOrFloatBitWidth());
}

Value fromStored(Number stored, Type type) {
  return type.isInteger(1) ? stored.differs(0) : stored.to<arith::BitcastOp>(type);
}

} // namespace

int64_t Chip::bytesOf(Space space) const {
  // The top 8 KiB of UB are the library's on A2, and absent from some A5 parts.
  static constexpr BySpace<int64_t> a2{{184, 512, 64, 64, 128, 1}}, a5{{248, 512, 64, 64, 256, 4}};
  return (isA5 ? a5 : a2)[space] * 1024;
}

StringRef nameOf(Pipe pipe) {
  static constexpr std::array names{"PIPE_S", "PIPE_V", "PIPE_MTE1", "PIPE_MTE2", "PIPE_MTE3", "PIPE_M", "PIPE_FIX"};
  return names[static_cast<size_t>(pipe)];
}

StringRef nameOf(Space space) {
  static constexpr BySpace<const char *> names{{"UB", "L1", "L0A", "L0B", "L0C", "bias"}};
  return names[space];
}

StringRef spellingOf(DType type) {
  static constexpr std::array names{
      "float",   "half",   "bfloat16_t", "float8_e4m3_t", "float8_e5m2_t", "float8_e8m0_t", "float4_e2m1x2_t",
      "uint8_t", "int8_t", "uint8_t",    "int32_t",       "int64_t",       "uint8_t"};
  return names[static_cast<size_t>(type)];
}

StringRef unsignedOf(int bits) {
  return bits <= 8 ? "uint8_t" : bits == 16 ? "uint16_t" : bits == 32 ? "uint32_t" : "uint64_t";
}

Text &Text::operator<<(const Twine &words) {
  for (char letter : words.str()) {
    plain += letter;
    format.append(letter == '{' ? 2 : 1, letter);
  }
  return *this;
}

Text &Text::operator<<(Value value) {
  format += "{}";
  holes.push_back(value);
  return *this;
}

void Text::emit(ImplicitLocOpBuilder &b) const { emitc::VerbatimOp::create(b, holes.empty() ? plain : format, holes); }

TileRef TileRef::valid(Value down, Value across) const {
  TileRef tile = *this;
  tile.validRows = down;
  tile.validColumns = across;
  return tile;
}

TileRef TileRef::at(Value bytes) const {
  TileRef tile = *this;
  tile.offset = bytes;
  return tile;
}

Core::Core(emitc::FuncOp function, Chip chip, Interface &interface, bool isCube)
    : function(function), b(ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), function.addEntryBlock())), chip(chip),
      interface(interface), isCube(isCube) {
  b.setInsertionPoint(emitc::ReturnOp::create(b, Value()));
}

Number Core::boolean(bool constant) { return {b, arith::ConstantOp::create(b, b.getBoolAttr(constant))}; }

Number Core::named(const Twine &expression) { return {b, cxx::named(b, b.getI64Type(), expression.str())}; }

Value Core::readSlot(int slot) { return named(interface.use(slot)); }

void Core::loop(Number begin, Number end, Number step, function_ref<void(Number)> body) {
  std::optional<int64_t> first = getConstantIntValue(begin.get()), last = getConstantIntValue(end.get());
  if (std::optional<int64_t> stride = getConstantIntValue(step.get());
      first && last && stride && static_cast<__int128>(*last) - *first <= *stride)
    return when(begin < end, [&] { body(begin); });
  auto op = scf::ForOp::create(b, begin, end, step);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op.getBody()->getTerminator());
  body({b, op.getInductionVar()});
}

void Core::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition)) {
    if (function_ref<void()> taken = *known ? then : otherwise)
      taken();
    return;
  }
  auto op = scf::IfOp::create(b, condition, static_cast<bool>(otherwise));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op.thenYield());
  then();
  if (otherwise) {
    b.setInsertionPoint(op.elseYield());
    otherwise();
  }
}

Number Core::valueWhen(Value condition, Type type, function_ref<Value()> then) {
  if (matchPattern(condition, m_One()))
    return {b, then()};
  auto op = scf::IfOp::create(b, type, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(op.thenBlock());
  scf::YieldOp::create(b, then());
  b.setInsertionPointToEnd(op.elseBlock());
  scf::YieldOp::create(b, arith::ConstantOp::create(b, b.getZeroAttr(type)).getResult());
  return {b, op.getResult(0)};
}

Buffer *Core::allocate(Space space, int64_t bytes) {
  static constexpr BySpace<int64_t> alignments{{kBlockBytes, kBlockBytes, 512, 512, 1024, 64}};
  return &buffers.emplace_back(Buffer{space, static_cast<int64_t>(llvm::alignTo(bytes, alignments[space])),
                                      buffers.size(), open ? open->getBlock() : b.getBlock()});
}

Buffer *Core::bufferOfTensor(Value root) {
  Buffer *&buffer = tensors[root];
  if (!buffer)
    buffer = &buffers.emplace_back(Buffer{Space::Global, 0, buffers.size(), nullptr});
  return buffer;
}

Value Core::groupFor(Type result, function_ref<Value()> body) {
  if (open)
    return body();
  auto op = open = scf::ExecuteRegionOp::create(b, result ? TypeRange(result) : TypeRange());
  instructions[op] = {};
  views.clear();
  isCacheEmptied = false;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(&op.getRegion().emplaceBlock());
  Value value = body();
  scf::YieldOp::create(b, value ? ValueRange(value) : ValueRange());
  open = nullptr;
  return result ? op.getResult(0) : Value();
}

void Core::group(function_ref<void()> body) {
  groupFor(nullptr, [&] { return body(), Value(); });
}

void Core::touch(Buffer *buffer, Pipe pipe, bool writes, bool isInOrder) {
  Instruction &instruction = instructions[open];
  instruction.isNeeded |= writes && (!buffer || buffer->space == Space::Global);
  isInOrder |= pipe == Pipe::S || (pipe == Pipe::V && chip.isA5) || lender;
  if (buffer)
    instruction.touches.push_back({buffer, lender.value_or(pipe), writes, isInOrder});
}

Value Core::addressOf(const TileRef &tile) {
  if (!tile.buffer)
    return tile.offset;
  Operation *mention = UnrealizedConversionCastOp::create(b, b.getI64Type(), ValueRange());
  tile.buffer->mentions.push_back(mention);
  Number address(b, mention->getResult(0));
  if (tile.offset)
    address = address + tile.offset;
  // The cube finds the scales of an operand in L0 from the operand's own address.
  if (tile.holdsScales)
    return address >> 4;
  return tile.elsewhere ? address.unless(Number(b, tile.elsewhere) >= 0, tile.elsewhere) : address;
}

void Core::declare(Text &text, const TileRef &tile, StringRef name) {
  std::optional<int64_t> rows = tile.validRows ? getConstantIntValue(tile.validRows) : tile.rows;
  std::optional<int64_t> columns = tile.validColumns ? getConstantIntValue(tile.validColumns) : tile.columns;
  text << tile.kind << "<" << tile.element << ", " << tile.rows << ", " << tile.columns;
  if (!rows || !columns)
    text << ", -1, -1> " << name << "(" << tile.validRows << ", " << tile.validColumns << ")";
  else if (rows != tile.rows || columns != tile.columns)
    text << ", " << *rows << ", " << *columns << "> " << name;
  else
    text << "> " << name;
  text << "; TASSIGN(" << name << ", " << addressOf(tile) << ");";
}

void Core::issue(Pipe pipe, StringRef name, ArrayRef<Argument> arguments) {
  group([&] {
    Text text;
    auto list = [&](ArrayRef<Value> values) {
      llvm::interleave(values, [&](Value value) { text << value; }, [&] { text << ", "; });
    };
    // The cube keeps dependent multiplies in order by itself from 10 fractals up.
    const auto *first = std::get_if<TileRef>(arguments.data());
    bool isInOrder = pipe == Pipe::M && first->rows * first->columns >= 10 * 16 * 16;
    auto letterOf = [](size_t position) { return std::string(1, "dabcef"[position]); };
    text << "{ ";
    for (auto [position, argument] : llvm::enumerate(arguments))
      if (const auto *tile = std::get_if<TileRef>(&argument)) {
        declare(text, *tile, letterOf(position));
        text << " ";
        touch(tile->buffer, pipe, position == 0, isInOrder);
      } else if (const auto *window = std::get_if<WindowRef>(&argument)) {
        text << window->kind << " " << letterOf(position) << "(tile_at<" << window->element << ">("
             << interface.use(window->slot) << ", " << window->byteOffset << "), {";
        list(window->shape);
        text << "}, {";
        list(window->strides);
        text << "}); ";
        touch(window->buffer, pipe, position == 0);
      }
    for (size_t at = 0; at < name.size(); ++at)
      text << (name[at] == '@' ? fmt::format("decltype({})", letterOf(name[++at] - '0')) : std::string(1, name[at]));
    for (auto [position, argument] : llvm::enumerate(arguments)) {
      text << (position ? ", " : "(");
      if (const auto *value = std::get_if<Value>(&argument))
        text << *value;
      else
        text << (std::holds_alternative<StringRef>(argument) ? std::get<StringRef>(argument).str()
                                                             : letterOf(position));
    }
    (text << "); }").emit(b);
  });
}

void Core::elementwise(Buffer *source, function_ref<void()> body) {
  bool standsAlone = !open;
  group([&] {
    body();
    instructions[open].overwritable = standsAlone ? source : nullptr;
  });
}

void Core::issue(const Text &text) {
  group([&] {
    instructions[open].isNeeded = true;
    text.emit(b);
  });
}

void Core::handOver(Pipe from, Pipe to) {
  // PTO's own instructions use this id in the same way, so no ring may have it.
  for (const char *verb : {"set", "wait"})
    (Text() << fmt::format("{0}_flag({1}, {2}, EVENT_ID0);", verb, nameOf(from), nameOf(to))).emit(b);
}

void Core::barrier(Pipe pipe) { (Text() << "pipe_barrier(" << nameOf(pipe) << ");").emit(b); }

void Core::borrow(Pipe owner, Pipe other, function_ref<void()> body) {
  llvm::SaveAndRestore lending(lender, std::optional(owner));
  handOver(owner, other);
  body();
  handOver(other, owner);
}

std::string Core::scalarView(Buffer *buffer, Type type) {
  StringRef element = scalarSpellingOf(type);
  std::string &name = views[{buffer, element}];
  if (name.empty()) {
    name = fmt::format("t{}", ++names);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&open.getRegion().front());
    Text text;
    declare(text, {"UbTile", element, 1, buffer->bytes * 8 / type.getIntOrFloatBitWidth(), buffer}, name);
    text.emit(b);
  }
  return name;
}

Value Core::get(Buffer *buffer, Type type, Value position) {
  Type stored = storedTypeOf(type);
  touch(buffer, Pipe::S, /*writes=*/false);
  return fromStored({b, cxx::call(b, scalarView(buffer, stored) + ".GetValue", position, stored)}, type);
}

void Core::set(Buffer *buffer, Value position, Value value) {
  Type stored = storedTypeOf(value.getType());
  Number number(b, value);
  touch(buffer, Pipe::S, /*writes=*/true);
  cxx::call(b, scalarView(buffer, stored) + ".SetValue",
            {position, value.getType().isInteger(1) ? number.resize(8, false) : number.to<arith::BitcastOp>(stored)});
}

void Core::emptyDataCache() {
  (Text() << "dcci((__gm__ void *)0, cache_line_t::ENTIRE_DATA_CACHE);").emit(b);
  (Text() << "dsb(DSB_DDR);").emit(b);
}

Value Core::readGlobal(int slot, Value byteOffset, Type type, Buffer *buffer) {
  if (buffer && !std::exchange(isCacheEmptied, true)) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&open.getRegion().front());
    emptyDataCache();
  }
  if (buffer)
    instructions[open].touches.push_back({buffer, Pipe::S, false, true});
  Type stored = storedTypeOf(type);
  Value base = cxx::named(b, cxx::namedType(b.getContext(), "auto"), interface.use(slot));
  return fromStored(
      {b, cxx::call(b, fmt::format("*tile_at<{}>", scalarSpellingOf(stored)), {base, byteOffset}, stored)}, type);
}

std::string Core::declareTurn() {
  std::string name = fmt::format("turn{}", ++names);
  auto top = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  (Text() << "uint32_t " << name << " = 1;").emit(top);
  return name;
}

Number Core::takeTurn(StringRef turn, int64_t slots) {
  Value variable = cxx::named(b, cxx::namedType(b.getContext(), "auto"), turn);
  return {b, cxx::call(b, "tile_take_turn", {variable, index(slots).get()}, b.getI64Type())};
}

} // namespace tilec::ascend
