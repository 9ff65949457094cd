#include "core/Signature.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/matmul/SplitDepth.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/tiling/Axes.h"

#include <cmath>

namespace tilec {
namespace {

class TileChooser {
public:
  TileChooser(KernelOp kernel, Axes &axes, const Target &target) : kernel(kernel), axes(axes), target(target) {
    kernel.walk([&](MatmulOp op) { matmuls.push_back(op); });
  }

  /// The other axes share a budget of elements. Inner ones choose first, since memory is contiguous along them.
  void chooseForTheRest() {
    DenseMap<Axis *, SmallVector<Value>> tilesOf;
    DenseMap<Axis *, int64_t> fromEnd, hints;
    for (Value tile : axes.tiles())
      for (SmallVector<Axis *> own = axes.of(tile); auto [position, axis] : llvm::enumerate(llvm::reverse(own))) {
        tilesOf[axis].push_back(tile);
        fromEnd[axis] = std::max<int64_t>(fromEnd[axis], position);
      }
    kernel.walk([&](BinaryOp op) {
      if (auto preferred = op->getAttrOfType<DenseI64ArrayAttr>(kPreferredShapeAttr))
        for (auto [position, size] : llvm::enumerate(preferred.asArrayRef()))
          hints[axes.at(op, position)] = size;
    });
    // Products that are summed as they are computed take no room themselves.
    DenseSet<Axis *> summedAtOnce, ofParts, parts;
    kernel.walk([&](ReduceOp op) {
      if (op->hasAttr(kReducedEachTripAttr))
        summedAtOnce.insert_range(axes.of(op.getSource()));
      if (op->hasAttr(kSumsPartsAttr)) {
        ofParts.insert_range(axes.of(op.getSource()));
        parts.insert(axes.at(op.getSource(), op.getAxis()));
      }
    });
    forEachVectorHint([&](StoreOp, Axis *axis, int64_t hint) { hints[axis] = hint; });
    SmallVector<std::pair<Axis *, Axis *>> transposed = transposedAxes();
    auto order = llvm::to_vector(llvm::make_pointer_range(axes.all()));
    llvm::sort(order,
               [&](Axis *lhs, Axis *rhs) { return std::pair(fromEnd[lhs], lhs) < std::pair(fromEnd[rhs], rhs); });
    if (target.tilesInRegisters)
      keepSweptAxesWhole(order, tilesOf, hints);
    for (Axis *axis : order) {
      if (!axis->tile && (axis->uses & Axis::Sorted))
        axis->tile = axis->stepMultiple;
      if (axis->tile)
        continue;
      int64_t elements = elementsOfTile(ofParts.contains(axis)), taken = 1;
      bool isLast = true;
      int64_t mostRows = 1;
      for (Value tile : tilesOf[axis]) {
        int64_t others = 1, rows = 1;
        for (Axis *other : axes.of(tile)) {
          others *= other == axis ? 1 : std::max(other->tile, other->stepMultiple);
          isLast &= other == axis || other->tile;
          rows *= other == axis || other->tile
                      ? 1
                      : static_cast<int64_t>(llvm::PowerOf2Ceil(std::min<int64_t>(other->bound, 32)));
        }
        taken = std::max(taken, others);
        mostRows = std::max(mostRows, rows);
      }
      int64_t room = llvm::bit_floor<uint64_t>(std::max<int64_t>(elements / taken, 1));
      if (llvm::any_of(tilesOf[axis], [&](Value tile) { return llvm::count(axes.of(tile), axis) > 1; }) ||
          llvm::any_of(transposed, [&](auto pair) {
            return pair.first == axis && !pair.second->tile && pair.second->bound >= kLeastTransposed;
          }))
        room = 1LL << (llvm::Log2_64(room) / 2);
      // Keeping a reduced axis whole saves a second sweep, which is worth a larger tile. So is a long row, which then
      // has a core to itself; a named size that is reduced last has so high a bound only when it is long.
      bool isLongRow = (axis->uses & Axis::Reduced) && axis->bound >= tile::core::kLongRowBound && fromEnd[axis] == 0 &&
                       axis->size.getDefiningOp<SizeOp>();
      bool isShared = target.maxCoresOfItem > 1 && axis->bound > tile::core::kLongRowBound;
      if (hints[axis])
        room = std::min<int64_t>((summedAtOnce.contains(axis) ? 32 : 2) * room, llvm::PowerOf2Ceil(hints[axis]));
      else if ((axis->uses & Axis::Reduced) && (axis->bound <= 2 * room || isLongRow))
        room *= isShared ? 1 : 2;
      else if ((axis->bound == kUnlimited ||
                (!axis->isStatic && !(axis->uses & Axis::Reduced) && axis->bound > 2 * elements)) &&
               !isLast)
        room = std::min(
            room, elements / std::min(!ofParts.contains(axis) && isBetterNarrow(axis, tilesOf[axis]) ? 32 : int64_t{8},
                                      mostRows));
      // Each factor of a merged axis may be only half its bound.
      if (!(axis->uses & Axis::Reduced) && !axis->isStatic && axis->size.getDefiningOp<arith::MulIOp>() &&
          target.tilesInRegisters && fromEnd[axis] == 0 && !hints[axis])
        room =
            std::min<int64_t>(room, llvm::bit_ceil<uint64_t>(std::max<int64_t>(axis->bound / (isLast ? 4 : 16), 64)));
      // Rows that share a block wait for each other at every reduction.
      if (!hints[axis] && matmuls.empty() && !(axis->uses & Axis::Reduced) &&
          llvm::any_of(tilesOf[axis], [&](Value tile) {
            Axis *last = axes.of(tile).back();
            return besideWhole.contains(last) && (last->uses & Axis::Reduced) && last->tile >= kLongRow;
          }))
        room = 1;
      // Beside a whole row, parts that went one at a time would each wait for memory.
      if (parts.contains(axis) &&
          llvm::any_of(tilesOf[axis], [&](Value tile) { return besideWhole.contains(axes.of(tile).back()); }))
        room = std::max<int64_t>(room, llvm::bit_floor<uint64_t>(4 * target.vectorElements / taken));
      if (!hints[axis] && fromEnd[axis] == 0 && besideWhole.contains(axis))
        room = std::max(room, kLeastRow);
      room = std::max(room, axis->stepMultiple);
      axis->tile = axis->bound < room ? paddedSizeOf(*axis, fromEnd[axis] == 0) : room;
    }
  }

