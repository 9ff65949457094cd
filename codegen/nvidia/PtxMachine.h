#pragma once

#include "codegen/gpu/Machine.h"
#include "core/Artifact.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tilec::ptx {

constexpr int64_t kWarpgroup = 128;

/// What the stages of one kernel function share. It grows as they are written.
struct Entry {
  bool isBlackwell = false;
  LLVM::LLVMFuncOp function;
  tile::core::Launch plan;
  /// Values at the top of the function.
  Value thread, shared, clusterRank, tensorMemory;
  DenseMap<int, Value> slots;
  /// Shared memory holds the buffers, then the barriers, then the scratch memory.
  int64_t barrierOffset = 0, scratchOffset = 0, scratchBytes = 0;
  /// Whether a bulk store may still be reading the scratch memory.
  bool storesInBulk = false;

  /// Adds a parameter, and gives its address.
  Value addTensorMap(ImplicitLocOpBuilder &b, tile::core::TensorMap map);
};

/// The threads of one stage on an NVIDIA GPU.
class PtxMachine final : public Machine {
public:
  /// The stage's threads start at `firstThread`. `barrierId` is the named barrier that is theirs. Each of several teams
  /// (see Teams.h) has so many threads, a share of the scratch memory, and one of the barriers from kFirstTeamBarrier.
  PtxMachine(ImplicitLocOpBuilder &b, Entry &entry, int64_t firstThread, int64_t threads, int barrierId,
             int64_t teams = 1);

  Entry &entry;
  const int64_t teams;
  /// Whether loaded lines are the last to leave the cache, so that written ones are the first. Memory then serves a
  /// stream of loads and stores about 4% faster, though none of the loaded lines is wanted again.
  bool holdsInputs = false;
  Number team() { return {b, ownTeam}; }
  void barrierOfAllTeams();

  /// Inline PTX, in which $0 and on are the results and then the operands. The first `tied` operands are the results'
  /// values on entry, and have no number of their own. It stays in order with all other such PTX.
  SmallVector<Value> execute(const Twine &text, ValueRange operands = {}, TypeRange results = {}, size_t tied = 0);
  /// PTX with no effect, which may be moved, merged or dropped.
  SmallVector<Value> evaluate(const Twine &text, ValueRange operands, TypeRange results);

  /// A pointer to a value that LLVM will keep in a register.
  Value variable(Type type);

  Number lane() { return thread() & 31; }
  /// This thread's warp within the stage, in a way that lets the assembler keep it in a uniform register.
  Number warp() { return {b, ownWarp}; }
  /// The first of the 16 rows that this warp has of an accumulator.
  Number firstRowOfWarp();
  /// True in one thread of a converged warp, the same one each time.
  Number elect() { return {b, execute("elect.sync _|$0, 0xffffffff;", {}, b.getI1Type())[0]}; }
  void syncWarp() { execute("bar.warp.sync 0xffffffff;"); }
  /// Makes this thread's writes to shared memory visible to the tensor cores and the copy engine.
  void fenceForAsyncReads() { execute("fence.proxy.async.shared::cta;"); }
  Number sharedAt(int64_t offset) { return Number(b, entry.shared) + offset; }

  Number thread() override { return {b, ownThread}; }
  Value readSlot(int slot) override;
  void barrier() override;
  Value shuffleXor(Value word, int64_t mask) override;
  Words loadGlobal(Value address, int64_t bits, Value wanted, bool readOnly) override;
  void storeGlobal(Value address, int64_t bits, ValueRange words, Value wanted) override;
  void updateGlobal(BinaryKind kind, Value address, Value operand, Value wanted) override;
  Words loadShared(Value address, int64_t bits) override;
  void storeShared(Value address, int64_t bits, ValueRange words, Value wanted) override;
  Number scratch(int64_t bytes) override;
  void doneWithScratch() override;
  Layout accumulatorLayout(int64_t rows, int64_t columns) const override;
  Fragment nativePointwise(Operation *op, ArrayRef<Fragment> operands) override;

private:
  SmallVector<Value> assemble(const Twine &text, ValueRange operands, TypeRange results, size_t tied, bool hasEffects);
  void store(StringRef space, Value address, int64_t bits, ValueRange words, Value wanted);
  Fragment nativeCast(CastOp op, ArrayRef<Value> source);
  Fragment nativeBinary(BinaryOp op, ArrayRef<Value> lhs, ArrayRef<Value> rhs);
  /// Each takes and gives two 16-bit floats in a word.
  Value applyToPair(StringRef name, Type element, Value lhs, Value rhs);
  /// bf16, from two E8M0 codes.
  Value decodeScales(Value codes);
  /// From two 4-bit codes in a byte.
  Value decodeNibbles(Value byte, Type from, Type to);

  static constexpr int kFirstTeamBarrier = 8;
  int barrierId;
  Value ownThread, ownWarp, ownTeam;
};

/// "{$first, ..., $(first + count - 1)}"
std::string operandList(size_t first, size_t count);

} // namespace tilec::ptx
