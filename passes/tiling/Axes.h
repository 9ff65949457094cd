// Axes that must be cut alike.
//
// In `c = matmul(a, b) + bias`, the columns of `b`, `bias` and `c` are one **axis**: whichever piece of it is wanted
// from `c` is the piece that is needed of the others. Unifying over every op, carried tiles included, sorts all the
// axes of all the tiles into such classes. Choosing a hardware size for each gives every tile its hardware shape. An
// axis that is no longer than that is **resident**; one that is longer is **split**, and needs a loop.
//
// An axis of size 1 belongs to no class, since it may broadcast.
#pragma once

#include "dialect/Dialect.h"
#include "dialect/Target.h"

namespace tilec {

struct Axis {
  enum Use : uint8_t { Rows = 1, Columns = 2, Depth = 4, Batch = 8, Reduced = 16, ThinRows = 32, Sorted = 64 };

  Value size;
  /// The size is at most this; kUnlimited if nothing is known.
  int64_t bound = kUnlimited;
  bool isStatic = false;
  int uses = 0;
  /// A loop over it must step by a multiple of this.
  int64_t stepMultiple = 1;
  /// Axes that are joined by any chain of ops have the same component.
  int component = 0;
  /// The hardware size; 0 until it is chosen.
  int64_t tile = 0;
  /// It is split only so that a buffer is small enough, and a core can hold all the pieces of a result along it. What
  /// sums over it is then unrolled, and each piece is computed once for all such sums.
  bool keepsPieces = false;

  bool isSplit() const { return tile < bound; }
  bool inMatmul() const { return uses & (Rows | Columns | Depth); }
};

class Axes {
public:
  explicit Axes(KernelOp kernel);

  /// Null for an axis of size 1.
  Axis *at(Value tile, int64_t position) const { return byTile.find(tile)->second[position]; }
  /// A tile's axes, those of size 1 left out.
  SmallVector<Axis *> of(Value tile) const;
  SmallVector<Axis *> splitOf(Value tile) const;
  /// Rows, depth and columns. The first and the last are null where the target takes a size of 1.
  std::array<Axis *, 3> ofMatmul(MatmulOp op) const;
  RankedTensorType hardwareType(Value tile) const;

  /// Every tile of the kernel, in order.
  ArrayRef<Value> tiles() const { return allTiles; }
  MutableArrayRef<Axis> all() { return axes; }

private:
  std::vector<Axis> axes;
  SmallVector<Value> allTiles;
  DenseMap<Value, SmallVector<Axis *, 4>> byTile;
};

/// Gives the axes of matmuls the largest hardware sizes at which the tiles that are live together fit a core.
void chooseMatmulTiles(KernelOp kernel, Axes &axes, const Target &target);
/// Gives each axis its hardware size. With `remark`, says where a hint could not be followed.
void chooseTiles(KernelOp kernel, Axes &axes, const Target &target, bool remark);

/// Rewrites the kernel over hardware tiles. No axis may be split where `tileAndFuse` does not allow it.
void emitTiled(KernelOp kernel, const Axes &axes);

/// Whether a loop or a branch runs where it stands. Any other only computes tiles, and is computed where they are
/// wanted.
bool isPinned(Operation *control);

} // namespace tilec
