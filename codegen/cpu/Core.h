#pragma once

#include "codegen/common/Number.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace tilec::cpu {

/// What the emitters know of the host's vector unit.
struct VectorUnit {
  int64_t lanes; ///< Of 32 bits. Narrower and wider elements go in vectors of the same length.
  int64_t registers;
  bool masksEveryWidth;      ///< Whether it has masked loads and stores of bytes too.
  bool looksUpEight = false; ///< Whether it has AVX2's shift and permutation of eight lanes.
};

/// A tile in a core's scratch memory. Its minor axis is padded to whole vectors, and the padding holds anything.
struct Buffer {
  int64_t start = 0; ///< In bytes. No two live buffers have the same.
  Type element;
  SmallVector<int64_t, kMaxTileRank> shape, strides;
  int64_t minorAxis = -1; ///< -1 if it has one element.
};

constexpr int64_t kCacheLine = 64, kGroupVectors = 4;

/// Where one vector lies in a tile: `lanes` elements along `laneAxis`, from a multiple of `lanes`. Lanes may pass the
/// end of the tile. With no lane axis it is one element.
struct Point {
  SmallVector<Value, kMaxTileRank> at;
  int64_t laneAxis = -1, lanes = 1;
  /// If set, this is one of a **run** of vectors that are all computed, from `runStart` on the lane axis. A run is made
  /// of **groups** of kGroupVectors.
  Value runStart;
  int64_t member = 0;
  bool operator==(const Point &) const = default;
};

/// As `registerTypeOf`, but 16-bit floats are integers: LLVM moves them through f32 on most hosts.
Type heldTypeOf(Type element);
/// The last axis longer than 1, or -1.
int64_t lastLongAxis(ArrayRef<int64_t> shape);

/// The function that one core runs for a launch, as it is being emitted: its indices, loops and memory.
class Core {
public:
  Core(ModuleOp module, LaunchOp launch, StringRef name, const VectorUnit &unit);

  ImplicitLocOpBuilder b;
  const VectorUnit unit;

  Number constant(int64_t value);
  SmallVector<Value> constants(ArrayRef<int64_t> values);
  /// A constant in an x86 vector register, whose value LLVM cannot see.
  Value hidden(TypedAttr vector);
  Value slot(int index);
  /// What a value of the kernel that is no tile has become.
  Number scalar(Value original);
  void define(Value original, Value emitted) { scalars.map(original, emitted); }
  /// An op that takes and gives only scalars.
  void emitScalarOp(Operation *op) { emitScalarOp(b, op); }

  void loop(Value begin, Value end, int64_t step, function_ref<void(Number)> body);
  SmallVector<Value> loop(Value begin, Value end, int64_t step, ValueRange carried,
                          function_ref<SmallVector<Value>(Number, ValueRange)> body);
  /// Visits each vector that starts below `ends`, with the lanes innermost.
  void sweep(ValueRange ends, int64_t laneAxis, int64_t lanes, function_ref<void(const Point &)> body);

  /// One of `count` vectors in a row, from `first`.
  Point memberOf(const Point &first, int64_t lanes, int64_t member, int64_t count);

  /// Both give a value, or both null. `otherwise` may be absent then.
  Value branch(Value condition, function_ref<Value()> then, function_ref<Value()> otherwise = nullptr);

  /// The lanes of a vector along an axis of a shape, or 1 along axis -1.
  int64_t lanesAlong(ArrayRef<int64_t> shape, int64_t axis) const;
  /// A scalar repeated, if `lanes` is more than 1. A vector stays as it is.
  Value spread(Value value, int64_t lanes);
  Value zeros(Type type, int64_t lanes);
  /// 0, 1, 2 and so on, as i32.
  Number laneNumbers(int64_t lanes);
  /// Which lanes are below `count`, an i64 of any size.
  Number lanesBelow(Number count, int64_t lanes);

  /// The address of an element whose memory type is `type`.
  Value advance(Value pointer, Type type, Value elements);
  /// Of elements in their held type, from memory of any alignment.
  Value load(Value pointer, Type element, int64_t lanes);
  void store(Value value, Value pointer);
  void prefetch(Value pointer) { LLVM::Prefetch::create(b, pointer, /*rw=*/0, /*hint=*/3, /*cache=*/1); }
  /// The address of a constant table. `contents` is called once for each name.
  Value table(const Twine &name, function_ref<std::string()> contents);
  static Type memoryTypeOf(Type element);
  Value fromMemory(Value value, Type element);
  Value toMemory(Value value);

  /// A minor axis of -1, or of size 1, stands for the last long axis.
  Buffer allocate(Type element, ArrayRef<int64_t> shape, int64_t minorAxis = -1);
  Value addressOf(const Buffer &buffer, ValueRange at);
  Value read(const Buffer &buffer, const Point &point);
  void write(Value value, const Buffer &buffer, const Point &point);
  int64_t scratchBytes() const { return scratchPeak; }

  /// Frees the buffers that are allocated while it lives.
  class ScratchScope {
  public:
    explicit ScratchScope(Core &core) : core(core), top(core.scratchTop) {}
    ScratchScope(const ScratchScope &) = delete;
    ~ScratchScope() { core.scratchTop = top; }

  private:
    Core &core;
    int64_t top;
  };

private:
  void emitScalarOp(ImplicitLocOpBuilder &builder, Operation *op);

  /// Inserts at the top of the function, for what comes from outside the launch.
  ImplicitLocOpBuilder prologue;
  Value frame, scratch;
  IRMapping scalars;
  std::map<int64_t, Value> emittedConstants, slots;
  DenseMap<Attribute, Value> hiddenConstants;
  int64_t scratchTop = 0, scratchPeak = 0;
};

} // namespace tilec::cpu
