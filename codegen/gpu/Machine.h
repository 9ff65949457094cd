#pragma once

#include "codegen/common/Number.h"
#include "dialect/Dialect.h"

namespace tilec {

/// One thread's elements of a tile, in the order of a layout's registers, each in its register type.
using Fragment = SmallVector<Value>;

/// Elements as they lie in memory: `i32` words, or one `i16` for 16 bits or fewer.
using Words = SmallVector<Value, 4>;

/// What the threads of one role need of a GPU. Tensor addresses are `i64`, on-chip addresses `i32`, both in bytes.
class Machine {
public:
  Machine(ImplicitLocOpBuilder &b, int64_t threads) : b(b), threads(threads) {}
  virtual ~Machine() = default;

  ImplicitLocOpBuilder &b;
  const int64_t threads;

  Number i32(int64_t value) const { return {b, arith::ConstantIntOp::create(b, value, 32)}; }
  Number boolean(bool value) const { return {b, arith::ConstantIntOp::create(b, value, 1)}; }

  /// This thread's number in its role, an `i32`.
  virtual Number thread() = 0;
  virtual bool hasF64() const { return false; }
  virtual Value readSlot(int slot) = 0;
  virtual void barrier() = 0;
  /// The word of the thread whose lane differs from this one's in the bits of `mask`.
  virtual Value shuffleXor(Value word, int64_t mask) = 0;
  /// The word of the thread in another lane, which each thread chooses for itself.
  virtual Value shuffleFrom(Value word, Value lane) = 0;

  /// The same address, but the compiler does not look into it, and so computes it once.
  virtual Value opaque(Value address) { return address; }

  /// Gives zeros where `wanted` is false. `readOnly` says that nothing writes there during the launch.
  virtual Words loadGlobal(Value address, int64_t bits, Value wanted, bool readOnly) = 0;
  virtual void storeGlobal(Value address, int64_t bits, ValueRange words, Value wanted) = 0;
  /// `kind` is Add, And or Or; or Max or Min, of an `f32` or a signed `i32`.
  virtual void updateGlobal(BinaryKind kind, Value address, Value operand, Value wanted) = 0;
  /// Adds elements to as many neighbours, each atomically. They are 1, 2 or 4, and aligned as one.
  virtual void addGlobal(Value address, ValueRange elements, Value wanted);
  /// Adds an `f32` or an `i32` atomically, and gives what was there, or 0 where `wanted` is false.
  virtual Value fetchAndAdd(Value address, Value operand, Value wanted) = 0;
  virtual Words loadShared(Value address, int64_t bits) = 0;
  /// Gives zeros where `wanted` is false.
  virtual Words loadSharedIf(Value address, int64_t bits, Value wanted);
  virtual void storeShared(Value address, int64_t bits, ValueRange words, Value wanted) = 0;

  /// On-chip memory for one exchange between threads. It is theirs from the next barrier until they are done with it.
  virtual Number scratch(int64_t bytes) = 0;
  virtual void doneWithScratch() = 0;
  /// The most that `scratch` may be asked for, a power of two.
  int64_t scratchLimit = 32 * 1024;

  /// A pointwise op's result by the machine's own instructions, or nothing to leave it to the shared rules.
  virtual Fragment nativePointwise(Operation *op, ArrayRef<Fragment> operands) = 0;
  /// The same for a division of indices.
  virtual Value nativeDivision(DivideOp, Number, Number) { return nullptr; }
};

/// `elements` make up 4, 8, 16, 32, 64 or 128 bits.
Words pack(ImplicitLocOpBuilder &b, ValueRange elements, Type element);
Fragment unpack(ImplicitLocOpBuilder &b, ValueRange words, Type element, int64_t count);

/// The word that `unpack` took an element from, and how far up it the element lies; or else the element itself, and 0.
std::pair<Value, int64_t> originOf(Value element);

/// The part of each coordinate that depends on the thread, as `i32`s.
SmallVector<Number> threadCoordinates(Machine &machine, const Layout &layout);
/// Whether this is the first of the threads that hold the same elements.
Number isFirstHolder(Machine &machine, const Layout &layout);

/// `for (i = begin; i < end; i += step)` over `i32`, carrying a fragment.
Fragment emitLoop(ImplicitLocOpBuilder &b, Value begin, int64_t end, int64_t step, ValueRange initial,
                  function_ref<Fragment(Number, ValueRange)> body);
void emitIf(ImplicitLocOpBuilder &b, Value condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);

} // namespace tilec
