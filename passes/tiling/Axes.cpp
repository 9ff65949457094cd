#include "passes/tiling/Axes.h"

#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Slices.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/program/IsolateSnapshots.h"

#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetOperations.h"

namespace tilec {

bool isPinned(Operation *control) {
  return isStatement(control) ||
         llvm::any_of(control->getResults(), [](Value result) { return !isTile(result) && !result.use_empty(); });
}

namespace {

/// Numbers each axis of each tile, and joins the numbers that ops tie together.
struct Unifier {
  DenseMap<Value, unsigned> firstNumber;
  llvm::IntEqClasses classes, components;

  void add(Value tile) {
    firstNumber[tile] = count;
    // One more than the rank, which stands for the tile itself.
    count += shapeOf(tile).size() + 1;
    classes.grow(count);
    components.grow(count);
  }

  void join(Value first, int64_t firstAxis, Value second, int64_t secondAxis) {
    if (shapeOf(first)[firstAxis] != 1 && shapeOf(second)[secondAxis] != 1)
      classes.join(firstNumber[first] + firstAxis, firstNumber[second] + secondAxis);
  }

  void joinAll(Value first, Value second, size_t leftOut = 0) {
    for (size_t axis = 0; axis + leftOut < std::min(shapeOf(first).size(), shapeOf(second).size()); ++axis)
      join(first, axis, second, axis);
  }

  void visit(Operation *op) {
    if (isa<scf::ForOp, scf::IfOp>(op)) {
      for (OpResult result : op->getResults())
        for (Value other : isTile(result) ? carriedAs(result) : SmallVector<Value>()) {
          joinAll(result, other);
          components.join(firstNumber[result], firstNumber[other]);
        }
      return;
    }
    auto store = dyn_cast<StoreOp>(op);
    Value result = store ? store.getSource() : op->getNumResults() ? op->getResult(0) : Value();
    if (!result || !isTile(result))
      return;
    // A constant that fills the same box as the last store can share its loops, and its launch.
    if (StoreOp last = store && !stores.empty() ? stores.back() : nullptr;
        last && result.getDefiningOp<FullOp>() && last->getBlock() == op->getBlock() && !last.getIndices() &&
        !store.getIndices() && shapeOf(last.getSource()) == shapeOf(result) && last.getAxes() == store.getAxes() &&
        llvm::equal(last.getExtents(), store.getExtents()))
      joinAll(result, last.getSource());
    if (store && store->hasAttr(kInStepAttr))
      joinTiles(result, stores.back().getSource());
    if (store)
      stores.push_back(store);
    if (store && store.getBefore()) {
      joinAll(result, store.getBefore());
      components.join(firstNumber[result], firstNumber[store.getBefore()]);
    }
    auto matmul = dyn_cast<MatmulOp>(op);
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile)) {
      components.join(firstNumber[result], firstNumber[operand]);
      if (!isa<TransposeOp, ReshapeOp>(op)) {
        joinAll(result, operand, matmul ? 2 : 0);
        continue;
      }
      for (auto [axis, sourceAxis] : llvm::enumerate(sourceAxesOf(op)))
        if (sourceAxis >= 0)
          join(result, axis, operand, sourceAxis);
    }
    if (matmul) {
      MatmulAxes axes(matmul);
      int64_t last = matmul.getType().getRank() - 1;
      join(result, last - 1, matmul.getA(), axes.aRow);
      join(result, last, matmul.getB(), axes.bColumn);
      join(matmul.getA(), axes.aDepth, matmul.getB(), axes.bDepth);
      if (matmul.getScaleA()) {
        joinAll(matmul.getScaleA(), matmul.getA());
        joinAll(matmul.getScaleB(), matmul.getB());
      }
    }
  }

  /// Neighbouring statements over the same box can share their loops, and then read a tensor that they both need once.
  void joinNeighbours(KernelOp kernel) {
    DenseSet<unsigned> special;
    kernel.walk([&](Operation *op) {
      if (isa<MatmulOp, ScanOp, SortRunsOp>(op))
        special.insert(components.findLeader(firstNumber[op->getResult(0)]));
    });
    auto tensorsOf = [](StoreOp store) {
      llvm::SetVector<Value> tensors;
      tensors.insert(rootOf(store.getTensor()));
      for (Operation *source : tileSourcesOf(store))
        if (auto load = dyn_cast<LoadOp>(source);
            load && load.getType().getRank() >= tileType(store.getSource()).getRank())
          tensors.insert(rootOf(load.getTensor()));
      return tensors;
    };
    // Cuts go through temporaries, and must not be undone.
    auto isFree = [&](StoreOp store) {
      return !store.getIndices() && rootOf(store.getTensor()).getDefiningOp<ArgumentOp>() &&
             !special.contains(components.findLeader(firstNumber[store.getSource()]));
    };
    for (auto [one, other] : llvm::zip(stores, llvm::drop_begin(stores, !stores.empty()))) {
      Value first = one.getSource(), second = other.getSource();
      if (one->getBlock() == other->getBlock() && isFree(one) && isFree(other) && shapeOf(first) == shapeOf(second) &&
          one.getAxes() == other.getAxes() && one.getExtents() == other.getExtents() &&
          components.findLeader(firstNumber[first]) != components.findLeader(firstNumber[second]) &&
          llvm::set_intersects(tensorsOf(one), tensorsOf(other)))
        joinTiles(first, second);
    }
  }

private:
  void joinTiles(Value first, Value second) {
    joinAll(first, second);
    components.join(firstNumber[first], firstNumber[second]);
  }

