// Which buffers pass between the roles of a launch, and the rings of on-chip memory that carry them.
//
// Handovers between the same two engines that are never held at the same time share one ring, as the keys and values of
// attention do. One that is held across others, as the queries are, has its own.
#pragma once

#include "dialect/Target.h"
#include "passes/analysis/Sums.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {

/// A tile that matmuls read from a buffer.
struct Operand {
  Value tile;
  BufferType type;
  Engine reader;
  /// One may take a slice of the tile.
  SmallVector<OpOperand *, 2> uses;
  /// The matmul takes not this tile but one that is decoded from it, in registers.
  bool isFetched = false;
  /// For a few scales of each row, which are less than a copy can move: how many. The buffer has the 16 bytes around.
  int64_t narrowLine = 0;
  /// It is not decoded but multiplies the product, and its one use stands only for the matmul.
  bool isFactor = false;
};

struct Route {
  Engine from, to;

  bool isLoaded() const { return from == Engine::Load; }
  bool holdsSums() const { return from == Engine::Matrix; }
  /// Otherwise the consumer fills the buffers for itself.
  bool joinsRoles() const { return from != to; }
  auto operator<=>(const Route &) const = default;
};

/// Where a handover lies in a loop that is skewed; see SkewLoop.h. In any other it is `Early`.
enum class Stage : uint8_t { Early, Late, Both };

/// Operands, or sums, of one block that are first needed, and last needed, by the same ops of it.
struct Handover {
  Operation *first, *last;
  Route route;
  /// Its place in the order of all ops.
  int begin = 0, end = 0;
  SmallVector<Operand, 2> operands;
  std::vector<Sum> sums;
  size_t ring = 0;
  Stage stage = Stage::Early;
  bool endsEarlyStage = false;
  /// Whether it is a left operand that the matrix unit takes from the memory for its sums.
  bool isBesideSums = false;

  int64_t bytes() const;
};

/// On-chip memory that handovers use in turn.
struct SlotRing {
  Route route;
  Stage stage;
  bool isInSumMemory;
  int64_t slotBytes = 0, depth = 1, address = 0;
  int loopDepth = 0, busyUntil = -1;
  /// How many slots are taken in each iteration at that depth.
  int64_t slotsOfIteration = 0;
  /// Its tiles are computed from a product that comes just before, so a second slot would stay empty.
  bool followsProduct = false;

  int64_t leastDepth() const { return stage == Stage::Both ? 2 : 1; }
};

class RingPlan {
public:
  RingPlan(LaunchOp launch, const Target &target);

  /// Fails, with an error, if the operands of one matmul do not fit.
  LogicalResult make();

  /// Whether a tile is computed element by element in its user's block.
  static bool decodesFor(Value tile, Operation *user);

  tile::core::Schedule schedule;
  std::vector<Handover> handovers;
  SmallVector<SlotRing> rings;
  /// Whether roles that run ahead can follow the control flow, which they cannot if it reads what the launch writes.
  bool canRunAhead = true;
  /// Whether the two cores of a cluster make each multiply together.
  bool paired = false;

private:
  int64_t maxDepth() const;
  bool canLoadAhead() const { return canRunAhead && maxDepth() > 1; }
  bool loadsAhead(Value tile, bool isIndex = false) const;
  bool gathersWholeLines(LoadOp load) const;
  bool keepsSum(MatmulOp op) const;
  bool staysInRegisters(MatmulOp op) const;
  bool canPair() const;
  void addSources(std::vector<Operand> &operands, OpOperand &use, Value tile);
  bool addNarrow(std::vector<Operand> &operands, OpOperand &use, LoadOp load) const;
  void addFactors(std::vector<Operand> &operands, MatmulOp op) const;
  void addTerms(std::vector<Operand> &operands, MatmulOp op);
  void addOperand(std::vector<Operand> &operands, MatmulOp op, OpOperand &use, int64_t depthAxis);
  void addBuffer(std::vector<Operand> &operands, MatmulOp op, OpOperand &use, Value tile, BufferType type) const;
  /// With `sharesSlots`, operands join the slot of one that is held across several matmuls.
  void findHandovers(bool sharesSlots);
  /// With `skews`, loops are skewed where they would gain. With `besideSums`, the operands that can be are so placed.
  void placeHandovers(bool skews, bool besideSums);
  /// Returns whether the fewest slots of each ring fit.
  bool assignRings();
  int64_t bytesUsed(bool ofSums = false) const;
  int64_t sumBytes() const;
  /// Returns the fewest slots that a loaded ring of the innermost loop has.
  int64_t deepen(int64_t bytes);

  LaunchOp launch;
  const Target &target;
  llvm::SmallSetVector<Value, 4> written;
  int64_t groups;
  /// Each matmul's operands are put in buffers just before it, and neither they nor its sum are kept for another.
  bool holdNothing = false;
};

} // namespace tilec
