// Questions about what ops read and write, and the way out that every pass shares: sending a tile through memory.
#pragma once

#include "dialect/Access.h"
#include "passes/analysis/IndexBuilder.h"

#include "llvm/ADT/SetVector.h"

namespace tilec {

/// Attributes of tile.temporary, whose equal values pair a host with those overlaid on it. These may lie in the host's
/// memory, since nothing that they hold is wanted once the host has been written, nor are they written after that.
constexpr llvm::StringLiteral kHostAttr = "tile.host", kOverlaidAttr = "tile.overlaid";

/// The arguments and temporaries that an op reads and writes, its regions included.
struct Footprint {
  llvm::SmallSetVector<Value, 4> reads, writes;
  explicit Footprint(Operation *op);
};

/// Whether an op has to run even if its results are unused.
inline bool isStatement(Operation *op) { return !Footprint(op).writes.empty(); }

/// Each value that a loop or a branch is given, or gives, for one of its results.
SmallVector<Value> carriedAs(OpResult result);

/// Whether a tensor may be written after `from` runs and before `to` does, where `from` dominates `to`.
bool isWrittenBetween(Value tensor, Operation *from, Operation *to);

/// Whether two stores of one block provably write different bytes of one tensor.
bool areDisjoint(StoreOp first, StoreOp second);

/// Whether a store never writes one place twice, and nothing else in its launch may touch what it writes; or whether
/// it is among atomic updates alone, whose order does not matter.
bool isIsolated(StoreOp store);

/// The axis of a tensor along which neighbours are, or are most likely to be, adjacent in memory.
int64_t fastAxisOf(Value tensor);

/// A tile's size along an axis, as an index that the host knows. It needs explicit extents.
Value sizeOf(IndexBuilder &indices, Value tile, int64_t axis);
SmallVector<Value> allSizesOf(IndexBuilder &indices, Value tile);
/// Its sizes along the axes that are `?`.
SmallVector<Value> dynamicSizesOf(IndexBuilder &indices, Value tile);

/// The whole of a tensor, axis for axis.
Access wholeOf(IndexBuilder &indices, Value tensor);
/// Moves a tile's origin along a tensor axis by a `shift` that is not negative. What is in range stays the same.
void advance(IndexBuilder &indices, Access &access, int64_t tensorAxis, Value shift);
/// A start, which may be null, counted from such a new origin.
Value startAfter(IndexBuilder &indices, Value start, Value shift);
/// The later of two starts, either of which may be null.
Value laterOf(IndexBuilder &indices, Value start, Value other);
/// Whether a constant is what a load gives where it zeroes.
bool isZero(TypedAttr value);
/// A new temporary with the shape and elements of a tile.
Access temporaryFor(OpBuilder &builder, IndexBuilder &indices, Value tile);

/// Stores a tile to a new temporary, right after it is computed.
StoreOp storeToTemporary(IndexBuilder &indices, Value tile);
/// Has every user of a tile take it from a new temporary instead.
void spill(IndexBuilder &indices, Value tile);

/// Where `user` can read a tile's elements in any order: where it was loaded from if that still holds them, or else a
/// temporary. Each tile axis runs along a tensor axis of its own; without `alongUnitAxes`, one of size 1 may not.
Access addressable(IndexBuilder &indices, Value tile, Operation *user, bool alongUnitAxes = true);

/// The load with its axes reordered, added or dropped: axis `d` is the load's `sourceAxes[d]`, or new if that is -1.
Access rearranged(LoadOp load, ArrayRef<int64_t> sourceAxes);
/// Such a list for a transpose, or for a reshape that changes only unit axes.
SmallVector<int64_t> sourceAxesOf(Operation *transposeOrReshape);

} // namespace tilec
