// Not every way of splitting axes can be fused. This file finds the places where the chosen one cannot, and cuts the
// program there by sending a tile through the workspace, which gives each side axes of its own.
#include "core/Signature.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/tiling/Scans.h"

#include "mlir/Transforms/RegionUtils.h"

#include <cmath>

namespace tilec {
namespace {

/// Gives each use of a tile that costs nothing to make again its own copy, so that it does not tie their axes together.
void separateUses(Operation *op) {
  OpBuilder builder(op);
  while (op->getResult(0).hasNUsesOrMore(2))
    op->use_begin()->set(builder.clone(*op)->getResult(0));
}

bool isPlainLoad(Operation *op) { return isa_and_nonnull<LoadOp>(op) && !cast<LoadOp>(op).getIndices(); }

/// The axes that an op iterates over, one for each of its loops.
SmallVector<Axis *> iterationAxes(Operation *op, const Axes &axes) {
  SmallVector<Axis *> all = axes.of(op->getResult(0));
  if (auto matmul = dyn_cast<MatmulOp>(op))
    all.push_back(axes.at(matmul.getA(), MatmulAxes(matmul).aDepth));
  return all;
}

/// Whether one loop would have to stand for two of the op's, or one size for a batch and a matrix.
bool hasConflict(Operation *op, const Axes &axes) {
  SmallVector<Axis *> all = iterationAxes(op, axes);
  return llvm::any_of(all, [&](Axis *axis) {
    return (axis->isSplit() && llvm::count(all, axis) > 1) || (axis->inMatmul() && (axis->uses & Axis::Batch));
  });
}

/// Whether the loop can be run for one piece of a carried tile at a time: nothing computed from it mixes pieces.
bool staysApart(scf::ForOp loop, Value carried, const Axes &axes) {
  SmallVector<Axis *> split = axes.splitOf(carried);
  llvm::SetVector<Value> derived;
  derived.insert(carried);
  for (size_t i = 0; i < derived.size(); ++i) {
    if (!llvm::all_of(split, [&](Axis *axis) { return llvm::is_contained(axes.of(derived[i]), axis); }))
      return false;
    for (OpOperand &use : derived[i].getUses()) {
      Operation *user = use.getOwner();
      if (auto inner = dyn_cast<scf::ForOp>(user)) {
        derived.insert(inner.getTiedLoopRegionIterArg(&use));
        derived.insert(inner.getTiedLoopResult(&use));
      } else if (!isa<scf::YieldOp>(user)) {
        derived.insert(user->getResult(0));
      } else {
        if (auto around = dyn_cast<scf::ForOp>(user->getParentOp()))
          derived.insert(around.getRegionIterArg(use.getOperandNumber()));
        if (user->getParentOp() != loop)
          derived.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      }
    }
  }
  return true;
}

/// Keeps a carried tile in a temporary. The slot that carried it is left to carry a constant that nothing uses.
void carryInMemory(IndexBuilder &indices, OpResult result) {
  Operation *op = result.getOwner();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Access home = temporaryFor(b, indices, result);
  SmallVector<Value> sizes = dynamicSizesOf(indices, result);
  auto unitType = RankedTensorType::get({}, b.getI1Type());
  auto take = [&](Value tile) {
    tile.replaceAllUsesWith(home.load(b, b.getLoc(), shapeOf(tile), sizes));
    tile.setType(unitType);
  };
  auto give = [&](OpOperand &use) {
    b.setInsertionPoint(use.getOwner());
    home.store(b, b.getLoc(), use.get());
    use.set(FullOp::create(b, unitType, b.getBoolAttr(false), ValueRange()));
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    give(*loop.getTiedLoopInit(result));
    b.setInsertionPointToStart(loop.getBody());
    take(loop.getRegionIterArg(result.getResultNumber()));
  }
  for (Region &region : op->getRegions())
    give(region.front().getTerminator()->getOpOperand(result.getResultNumber()));
  b.setInsertionPointAfter(op);
  take(result);
}

/// Whether a piece of the tile along `axis` needs a matmul of its own.
bool comesFromMatmul(Value tile, Axis *axis, const Axes &axes) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || op->getParentRegion() != tile.getParentRegion() || !llvm::is_contained(axes.of(sources[i]), axis))
      continue;
    if (op->walk([](MatmulOp) { return WalkResult::interrupt(); }).wasInterrupted())
      return true;
    sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return false;
}

bool isInsideCarrier(Operation *op) {
  while ((op = op->getParentOp()))
    if (llvm::any_of(op->getResults(), isTile))
      return true;
  return false;
}

