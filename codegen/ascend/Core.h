// The code of one core while it is written: scalar `arith` and `scf`, and **instructions**.
//
// An instruction is a region of text that is opaque to what follows, with a list of the buffers that it touches and on
// which pipes. It is one tile instruction, or a few that keep their own order. Buffers have no addresses yet, and there
// are no flags between instructions: Addresses.h and Flags.h derive both from those lists.
#pragma once

#include "codegen/ascend/Interface.h"
#include "codegen/common/Number.h"
#include "codegen/common/emitc/ScalarCode.h"

#include <deque>

namespace tilec::ascend {
using tile::DType;

enum class Pipe : uint8_t { S, V, MTE1, MTE2, MTE3, M, FIX };
enum class Space : uint8_t { Ub, L1, L0A, L0B, L0C, Bias, Global };
constexpr size_t kPipes = 7, kSpaces = 6;
constexpr int64_t kBlockBytes = 32;

template <typename T> struct BySpace : std::array<T, kSpaces> {
  T &operator[](Space space) { return this->at(static_cast<size_t>(space)); }
  const T &operator[](Space space) const { return this->at(static_cast<size_t>(space)); }
};

struct Chip {
  bool isA5;
  int64_t bytesOf(Space space) const;
};

StringRef nameOf(Pipe pipe);
StringRef nameOf(Space space);
/// As PTO spells an element type, and an unsigned integer of some width.
StringRef spellingOf(DType type);
StringRef unsignedOf(int bits);

/// On-chip memory, or a whole tensor.
struct Buffer {
  Space space;
  int64_t bytes;
  size_t number;
  /// Each run of this block has new contents.
  Block *home;
  /// Stand-ins for its address.
  SmallVector<Operation *> mentions = {};
  /// -1 if it is in a ring, or in GM.
  int64_t address = -1;
};

struct Touch {
  Buffer *buffer;
  Pipe pipe;
  bool writes;
  /// Whether the pipe itself starts it only once its earlier instructions have ended.
  bool isInOrder = false;
};

struct Instruction {
  SmallVector<Touch, 4> touches;
  /// It has an effect beyond its buffers.
  bool isNeeded = false;
  /// A source that its result, which is its first touch, may lie exactly over; or null.
  Buffer *overwritable = nullptr;
};

/// A line of C++ with scalars in it.
class Text {
public:
  Text &operator<<(const Twine &words);
  Text &operator<<(int64_t number) { return *this << Twine(number); }
  Text &operator<<(Value value);
  Text &operator<<(Number value) { return *this << value.get(); }
  void emit(ImplicitLocOpBuilder &b) const;

private:
  std::string plain, format;
  SmallVector<Value> holes;
};

/// A tile's descriptor.
struct TileRef {
  /// One of PTO's aliases or the prelude's.
  StringRef kind;
  StringRef element;
  int64_t rows, columns;
  /// Null for a slot of a channel, which orders its own accesses; `offset` is then the address.
  Buffer *buffer;
  Value offset = {};
  Value validRows = {}, validColumns = {};
  /// If it is not negative, the address to use instead.
  Value elsewhere = {};
  /// Whether it has the block scales of the operand in `buffer`.
  bool holdsScales = false;

  TileRef valid(Value down, Value across) const;
  TileRef at(Value bytes) const;
};

/// A part of GM.
struct WindowRef {
  StringRef element;
  int slot;
  Value byteOffset;
  /// Null if nothing else in the launch could conflict with it.
  Buffer *buffer;
  /// The prelude's alias, and the values of its shape and strides that are not fixed.
  std::string kind;
  SmallVector<Value, 3> shape, strides;
};

using Argument = std::variant<TileRef, WindowRef, Value, StringRef>;

class Core {
public:
  Core(emitc::FuncOp function, Chip chip, Interface &interface, bool isCube);

  Number index(int64_t constant) { return Number::index(b, constant); }
  Number boolean(bool constant);
  Number named(const Twine &expression);
  Value readSlot(int slot);

  /// These fold what is constant.
  void loop(Number begin, Number end, Number step, function_ref<void(Number)> body);
  void loop(int64_t count, function_ref<void(Number)> body) { loop(index(0), index(count), index(1), body); }
  void when(Value condition, function_ref<void()> then, function_ref<void()> otherwise = nullptr);
  /// Zero where the condition does not hold.
  Number valueWhen(Value condition, Type type, function_ref<Value()> then);

  Buffer *allocate(Space space, int64_t bytes);
  Buffer *bufferOfTensor(Value root);

  /// Makes one instruction of all that `body` emits, unless it is already within one.
  void group(function_ref<void()> body);
  Value groupFor(Type result, function_ref<Value()> body);
  /// The first argument is the one that is written. `@0`, `@1` and so on in `name` stand for the arguments' types.
  void issue(Pipe pipe, StringRef name, ArrayRef<Argument> arguments);
  /// Makes one instruction of `body`, which gives each element of its result from the one at that place in `source`.
  void elementwise(Buffer *source, function_ref<void()> body);
  /// An instruction that is kept although it writes no buffer.
  void issue(const Text &text);
  void touch(Buffer *buffer, Pipe pipe, bool writes, bool isInOrder = false);

  /// For use within an instruction. `handOver` holds later work on one pipe until earlier work on another has ended.
  void handOver(Pipe from, Pipe to);
  void barrier(Pipe pipe);
  /// Does some of one pipe's work on another.
  void borrow(Pipe owner, Pipe other, function_ref<void()> body);

  /// Scalar accesses, in register types, for use within an instruction.
  Value get(Buffer *buffer, Type type, Value position);
  void set(Buffer *buffer, Value position, Value value);
  Value readGlobal(int slot, Value byteOffset, Type type, Buffer *buffer);
  void emptyDataCache();

  /// A variable for `takeTurn`, which gives the number of each slot in turn.
  std::string declareTurn();
  Number takeTurn(StringRef turn, int64_t slots = 2);

  emitc::FuncOp function;
  ImplicitLocOpBuilder b;
  const Chip chip;
  Interface &interface;
  const bool isCube;
  std::deque<Buffer> buffers;
  DenseMap<Operation *, Instruction> instructions;
  /// The bytes at the bottom of each space that channels take.
  BySpace<int64_t> reserved{};
  /// Whether the scalar unit is to do what would take the vector unit more memory.
  bool isShortOfRoom = false;

private:
  Value addressOf(const TileRef &tile);
  void declare(Text &text, const TileRef &tile, StringRef name);
  std::string scalarView(Buffer *buffer, Type type);

  DenseMap<Value, Buffer *> tensors;
  /// The instruction that is being written.
  scf::ExecuteRegionOp open;
  std::map<std::pair<Buffer *, StringRef>, std::string> views;
  bool isCacheEmptied = false;
  std::optional<Pipe> lender;
  int names = 0;
};

} // namespace tilec::ascend
