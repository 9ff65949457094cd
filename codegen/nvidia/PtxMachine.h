#pragma once

#include "codegen/gpu/Machine.h"
#include "codegen/nvidia/Block.h"
#include "core/Artifact.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace tilec::ptx {

/// What the roles of one kernel function share. It grows as they are written.
struct Entry {
  ThreadBlock block;
  LLVM::LLVMFuncOp function;
  tile::core::Launch plan;
  /// Values at the top of the function.
  Value thread, shared, clusterRank, tensorMemory;
  DenseMap<int, Value> slots;
  /// Those of the plan.
  SmallVector<Value> values;
  /// The most that has been asked for.
  int64_t scratchBytes = 0;
  /// Whether a TMA store may still be reading the scratch memory.
  bool storesByTma = false;
  /// The least version of PTX that has its instructions, where that may be above the target's; 81 for 8.1.
  int ptxVersion = 0;

  /// Gives the address of the parameter that holds it.
  Value addTensorMap(ImplicitLocOpBuilder &b, tile::core::TensorMap map);
};

/// The threads of one role on an NVIDIA GPU.
class PtxMachine final : public Machine {
public:
  /// The role's threads start at `firstThread`. `barrierId` is the named barrier that is theirs. Each of several groups
  /// has so many threads, a share of the scratch memory, and one of the barriers from kFirstGroupBarrier.
  PtxMachine(ImplicitLocOpBuilder &b, Entry &entry, int64_t firstThread, int64_t threads, int barrierId,
             int64_t groups = 1);

  Entry &entry;
  const Chip &chip = entry.block.chip;
  const int64_t groups;
  /// Whether loaded lines are the last to leave the cache, so that written ones are the first. Memory then serves a
  /// stream of loads and stores about 4% faster, though none of the loaded lines is wanted again.
  bool holdsInputs = false;
  /// Whether the op that is being written has kPinnedAttr.
  bool pinsLoads = false;
  Number group() { return {b, ownGroup}; }
  void barrierOfAllGroups();
  /// A barrier that tells every thread whether a condition holds in any.
  Value barrierWithAny(Value condition);

  /// Inline PTX, in which $0 and on are the results and then the operands. The first `tied` operands are the results'
  /// values on entry, and have no number of their own. It stays in order with all other such PTX. It is for what NVVM's
  /// ops cannot say without a branch or a generic address, such as a predicated instruction or a loop that polls.
  SmallVector<Value> execute(const Twine &text, ValueRange operands = {}, TypeRange results = {}, size_t tied = 0);
  /// PTX with no effect, which may be moved, merged or dropped.
  SmallVector<Value> evaluate(const Twine &text, ValueRange operands, TypeRange results);

  /// An `i32` variable, which LLVM will keep in a register.
  Value variable(Value initial);
  Number valueOf(Value variable) { return {b, LLVM::LoadOp::create(b, b.getI32Type(), variable)}; }
  void assign(Value variable, Value value) { LLVM::StoreOp::create(b, value, variable); }
  /// The first lane's `i32`, in a way that lets the assembler keep it in a uniform register.
  Number uniform(Value word);

  Number lane() { return thread() & 31; }
  /// This thread's warp and warpgroup within its group, both uniform.
  Number warp() { return {b, ownWarp}; }
  Number warpgroup() { return warp() >> 2; }
  /// The first of the 16 rows that this warp has of an accumulator.
  Number firstRowOfWarp();
  /// True in one thread of a converged warp, the same one each time.
  Number elect();
  void syncWarp();
  /// Makes this thread's writes to shared memory visible to the tensor cores and TMA.
  void fenceForAsyncReads();
  /// Waits until all but so many of this thread's TMA stores have read their shared memory.
  void awaitStoresRead(int pending);
  /// Four matrices of 8 lines of 16 bytes. Lanes 8i to 8i + 7 give the addresses of the lines of matrix i.
  Words loadMatrices(Value address, bool transposes);
  Number sharedAt(int64_t offset) { return Number(b, entry.shared) + offset; }
  /// An address in shared memory, as NVVM's ops take it.
  Value sharedPointer(Value address) {
    return LLVM::IntToPtrOp::create(b, LLVM::LLVMPointerType::get(b.getContext(), 3), address);
  }

  Number thread() override { return {b, ownThread}; }
  bool hasF64() const override { return true; }
  Value readSlot(int slot) override;
  Value nativeDivision(DivideOp op, Number lhs, Number rhs) override;
  void barrier() override;
  Value shuffleXor(Value word, int64_t mask) override;
  Value shuffleFrom(Value word, Value lane) override;
  Words loadGlobal(Value address, int64_t bits, Value wanted, bool readOnly) override;
  void storeGlobal(Value address, int64_t bits, ValueRange words, Value wanted) override;
  void addGlobal(Value address, ValueRange elements, Value wanted) override;
  void updateGlobal(BinaryKind kind, Value address, Value operand, Value wanted) override;
  Value fetchAndAdd(Value address, Value operand, Value wanted) override;
  Words loadShared(Value address, int64_t bits) override;
  Value opaque(Value address) override { return evaluate("mov.b64 $0, $1;", address, address.getType())[0]; }
  Words loadSharedIf(Value address, int64_t bits, Value wanted) override;
  void storeShared(Value address, int64_t bits, ValueRange words, Value wanted) override;
  Number scratch(int64_t bytes) override;
  void doneWithScratch() override;
  Fragment nativePointwise(Operation *op, ArrayRef<Fragment> operands) override;

private:
  SmallVector<Value> assemble(const Twine &text, ValueRange operands, TypeRange results, size_t tied, bool hasEffects);
  void store(StringRef space, Value address, int64_t bits, ValueRange words, Value wanted);
  Fragment nativeCast(CastOp op, ArrayRef<Value> source);
  Fragment approximate(Operation *op, ArrayRef<Fragment> operands);
  Fragment nativeBinary(BinaryOp op, ArrayRef<Value> lhs, ArrayRef<Value> rhs);
  /// Each takes and gives two 16-bit floats in a word.
  Value emitOnPair(StringRef name, Type element, Value lhs, Value rhs);
  /// The same, which is also noted in `pairOperands`.
  Value applyToPair(StringRef name, Type element, Value lhs, Value rhs);
  /// bf16, from two E8M0 codes.
  Value decodeScales(Value codes, bool takesBias);
  /// From two 4-bit codes.
  Value decodeNibbles(ArrayRef<Value> pair, Type from, Type to, bool isBiased, bool keepsBias = false);

  /// f32, from an `i4`.
  Value widenNibble(Value code, bool isBiased);

  Number fromHost(const tile::core::HostValue &value);
  Value ownBarrier();

  static constexpr int kFirstGroupBarrier = 8;
  int barrierId;
  Value ownThread, ownWarp, ownGroup;
  DenseMap<Value, std::pair<Value, Value>> pairOperands;
};

/// "{$first, ..., $(first + count - 1)}"
std::string operandList(size_t first, size_t count);

} // namespace tilec::ptx
