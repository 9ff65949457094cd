#pragma once

#include "core/Schedule.h"
#include "tile/dtype.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tilec {

/// From this many shares of a launch for each core, every item of work may as well be a share of its own.
constexpr int64_t kManyShares = 1 << 16;

/// One family of matrix instructions.
struct MatrixInstruction {
  tile::DType operand;
  /// A tile's K is a multiple of this.
  int64_t depthMultiple = 1;
  /// The most K that the unit may sum, after which the back end adds the result to the accumulator in f32; 0 if the
  /// unit sums in f32 itself.
  int64_t promoteEvery = 0;
  /// Whether it can read an operand whose K is not the contiguous axis.
  bool transposes = true;
  /// Whether it can take its left operand from where results are kept, without going through a buffer.
  bool leftInRegisters = false;
  /// A tile's columns are a multiple of this, as well as of the target's own multiple.
  int64_t columnMultiple = 1;
  /// A narrower element takes this many bits in its buffer, and its K must be contiguous there.
  int64_t paddedBits = 0;
  /// The same as `columnMultiple`, for rows.
  int64_t rowMultiple = 1;
  /// Whether it leaves its sums in registers, even on a target whose matrix unit has memory for them.
  bool sumsInRegisters = false;
  /// What may take the place of the target's `columnMultiple`, where the right operand is a plain view; or 0.
  int64_t fineColumnMultiple = 0;
};

/// Instructions that apply a scale to each block along K of both operands. `operand` is the left one's type, and the
/// scale's type gives the block, as in `scaled_mm`.
struct ScaledInstruction : MatrixInstruction {
  tile::DType right, scale;
};

/// All that the shared passes know of a target. They never look at its name.
struct Target {
  std::string name;
  int64_t cores = 1;

  /// Operands of other types are converted to the first of these that holds them exactly, or else to f32, which every
  /// target multiplies, if slowly.
  std::vector<MatrixInstruction> matrixInstructions;
  /// A `scaled_mm` of any other form has its operands decoded.
  std::vector<ScaledInstruction> scaledInstructions;
  /// For f32 operands, where the program allows TF32.
  std::optional<MatrixInstruction> tf32Instruction;
  /// A matmul's hardware tile has a multiple of this many rows and columns, and at most that many.
  int64_t rowMultiple = 1, columnMultiple = 1, maxRows = 1, maxColumns = 1;
  /// How many accumulator elements a core can hold at once.
  int64_t accumulatorElements = 1;
  /// Where each `rowMultiple` rows are multiplied by a group of threads, the bytes of all tiles that the registers of
  /// one group can hold. Groups that are not needed for rows can share a tile by columns. Otherwise 0.
  int64_t groupRegisterBytes = 0;
  /// The bytes of an operand's row that one step along K takes.
  int64_t depthBytes = 128;
  /// The elements of a hardware tile that no matmul touches.
  int64_t vectorElements = 1;
  /// A tile that holds a whole long row is padded to a multiple of this; or if it is 0, to a power of two.
  int64_t rowPadding = 0;
  /// Fewer, for the sum of the parts of K, so that a thread has the loads of several parts under way; or 0.
  int64_t partSumElements = 0;
  /// The most rows for which a matmul is better done without the matrix unit; see passes/matmul/ThinMatmuls.h.
  int64_t vectorRows = 0;
  /// Whether an operand that needs decoding is better decoded once, by an earlier launch, than by each core that
  /// uses it.
  bool decodesAhead = false;
  /// Whether the matrix unit may take subnormal operands for zero.
  bool flushesSubnormals = false;

  /// The on-chip memory that matmuls read their operands from, in bytes; 0 if the target has no buffer level.
  int64_t bufferBytes = 0;
  /// How much more they may take if they could not otherwise be double-buffered, at the cost of slower stores.
  int64_t spareBufferBytes = 0;
  /// The most buffers in a ring. With 1, nothing overlaps and one role does all the work.
  int64_t maxRingDepth = 1;
  /// Whether some warps can be set aside to fill the buffers. Otherwise those that multiply fill them too.
  bool hasLoadRole = true;
  /// The most cores that can share one copy into their buffers.
  int64_t maxClusterSize = 1;
  /// Whether a cluster is instead a pair of cores that make one multiply, each with half of the right operand.
  bool pairsCores = false;
  /// The memory of the matrix unit's own in which it keeps sums, in bytes; 0 if it leaves them in registers. With it,
  /// multiplies have a role of their own. A launch with scaled ones leaves `scaleBytes` of it for their scales.
  int64_t sumBytes = 0, scaleBytes = 0;
  /// With such memory, the bytes of all other tiles that a core's registers can hold.
  int64_t registerBytes = 0;
  /// The same chip with only the smaller multiplies that each warp makes for itself, if it has a faster unit too.
  std::shared_ptr<const Target> byWarps;
  /// How many times slower its multiplies are than its profile says.
  double matrixSlowness = 1;

  /// How many shares of a launch's work to make for each core, when the launch has no matmul and when it has one. More
  /// than 1 lets the device balance them.
  int64_t vectorSharesPerCore = 1, matrixSharesPerCore = 1;

  /// Whether a core can learn that it is the last of several to reach a point, and then see what the others wrote.
  bool countsArrivals = false;

  /// Whether a tile lies in the registers of threads that each address memory for themselves. A gather or a scatter
  /// then costs little more than a load or a store, and no buffer limits how many tiles a loop holds.
  bool tilesInRegisters = false;
  /// The most cores that can sweep one work item's tiles together, and wait for each other.
  int64_t maxCoresOfItem = 1;
  /// The on-chip memory for a core's own temporaries, in a launch with no matmul.
  int64_t privateBytes = 0;
  /// The longest run that a core can sort on chip, or 0.
  int64_t sortedRun = 0;

  /// Whether a left operand that is decoded in registers can be fetched from a ring in its stored form.
  bool fetchesTiles = false;

  /// The built-in profile at whose rates the cost model ranks schedules. With none, only `vectorRows` leads to another.
  std::string profile;

  /// What has been chosen for the kernel at hand; see passes/analysis/Schedules.h.
  tile::core::Schedule schedule;

  /// The description that a schedule is for, with that schedule.
  Target scheduled(const tile::core::Schedule &chosen) const;
  const MatrixInstruction *instructionFor(tile::DType operand) const;
};

} // namespace tilec
