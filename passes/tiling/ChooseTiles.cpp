#include "passes/analysis/Instructions.h"
#include "passes/matmul/SplitDepth.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/tiling/Axes.h"

#include <numeric>

namespace tilec {
namespace {

/// What the matmuls on an axis allow of its hardware size, and what the user asked for.
struct Limits {
  int64_t multiple = 1, most = kUnlimited, preferred = kUnlimited, hinted = 0;

  void narrow(int64_t multipleOf, int64_t atMost, int64_t hint) {
    multiple = std::lcm(multiple, multipleOf);
    most = std::min(most, atMost);
    hinted = hint ? hint : hinted;
  }
};

class TileChooser {
public:
  TileChooser(KernelOp kernel, Axes &axes, const Target &target) : kernel(kernel), axes(axes), target(target) {
    kernel.walk([&](MatmulOp op) { matmuls.push_back(op); });
  }

  void chooseForMatmuls() {
    DenseMap<int, int64_t> accumulators = countAccumulators();
    DenseMap<Axis *, Limits> limits;
    DenseMap<Axis *, int64_t> heldColumns;
    for (MatmulOp op : matmuls) {
      const MatrixInstruction *instruction = instructionOf(op, target);
      auto [rows, depth, columns] = axesOf(op);
      int64_t bits = std::max(storageBits(elementOf(op.getA())), storageBits(elementOf(op.getB())));
      int64_t step = std::max<int64_t>(target.depthBytes * 8 / bits, 1);
      const tile::core::Schedule &schedule = target.schedule;
      auto wanted = [&](int first, int64_t scheduled) { return hintOf(op, first) ? hintOf(op, first) : scheduled; };
      // Plain multiplies keep their operands in registers too.
      int64_t room =
          target.accumulatorElements / target.maxRows / (instruction ? 1 : 4) / accumulators[depth->component];
      limits[rows].narrow(target.rowMultiple, target.maxRows, wanted(0, schedule.rows));
      limits[columns].narrow(std::lcm(target.columnMultiple, instruction ? instruction->columnMultiple : 1),
                             std::min<int64_t>(target.maxColumns, llvm::bit_floor<uint64_t>(room)),
                             wanted(4, schedule.columns));
      heldColumns[columns] = std::min(room, target.maxColumns);
      limits[depth].narrow(instruction ? instruction->depthMultiple : target.columnMultiple,
                           instruction && instruction->promoteEvery
                               ? instruction->promoteEvery
                               : std::max(2 * step, schedule.swap ? schedule.depth : 0),
                           wanted(2, schedule.depth));
      if (depth->uses == Axis::Depth)
        limits[depth].preferred = step;
    }
    for (Axis &axis : axes.all())
      if (axis.inMatmul())
        axis.tile = sizeWithin(axis, limits[&axis]);
      else if (axis.uses & Axis::Batch)
        axis.tile = 1;
    for (auto [axis, most] : heldColumns)
      if (axis && axis->isStatic && (axis->uses & Axis::Depth))
        axis->keepsPieces = axis->bound <= std::min(most, kMostKeptPieces * axis->tile);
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
    DenseSet<Axis *> summedAtOnce, ofParts;
    kernel.walk([&](ReduceOp op) {
      if (op->hasAttr(kReducedEachTripAttr))
        summedAtOnce.insert_range(axes.of(op.getSource()));
      if (op->hasAttr(kSumsPartsAttr))
        ofParts.insert_range(axes.of(op.getSource()));
    });
    forEachVectorHint([&](StoreOp, Axis *axis, int64_t hint) { hints[axis] = hint; });
    auto order = llvm::to_vector(llvm::make_pointer_range(axes.all()));
    llvm::sort(order,
               [&](Axis *lhs, Axis *rhs) { return std::pair(fromEnd[lhs], lhs) < std::pair(fromEnd[rhs], rhs); });
    for (Axis *axis : order) {
      if (axis->tile)
        continue;
      int64_t elements = elementsOfTile(ofParts.contains(axis)), taken = 1;
      bool isLast = true;
      for (Value tile : tilesOf[axis]) {
        int64_t others = 1;
        for (Axis *other : axes.of(tile)) {
          others *= other == axis ? 1 : std::max(other->tile, other->stepMultiple);
          isLast &= other == axis || other->tile;
        }
        taken = std::max(taken, others);
      }
      int64_t room = llvm::bit_floor<uint64_t>(std::max<int64_t>(elements / taken, 1));
      if (llvm::any_of(tilesOf[axis], [&](Value tile) { return llvm::count(axes.of(tile), axis) > 1; }))
        room = 1LL << (llvm::Log2_64(room) / 2);
      // Keeping a reduced axis whole saves a second sweep, which is worth a larger tile. So is a long row, which then
      // has a core to itself; a named size that is reduced last has no bound only when it is long.
      bool isLongRow = axis->bound == kUnlimited && fromEnd[axis] == 0 && axis->size.getDefiningOp<SizeOp>();
      if (hints[axis])
        room = std::min<int64_t>((summedAtOnce.contains(axis) ? 32 : 2) * room, llvm::PowerOf2Ceil(hints[axis]));
      else if ((axis->uses & Axis::Reduced) && (axis->bound <= 2 * room || isLongRow))
        room *= 2;
      else if (axis->bound == kUnlimited && !isLast)
        room = std::min(room, elements / 8);
      room = std::max(room, axis->stepMultiple);
      axis->tile = axis->bound < room ? static_cast<int64_t>(llvm::PowerOf2Ceil(axis->bound)) : room;
    }
  }