  void remarkOnHints() {
    for (MatmulOp op : matmuls) {
      static constexpr std::array names{"M", "K", "N"};
      for (auto [index, axis] : llvm::enumerate(axes.ofMatmul(op))) {
        int64_t hint = hintOf(op, 2 * index),
                taken = axis ? axis->tile * (index == 0 && asksForPair(op, target) ? 2 : 1) : hint;
        if (hint && hint != taken)
          emitRemark(op.getLoc()) << target.name << " takes a tile of " << taken << " along " << names[index]
                                  << " for the hint of " << hint;
      }
      if (op.getHint() && op.getHint()->back() > 1)
        emitRemark(op.getLoc()) << "K stays in one part for the hint of " << op.getHint()->back()
                                << ": only a matmul outside any loop, of two matrices that come from views, element "
                                   "by element, is split";
    }
    forEachVectorHint([&](StoreOp op, Axis *axis, int64_t hint) {
      if (hint != axis->tile)
        emitRemark(op.getLoc()) << target.name << " takes a tile of " << axis->tile << " for the hint of " << hint;
    });
  }

private:
  static constexpr int64_t kLeastTransposed = 32, kLeastRow = 32, kLongRow = 1024;

  /// Whether what is reduced along an axis is swept again with the result, as in a norm.
  DenseSet<Axis *> axesSweptAgain() const {
    DenseSet<Axis *> found;
    kernel->walk([&](ReduceOp op) {
      Axis *axis = axes.at(op.getSource(), op.getAxis());
      llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
      for (size_t i = 0; axis && i < users.size() && !found.contains(axis); ++i)
        for (Value result : llvm::make_filter_range(users[i]->getResults(), isTile)) {
          if (llvm::is_contained(axes.of(result), axis))
            found.insert(axis);
          users.insert_range(result.getUsers());
        }
    });
    return found;
  }