/// The most elements that one piece of a reduction's result is computed from.
double sweptElementsOf(Value result, const Axes &axes) {
  SmallVector<Axis *> kept = axes.of(result);
  auto elementsOf = [&](Value tile) {
    double elements = 1;
    for (Axis *axis : axes.of(tile))
      elements *= static_cast<double>(llvm::is_contained(kept, axis) ? axis->tile : axis->bound);
    return elements;
  };
  double most = 0;
  if (auto loop = result.getDefiningOp<scf::ForOp>()) {
    Wide iterations = rangeOf(loop.getInductionVar()).width() / std::max<Wide>(rangeOf(loop.getStep()).least, 1) + 1;
    loop.walk([&](LoadOp load) { most = std::max(most, elementsOf(load) * static_cast<double>(iterations)); });
    return most;
  }
  llvm::SetVector<Value> sources;
  sources.insert(result);
  for (size_t i = 0; i < sources.size(); ++i) {
    most = std::max(most, elementsOf(sources[i]));
    if (Operation *op = sources[i].getDefiningOp(); !isa<MatmulOp>(op))
      sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return most;
}

/// Whether a tile is wanted for each iteration of a loop, or for each piece of an axis that it does not have.
bool feedsSweep(Value tile, const Axes &axes) {
  SmallVector<Axis *> own = axes.of(tile);
  llvm::SetVector<Value> derived;
  derived.insert(tile);
  for (size_t i = 0; i < derived.size(); ++i) {
    if (llvm::any_of(axes.splitOf(derived[i]), [&](Axis *axis) { return !llvm::is_contained(own, axis); }))
      return true;
    for (Operation *user : derived[i].getUsers()) {
      if (user->getParentOfType<scf::ForOp>())
        return true;
      derived.insert_range(llvm::make_filter_range(user->getResults(), isTile));
    }
  }
  return false;
}

class Cutter {
public:
  Cutter(KernelOp kernel, const Axes &axes, const Target &target)
      : kernel(kernel), axes(axes), target(target), indices(kernel) {}

  /// Makes one cut, if any is needed. The axes are out of date afterwards.
  bool cutOnce() {
    // A conflict spreads to all that is joined to it, so the cheapest cut comes first.
    return cutAt([&](Operation *op) { return cutSharedLoad(op); }) ||
           cutAt([&](Operation *op) { return cutConflict(op); }) || cutAt([&](Operation *op) { return cutSort(op); }) ||
           cutAt([&](Operation *op) { return cutCarried(op); }) ||
           cutAt([&](Operation *op) { return cutRepeatedProduct(op); }) ||
           cutAt([&](Operation *op) { return cutSharedOperands(op); }) ||
           cutAt([&](Operation *op) { return cutSweptProduct(op); }) ||
           cutAt([&](Operation *op) { return cutReductionOfOperand(op); }) ||
           cutAt([&](Operation *op) { return cutLongReduction(op); }) || cutScan();
  }

private:
  bool cutAt(function_ref<bool(Operation *)> cut) {
    return kernel.walk([&](Operation *op) { return cut(op) ? WalkResult::interrupt() : WalkResult::advance(); })
        .wasInterrupted();
  }

  bool isConflicted(Operation *op) const {
    return op->getNumRegions() == 0 && op->getNumResults() == 1 && isTile(op->getResult(0)) && hasConflict(op, axes);
  }

  bool cutSharedLoad(Operation *op) {
    if (!isPlainLoad(op) || !op->getResult(0).hasNUsesOrMore(2) || !isConflicted(op))
      return false;
    separateUses(op);
    return true;
  }

  bool cutConflict(Operation *op) {
    if (!isConflicted(op))
      return false;
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile)) {
      Operation *source = operand.getDefiningOp();
      if (!isPlainLoad(source) && !isa_and_nonnull<FullOp, SplatOp, IotaOp>(source))
        spill(indices, operand);
      else if (operand.hasOneUse())
        continue;
      else
        separateUses(source);
      return true;
    }
    return false;
  }

  /// A sort needs whole runs in a small tile, which a matmul, or a sort along another axis, may not allow.
  bool cutSort(Operation *op) {
    auto sort = dyn_cast<SortRunsOp>(op);
    Axis *axis = sort ? axes.at(sort, sort.getAxis()) : nullptr;
    if (!axis || (!llvm::any_of(axes.of(sort), [](Axis *each) { return each->inMatmul(); }) &&
                  axis->tile % static_cast<int64_t>(sort.getRun()) == 0 &&
                  axes.hardwareType(sort).getNumElements() <= 2 * target.sortedRun))
      return false;
    if (!isPlainLoad(sort.getSource().getDefiningOp()) || !sort.getSource().hasOneUse())
      spill(indices, sort.getSource());
    else if (!sort->hasOneUse() || !isa<StoreOp>(*sort->user_begin()))
      spill(indices, sort);
    else
      return false;
    return true;
  }

  bool cutCarried(Operation *op) {
    if (!isa<scf::ForOp, scf::IfOp>(op))
      return false;
    auto loop = dyn_cast<scf::ForOp>(op);
    for (OpResult result : op->getResults()) {
      if (!isTile(result) || axes.splitOf(result).empty())
        continue;
      SmallVector<Axis *> split = axes.splitOf(result);
      bool repeats = llvm::any_of(split, [&](Axis *axis) { return llvm::count(split, axis) > 1; });
      if (repeats || isPinned(op) ||
          (loop && !staysApart(loop, loop.getRegionIterArg(result.getResultNumber()), axes))) {
        carryInMemory(indices, result);
        return true;
      }
    }
    return false;
  }

  /// Two matmuls that sum a tile along different axes would each compute all of it if either axis is split, as the
  /// gradients of attention's keys and queries do. In a loop that keeps nothing on chip anyway, it goes through the
  /// workspace, and so do the other operands of its shape, which come from the same products.
  bool cutSharedOperands(Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop || !isPinned(loop) ||
        llvm::any_of(loop.getResults(), [](Value result) { return isTile(result) && !shapeOf(result).empty(); }))
      return false;
    llvm::MapVector<Value, llvm::SmallPtrSet<Axis *, 2>> depths;
    for (MatmulOp matmul : loop.getOps<MatmulOp>())
      for (Value operand : {matmul.getA(), matmul.getB()})
        if (Axis *depth = axes.ofMatmul(matmul)[1];
            depth && operand.getParentBlock() == loop.getBody() && comesFromMatmul(operand, depth, axes))
          depths[operand].insert(depth);
    auto *shared = llvm::find_if(depths, [](const auto &each) {
      return each.second.size() > 1 && llvm::any_of(each.second, [](Axis *axis) { return axis->isSplit(); });
    });
    if (shared == depths.end())
      return false;
    SmallVector<Axis *> own = axes.of(shared->first);
    for (Value operand : llvm::make_first_range(depths))
      if (axes.of(operand) == own)
        spill(indices, operand);
    return true;
  }

  /// Each reduction along a split axis computes its operand anew. A softmax or a norm has two; picking the largest few
  /// has one for each. If the tile is then stored anyway, a deep matmul costs more to repeat than to keep.
  bool cutSweptProduct(Operation *op) {
    constexpr int mostSweeps = 2, mostShallow = 256;
    if (!isa<MatmulOp>(op) || isInsideCarrier(op))
      return false;
    llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
    int sweeps = 0;
    bool isStoredLater = false;
    for (size_t i = 0; i < users.size(); ++i) {
      if (auto reduce = dyn_cast<ReduceOp>(users[i])) {
        Axis *axis = axes.at(reduce.getSource(), reduce.getAxis());
        if (!axis || !axis->isSplit() || axis->keepsPieces || !llvm::is_contained(axes.of(op->getResult(0)), axis))
          continue;
        ++sweeps;
        isStoredLater |= isStoredAlong(reduce, axis);
      } else if (users[i]->hasTrait<Pointwise>() || isa<MaskOp, TransposeOp, ReshapeOp>(users[i])) {
        users.insert_range(users[i]->getUsers());
      }
    }
    bool isDeep = axes.ofMatmul(cast<MatmulOp>(op))[1]->bound > mostShallow;
    if (sweeps <= mostSweeps && !(isStoredLater && isDeep))
      return false;
    spill(indices, op->getResult(0));
    return true;
  }

  /// Whether a store that has an axis needs a tile, element by element.
  bool isStoredAlong(Value tile, Axis *axis) const {
    llvm::SetVector<Operation *> users(llvm::from_range, tile.getUsers());
    for (size_t i = 0; i < users.size(); ++i)
      if (users[i]->hasTrait<Pointwise>())
        users.insert_range(users[i]->getUsers());
    return llvm::any_of(users, [&](Operation *user) {
      return isa<StoreOp>(user) && llvm::is_contained(axes.of(user->getOperand(0)), axis);
    });
  }

  /// A reduction along K that only the product's users need, such as the norms of pairwise distances, would be repeated
  /// for each tile, by warps that have nothing to hide their loads behind.
  bool cutReductionOfOperand(Operation *op) {
    constexpr int64_t mostFusedDepth = 256, mostFusedRows = 64;
    auto reduce = dyn_cast<ReduceOp>(op);
    Axis *axis = reduce ? axes.at(reduce.getSource(), reduce.getAxis()) : nullptr;
    if (!axis || !target.tilesInRegisters || op->getParentOp() != kernel || !(axis->uses & Axis::Depth) ||
        axis->bound <= mostFusedDepth || comesFromProduct(reduce.getSource()) ||
        (axes.of(reduce).size() <= 1 &&
         llvm::all_of(axes.of(reduce), [](Axis *each) { return each->bound <= mostFusedRows; })))
      return false;
    llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
    for (size_t i = 0; i < users.size(); ++i)
      users.insert_range(users[i]->getUsers());
    auto storesProduct = [](Operation *user) { return isa<StoreOp>(user) && comesFromProduct(user->getOperand(0)); };
    if (llvm::any_of(users, llvm::IsaPred<MatmulOp>) || llvm::none_of(users, storesProduct))
      return false;
    spill(indices, reduce);
    return true;
  }

  /// What needs a reduction's result is fused with it. With few results, as for a tensor's norm, the cores would then
  /// each repeat the reduction, or else be idle. So a long one gets a launch of its own, where it can be split.
  bool cutLongReduction(Operation *op) {
    constexpr double mostFused = 1 << 17;
    auto reduce = dyn_cast<ReduceOp>(op);
    if (op->getParentOp() != kernel || !(reduce || (isa<scf::ForOp>(op) && !isPinned(op))))
      return false;
    // A cluster is enough for one such row.
    if (Axis *axis = reduce ? axes.at(reduce.getSource(), reduce.getAxis()) : nullptr;
        axis && target.maxCoresOfItem > 1 && reduce.getAxis() + 1 == shapeOf(reduce).size() &&
        provablyAtMost(axis->size, tile::core::kVeryLongRowBound))
      return false;
    for (Value result : llvm::make_filter_range(op->getResults(), isTile)) {
      double pieces = 1;
      for (Axis *axis : axes.splitOf(result))
        pieces *= std::ceil(static_cast<double>(axis->bound) / static_cast<double>(axis->tile));
      // A piece has many columns, so even a wide matrix has few.
      bool keepsColumns = reduce && shapeOf(result).back() != 1 && target.countsArrivals;
      if ((pieces == 1 || 2 * pieces <= static_cast<double>(target.cores) || keepsColumns) &&
          sweptElementsOf(result, axes) > mostFused && feedsSweep(result, axes)) {
        spill(indices, result);
        return true;
      }
    }
    return false;
  }

  bool cutScan() {
    ScannedAxes stores;
    ScanOp scan = findScannedAxes(kernel, axes, stores);
    if (scan)
      spill(indices, scan.getResult());
    return scan != nullptr;
  }

  /// In a chain of matmuls, each piece of the second's result would compute its share of the first's over again, and a
  /// longer chain would multiply that.
  bool cutRepeatedProduct(Operation *op) {
    constexpr int64_t mostRepeats = 2;
    auto matmul = dyn_cast<MatmulOp>(op);
    // A store would pin a loop such as attention's, and send what it carries to memory too.
    if (!matmul || isInsideCarrier(op))
      return false;
    MatmulAxes positions(matmul);
    Axis *rows = axes.at(matmul.getA(), positions.aRow), *columns = axes.at(matmul.getB(), positions.bColumn);
    Axis *depth = axes.at(matmul.getA(), positions.aDepth);
    auto isRepeatedAlong = [&](Axis *other, Value operand, Axis *swept) {
      return other && other->bound > mostRepeats * other->tile && swept && swept->isSplit() &&
             comesFromMatmul(operand, swept, axes);
    };
    // The loop over the rows is the outer one.
    if (isRepeatedAlong(columns, matmul.getA(), depth))
      spill(indices, matmul.getA());
    else if (isRepeatedAlong(rows, matmul.getB(), depth) || isRepeatedAlong(rows, matmul.getB(), columns))
      spill(indices, matmul.getB());
    else
      return false;
    return true;
  }

  KernelOp kernel;
  const Axes &axes;
  const Target &target;
  IndexBuilder indices;
};

} // namespace

LogicalResult tileAndFuse(KernelOp kernel, const Target &target) {
  kernel.walk([](Operation *op) {
    if (isa<FullOp, SplatOp, IotaOp>(op))
      separateUses(op);
  });
  removeUnused(kernel.getRegion());
  for (bool cut = true; cut;) {
    if (failed(isolateSnapshots(kernel, target)))
      return failure();
    Axes axes(kernel);
    chooseTiles(kernel, axes, target, /*remark=*/false);
    cut = Cutter(kernel, axes, target).cutOnce();
  }
  Axes axes(kernel);
  chooseTiles(kernel, axes, target, /*remark=*/true);
  emitTiled(kernel, axes);
  return success();
}

} // namespace tilec