  void remarkOnHints() {
    for (MatmulOp op : matmuls) {
      static constexpr std::array names{"M", "K", "N"};
      for (auto [index, axis] : llvm::enumerate(axesOf(op))) {
        int64_t hint = hintOf(op, 2 * index),
                taken = axis ? axis->tile * (index == 0 && asksForPair(op, target) ? 2 : 1) : hint;
        if (hint && hint != taken)
          emitRemark(op.getLoc()) << target.name << " takes a tile of " << taken << " along " << names[index]
                                  << " for the hint of " << hint;
      }
      if (op.getHint() && op.getHint()->back() > 1)
        emitRemark(op.getLoc()) << "K stays in one part for the hint of " << op.getHint()->back()
                                << ": only a product outside any loop, of two matrices that come from views, element "
                                   "by element, is split";
    }
    forEachVectorHint([&](StoreOp op, Axis *axis, int64_t hint) {
      if (hint != axis->tile)
        emitRemark(op.getLoc()) << target.name << " takes a tile of " << axis->tile << " for the hint of " << hint;
    });
  }

private:
  int64_t elementsOfTile(bool sumsParts) const {
    if (target.schedule.vector)
      return std::max<int64_t>(llvm::bit_floor<uint64_t>(target.schedule.vector), 64);
    return sumsParts && target.partSumElements ? target.partSumElements : target.vectorElements;
  }

  /// Rows, depth and columns. The first and the last are null where the target takes a size of 1.
  std::array<Axis *, 3> axesOf(MatmulOp op) const {
    MatmulAxes positions(op);
    return {axes.at(op.getA(), positions.aRow), axes.at(op.getA(), positions.aDepth),
            axes.at(op.getB(), positions.bColumn)};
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

  /// For each component, how many tiles of an accumulator's size may be live at once.
  DenseMap<int, int64_t> countAccumulators() {
    DenseMap<int, int64_t> counts;
    for (MatmulOp op : matmuls)
      ++counts[axesOf(op)[1]->component];
    // The arms of a branch take turns.
    kernel.walk([&](scf::IfOp branch) {
      if (branch.elseBlock())
        for (auto [first, second] :
             llvm::zip(branch.thenBlock()->getOps<MatmulOp>(), branch.elseBlock()->getOps<MatmulOp>()))
          if (int component = axesOf(first)[1]->component; component == axesOf(second)[1]->component)
            --counts[component];
    });
    kernel.walk([&](scf::ForOp loop) {
      for (Value carried : llvm::make_filter_range(loop.getYieldedValues(), isTile)) {
        SmallVector<Axis *> own = axes.of(carried);
        auto sum = carried.getDefiningOp<BinaryOp>();
        bool isAccumulator =
            sum && sum.getKind() == BinaryKind::Add &&
            llvm::any_of(sum->getOperands(), [](Value term) { return term.getDefiningOp<MatmulOp>() != nullptr; });
        if (!isAccumulator && llvm::count_if(own, [](Axis *axis) { return axis->inMatmul(); }) > 1)
          ++counts[own.front()->component];
      }
    });
    return counts;
  }

  static int64_t sizeWithin(const Axis &axis, const Limits &limits) {
    auto roundUp = [](int64_t size, int64_t multiple) { return static_cast<int64_t>(llvm::alignTo(size, multiple)); };
    int64_t step = std::lcm(limits.multiple, axis.stepMultiple), most = std::max(limits.most / step, int64_t(1)) * step;
    if (limits.hinted)
      most = std::min(most, roundUp(std::min(limits.hinted, most), step));
    if (axis.bound <= most)
      return roundUp(axis.bound, limits.multiple);
    if (!limits.hinted)
      most = std::min(most, roundUp(std::min(limits.preferred, most), step));
    // Even pieces waste the least.
    return axis.isStatic && !limits.hinted
               ? roundUp(llvm::divideCeil(axis.bound, llvm::divideCeil(axis.bound, most)), step)
               : most;
  }

  static constexpr int64_t kMostKeptPieces = 4;

  KernelOp kernel;
  Axes &axes;
  const Target &target;
  SmallVector<MatmulOp> matmuls;
};

} // namespace

void chooseTiles(KernelOp kernel, Axes &axes, const Target &target, bool remark) {
  TileChooser chooser(kernel, axes, target);
  chooser.chooseForMatmuls();
  chooser.chooseForTheRest();
  if (remark)
    chooser.remarkOnHints();
}

} // namespace tilec