  /// Such axes stay whole if the registers can hold them all, beside short rows of the rest. Each is then read once.
  void keepSweptAxesWhole(ArrayRef<Axis *> order, const DenseMap<Axis *, SmallVector<Value>> &tilesOf,
                          const DenseMap<Axis *, int64_t> &hints) {
    DenseSet<Axis *> swept = axesSweptAgain();
    auto isWhole = [&](Axis *axis) { return swept.contains(axis) && axis->bound < kUnlimited && !hints.lookup(axis); };
    auto fits = [&](Value tile) {
      double elements = 1;
      for (SmallVector<Axis *> own = axes.of(tile); Axis *axis : own)
        elements *= axis->inMatmul() || (axis->uses & Axis::Sorted) ? INFINITY
                    : isWhole(axis)      ? static_cast<double>(paddedSizeOf(*axis, axis == own.back()))
                    : axis == own.back() ? static_cast<double>(std::min(axis->bound, kLeastRow))
                                         : 1;
      return elements * std::max(storageBits(elementOf(tile)), 32) <=
             static_cast<double>((axes.of(tile).size() == 1 ? 4 : 2) * 32 * elementsOfTile(false));
    };
    for (Axis *axis : order) {
      const SmallVector<Value> &tiles = tilesOf.find(axis)->second;
      if (axis->tile || !isWhole(axis) || !llvm::all_of(tiles, fits))
        continue;
      axis->tile = paddedSizeOf(*axis, llvm::all_of(tiles, [&](Value tile) { return axes.of(tile).back() == axis; }));
      for (Value tile : tiles)
        besideWhole.insert(axes.of(tile).back());
    }
  }

  /// Across a long reduction, narrow tiles make more work items, and less for parts to join. Along a size that may be
  /// odd, they have less padding.
  bool isBetterNarrow(Axis *axis, ArrayRef<Value> tiles) const {
    return target.tilesInRegisters && !(axis->uses & Axis::Reduced) && llvm::any_of(tiles, [&](Value tile) {
             return knownDivisor(axis->size) < 16 ||
                    llvm::any_of(
                        axes.of(tile), [](Axis *other) { return (other->uses & Axis::Reduced) && !other->tile; });
           });
  }

  int64_t paddedSizeOf(const Axis &axis, bool isInnermost) const {
    bool isLongRow = isInnermost && target.rowPadding && axis.bound > 2 * target.rowPadding;
    return static_cast<int64_t>(isLongRow ? llvm::alignTo(axis.bound, target.rowPadding)
                                          : llvm::PowerOf2Ceil(axis.bound));
  }

  /// The pairs of axes of which one tensor is contiguous along the first, and another along the second.
  SmallVector<std::pair<Axis *, Axis *>> transposedAxes() const {
    llvm::SetVector<std::pair<Axis *, Axis *>> fastAndSlow;
    auto note = [&](const Access &access, Value tile) {
      int64_t position = access.indices ? -1 : access.tileAxisOf(fastAxisOf(access.tensor));
      if (Axis *fast = position < 0 ? nullptr : axes.at(tile, position))
        for (Axis *slow : axes.of(tile))
          if (slow != fast)
            fastAndSlow.insert({fast, slow});
    };
    kernel->walk([&](LoadOp op) { note(Access(op), op); });
    kernel->walk([&](StoreOp op) { note(Access(op), op.getSource()); });
    return llvm::filter_to_vector<3>(fastAndSlow,
                                     [&](auto pair) { return fastAndSlow.contains({pair.second, pair.first}); });
  }

  int64_t elementsOfTile(bool sumsParts) const {
    if (target.schedule.vector)
      return std::max<int64_t>(llvm::bit_floor<uint64_t>(target.schedule.vector), 64);
    return sumsParts && target.partSumElements ? target.partSumElements : target.vectorElements;
  }

  void forEachVectorHint(function_ref<void(StoreOp, Axis *, int64_t)> visit) {
    kernel.walk([&](StoreOp op) {
      int64_t position = shapeOf(op.getSource()).size();
      for (int64_t hint : llvm::reverse(op.getHint().value_or(ArrayRef<int64_t>()))) {
        --position;
        if (position >= 0 && hint > 0 && axes.at(op.getSource(), position))
          visit(op, axes.at(op.getSource(), position), hint);
      }
    });
  }

  KernelOp kernel;
  Axes &axes;
  const Target &target;
  SmallVector<MatmulOp> matmuls;
  /// The last axes of the tiles in which an axis has been kept whole.
  DenseSet<Axis *> besideWhole;
};

} // namespace

void chooseTiles(KernelOp kernel, Axes &axes, const Target &target, bool remark) {
  TileChooser chooser(kernel, axes, target);
  chooseMatmulTiles(kernel, axes, target);
  chooser.chooseForTheRest();
  if (remark)
    chooser.remarkOnHints();
}

} // namespace tilec