  unsigned count = 0;
  SmallVector<StoreOp> stores;
};

int64_t upperBoundOf(Value size) {
  if (!provablyAtMost(size, 1 << 16))
    return kUnlimited;
  int64_t bound = 2;
  while (!provablyAtMost(size, bound))
    bound *= 2;
  return static_cast<int64_t>(std::clamp<Wide>(rangeOf(size).greatest, 2, bound));
}

} // namespace

Axes::Axes(KernelOp kernel) {
  Unifier unifier;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      llvm::copy_if(loop.getRegionIterArgs(), std::back_inserter(allTiles), isTile);
    llvm::copy_if(op->getResults(), std::back_inserter(allTiles), isTile);
  });
  size_t count = 0;
  for (Value tile : allTiles) {
    unifier.add(tile);
    count += shapeOf(tile).size();
  }
  kernel.walk([&](Operation *op) { unifier.visit(op); });
  unifier.joinNeighbours(kernel);

  axes.reserve(count);
  IndexBuilder indices(kernel);
  DenseMap<unsigned, Axis *> byLeader;
  for (Value tile : allTiles) {
    unsigned first = unifier.firstNumber[tile];
    SmallVector<Axis *, 4> &own = byTile[tile];
    for (auto [position, size] : llvm::enumerate(shapeOf(tile))) {
      Axis *&axis = byLeader[unifier.classes.findLeader(first + position)];
      if (size != 1 && !axis)
        axis = &axes.emplace_back(Axis{.component = static_cast<int>(unifier.components.findLeader(first))});
      if (axis && (!axis->size || (ShapedType::isStatic(size) && !axis->isStatic))) {
        axis->size = sizeOf(indices, tile, position);
        axis->isStatic = ShapedType::isStatic(size);
        axis->bound = axis->isStatic ? size : upperBoundOf(axis->size);
      }
      own.push_back(axis);
    }
  }

  auto use = [&](Value tile, int64_t position, Axis::Use how) {
    if (Axis *axis = at(tile, position))
      axis->uses |= how;
  };
  kernel.walk([&](Operation *op) {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      use(reduce.getSource(), reduce.getAxis(), Axis::Reduced);
    } else if (auto scan = dyn_cast<ScanOp>(op)) {
      use(scan.getSource(), scan.getAxis(), Axis::Reduced);
    } else if (auto sort = dyn_cast<SortRunsOp>(op)) {
      use(sort, sort.getAxis(), Axis::Sorted);
      if (Axis *axis = at(sort, sort.getAxis()))
        axis->stepMultiple = std::max<int64_t>(axis->stepMultiple, sort.getRun());
    } else if (auto matmul = dyn_cast<MatmulOp>(op)) {
      int64_t last = matmul.getType().getRank() - 1;
      for (int64_t position = 0; position <= last; ++position)
        use(matmul, position, position == last ? Axis::Columns : position == last - 1 ? Axis::Rows : Axis::Batch);
      use(matmul.getA(), MatmulAxes(matmul).aDepth, Axis::Depth);
    } else if (op->hasAttr(kPreferredShapeAttr)) {
      use(op->getResult(0), 0, Axis::ThinRows);
    } else if (auto load = dyn_cast<LoadOp>(op)) {
      for (auto [position, repeats] : llvm::enumerate(load.getRepeats()))
        if (Axis *axis = at(load, position))
          axis->stepMultiple = std::max(axis->stepMultiple, repeats);
    }
  });
}

SmallVector<Axis *> Axes::of(Value tile) const {
  return llvm::filter_to_vector<6>(byTile.find(tile)->second, [](Axis *axis) { return axis != nullptr; });
}

SmallVector<Axis *> Axes::splitOf(Value tile) const {
  return llvm::filter_to_vector<6>(of(tile), [](Axis *axis) { return axis->isSplit(); });
}

std::array<Axis *, 3> Axes::ofMatmul(MatmulOp op) const {
  MatmulAxes positions(op);
  return {at(op.getA(), positions.aRow), at(op.getA(), positions.aDepth), at(op.getB(), positions.bColumn)};
}

RankedTensorType Axes::hardwareType(Value tile) const {
  auto shape = llvm::map_to_vector(byTile.find(tile)->second, [](Axis *axis) { return axis ? axis->tile : 1; });
  return tileType(tile).clone(shape);
}

} // namespace tilec
