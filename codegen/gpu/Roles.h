// What the passes of the GPU level ask of a role and its loops.
#pragma once

#include "passes/analysis/Liveness.h"

namespace tilec {

SmallVector<RoleOp> rolesOf(KernelOp kernel, Engine engine);

/// As many threads as have 16 elements each of a role's largest tile: at least a warp, and at most `most`.
int64_t threadsForLargestTile(RoleOp role, int64_t most);

template <typename... OpTypes> bool holds(Operation *op) {
  return op
      ->walk([](Operation *inner) { return isa<OpTypes...>(inner) ? WalkResult::interrupt() : WalkResult::advance(); })
      .wasInterrupted();
}

/// Attributes of tile.wait, in a role that fills its own rings: how many commits may still be pending after it; and
/// that an earlier wait has done its work.
constexpr llvm::StringLiteral kPendingAttr = "tile.pending", kLandedAttr = "tile.landed";
inline int64_t pendingAt(WaitOp wait) {
  auto count = wait->getAttrOfType<IntegerAttr>(kPendingAttr);
  return count ? count.getInt() : 0;
}

/// An attribute of tile.role: its multiplies have so few columns that dequantising bounds them. Each warp makes its
/// own, and so is free to take K in the order that is cheapest to dequantise.
constexpr llvm::StringLiteral kFewColumnsAttr = "tile.few_columns";
/// An attribute of tile.multiply: only so many of its first columns are needed.
constexpr llvm::StringLiteral kNeededColumnsAttr = "tile.needed_columns";

/// An attribute of tile.cast, to bf16: from FP4 the result is 2^126 times too small, and from E8M0 as many times too
/// large. No E8M0 may be above 2.
constexpr llvm::StringLiteral kBiasInScaleAttr = "tile.bias_in_scale";
/// An attribute of tile.load and tile.read: it must start where it stands. A load of what is known to be constant could
/// be moved anywhere.
constexpr llvm::StringLiteral kPinnedAttr = "tile.pinned";

/// From so many columns, a step's last multiply is long enough to hide the start of the next step's dequantising.
constexpr int64_t kColumnsToOverlapSteps = 128;

/// The fetches that a tile is computed from, element by element.
SmallVector<FetchOp> fetchesOf(Value tile);

inline int64_t depthOfRing(Value ring) { return static_cast<int64_t>(ring.getDefiningOp<RingOp>().getDepth()); }

/// The 32-bit registers that a thread needs for a tile that has a layout; 0 for any other value.
int64_t registersOf(Value value);
Pressure registerPressure();
/// Sums that take this many of a thread's registers leave little room for anything else in their loop.
constexpr int64_t kManyCarriedRegisters = 128;
/// The most that a role's tiles need at one time.
inline int64_t peakRegistersOf(RoleOp role) { return registerPressure().peakIn(*role.getBody()); }
/// What is left of its registers beyond that, and beyond those for addresses and indices. It may be negative.
int64_t spareRegistersOf(RoleOp role);
/// The same at each op that needs whole tiles.
DenseMap<Operation *, int64_t> spareRegistersAt(RoleOp role);

/// Whether an op divides integers by what is not a constant, which takes dozens of instructions.
bool isIntegerDivision(Operation *op);

/// Whether the threads of a role meet at a barrier in an op, or in one that it holds.
bool synchronizesRole(Operation *op);

/// Puts a loop in a branch that is taken only if the loop has an iteration, unless it is in one already. What goes
/// before or after it there may rely on that.
void requireIteration(scf::ForOp loop);

} // namespace tilec
