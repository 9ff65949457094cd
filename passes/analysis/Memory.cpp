#include "passes/analysis/Memory.h"

#include "passes/analysis/IndexAnalysis.h"

namespace tilec {

/// Marks the one store to a temporary that exists to make a tile addressable.
constexpr llvm::StringLiteral kCopyAttr = "tile.copy";

Footprint::Footprint(Operation *op) {
  op->walk([&](Operation *inner) {
    if (isa<ReshapeTensorOp>(inner))
      return;
    for (Value operand : inner->getOperands())
      if (isa<GlobalType>(operand.getType()))
        (hasEffect<MemoryEffects::Write>(inner, operand) ? writes : reads).insert(rootOf(operand));
  });
}

SmallVector<Value> carriedAs(OpResult result) {
  unsigned number = result.getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
    return {loop.getInitArgs()[number], loop.getRegionIterArg(number), loop.getYieldedValues()[number]};
  auto branch = cast<scf::IfOp>(result.getOwner());
  return {branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)};
}

bool isWrittenBetween(Value tensor, Operation *from, Operation *to) {
  Value root = rootOf(tensor);
  if (auto argument = root.getDefiningOp<ArgumentOp>(); argument && argument.getRole() == Role::Input)
    return false;
  Operation *last = from->getBlock()->findAncestorOpInBlock(*to);
  for (Operation *op = from->getNextNode(); op != last; op = op->getNextNode())
    if (Footprint(op).writes.contains(root))
      return true;
  return last != to && Footprint(last).writes.contains(root);
}

bool areDisjoint(StoreOp first, StoreOp second) {
  if (first.getTensor() != second.getTensor() || first->getBlock() != second->getBlock() || first.getIndices() ||
      second.getIndices() || storageBits(elementOf(first.getTensor())) < 8)
    return false;
  auto endsBefore = [](StoreOp low, StoreOp high) {
    Access access(low);
    return llvm::any_of(llvm::seq(access.offsets.size()), [&](size_t axis) {
      int64_t along = access.tileAxisOf(axis), size = along < 0 ? 1 : shapeOf(low.getSource())[along];
      Linear begin(access.offsets[axis]);
      return (ShapedType::isStatic(size) && provablyAtMost(begin + size, high.getOffsets()[axis])) ||
             provablyAtMost(begin + access.extents[axis], high.getOffsets()[axis]);
    });
  };
  return endsBefore(first, second) || endsBefore(second, first);
}

bool isIsolated(StoreOp store) {
  auto commutes = [&](StoreOp other) {
    return other && other.getAdd() && !other.getBefore() && other.getCombiner() == store.getCombiner();
  };
  Operation *op = store->getParentOp();
  for (; !isa<LaunchOp>(op); op = op->getParentOp())
    if (isa<scf::ForOp>(op) && !op->hasAttr(kParallelAttr) && !commutes(store))
      return false;
  Value root = rootOf(store.getTensor());
  WalkResult others = op->walk([&](Operation *other) {
    bool touches = llvm::any_of(other->getOperands(), [&](Value operand) { return rootOf(operand) == root; });
    bool isApart = commutes(store)
                       ? commutes(dyn_cast<StoreOp>(other))
                       : other == store || (isa<StoreOp>(other) && areDisjoint(store, cast<StoreOp>(other)));
    return touches && !isApart ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !others.wasInterrupted();
}

int64_t fastAxisOf(Value tensor) {
  auto argument = tensor.getDefiningOp<ArgumentOp>();
  if (argument && argument.getStorage() == Storage::Plain && argument.getContiguousAxis())
    return *argument.getContiguousAxis();
  return std::ssize(shapeOf(tensor)) - 1;
}

SmallVector<int64_t> sourceAxesOf(Operation *op) {
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return SmallVector<int64_t>(transpose.getOrder());
  ArrayRef<int64_t> source = shapeOf(op->getOperand(0));
  SmallVector<int64_t> sourceAxes;
  int64_t next = 0;
  for (int64_t size : shapeOf(op->getResult(0))) {
    while (size != 1 && source[next] == 1)
      ++next;
    sourceAxes.push_back(size == 1 ? -1 : next++);
  }
  return sourceAxes;
}

Value sizeOf(IndexBuilder &indices, Value tile, int64_t axis) {
  while (ShapedType::isDynamic(shapeOf(tile)[axis])) {
    if (auto argument = dyn_cast<BlockArgument>(tile)) {
      tile = cast<scf::ForOp>(argument.getOwner()->getParentOp()).getTiedLoopInit(argument)->get();
      continue;
    }
    Operation *op = tile.getDefiningOp();
    unsigned number = cast<OpResult>(tile).getResultNumber();
    int64_t rank = shapeOf(tile).size();
    if (isa<LoadOp, FullOp, SplatOp, IotaOp>(op))
      return op->getOperands().take_back(tileType(tile).getNumDynamicDims())[tileType(tile).getDynamicDimIndex(axis)];
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      tile = loop.getInitArgs()[number];
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      tile = branch.thenYield().getOperand(number);
    } else if (isa<TransposeOp, ReshapeOp>(op)) {
      tile = op->getOperand(0);
      axis = sourceAxesOf(op)[axis];
    } else if (isa<MatmulOp, ScaledMatmulOp>(op) && axis >= rank - 2) {
      MatmulAxes axes = isa<MatmulOp>(op) ? MatmulAxes(cast<MatmulOp>(op)) : MatmulAxes(cast<ScaledMatmulOp>(op));
      tile = op->getOperand(axis == rank - 2 ? 0 : 1);
      axis = axis == rank - 2 ? axes.aRow : axes.bColumn;
    } else {
      tile = *llvm::find_if(op->getOperands(), [&](Value operand) {
        return isTile(operand) && !shapeOf(operand).empty() && ShapedType::isDynamic(shapeOf(operand)[axis]);
      });
    }
  }
  return indices.constant(shapeOf(tile)[axis]);
}

SmallVector<Value> allSizesOf(IndexBuilder &indices, Value tile) {
  SmallVector<Value> sizes;
  for (size_t axis = 0; axis < shapeOf(tile).size(); ++axis)
    sizes.push_back(sizeOf(indices, tile, axis));
  return sizes;
}

SmallVector<Value> dynamicSizesOf(IndexBuilder &indices, Value tile) {
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(shapeOf(tile)))
    if (ShapedType::isDynamic(size))
      sizes.push_back(sizeOf(indices, tile, axis));
  return sizes;
}

Access wholeOf(IndexBuilder &indices, Value tensor) {
  Access access;
  access.tensor = tensor;
  access.extents = sizesOf(tensor);
  access.starts.resize(access.extents.size());
  access.offsets.assign(access.extents.size(), indices.constant(0));
  access.axes = llvm::to_vector(llvm::seq<int64_t>(access.extents.size()));
  access.repeats.assign(access.extents.size(), 1);
  return access;
}

void advance(IndexBuilder &indices, Access &access, int64_t tensorAxis, Value shift) {
  access.offsets[tensorAxis] = indices.add(access.offsets[tensorAxis], shift);
  access.extents[tensorAxis] = indices.sub(access.extents[tensorAxis], shift);
  access.starts[tensorAxis] = startAfter(indices, access.starts[tensorAxis], shift);
}

Value startAfter(IndexBuilder &indices, Value start, Value shift) {
  return !start || provablyAtMost(start, shift) ? nullptr : indices.sub(start, shift);
}

Access temporaryFor(OpBuilder &builder, IndexBuilder &indices, Value tile) {
  auto type = GlobalType::get(builder.getContext(), shapeOf(tile), elementOf(tile));
  return wholeOf(indices, TemporaryOp::create(builder, tile.getLoc(), type, allSizesOf(indices, tile)));
}

StoreOp storeToTemporary(IndexBuilder &indices, Value tile) {
  OpBuilder builder(tile.getContext());
  builder.setInsertionPointAfterValue(tile);
  return temporaryFor(builder, indices, tile).store(builder, tile.getLoc(), tile);
}

void spill(IndexBuilder &indices, Value tile) {
  StoreOp store = storeToTemporary(indices, tile);
  OpBuilder builder(store);
  builder.setInsertionPointAfter(store);
  tile.replaceAllUsesExcept(Access(store).load(builder, tile.getLoc(), shapeOf(tile), dynamicSizesOf(indices, tile)),
                            store);
}

Access addressable(IndexBuilder &indices, Value tile, Operation *user, bool alongUnitAxes) {
  if (auto load = tile.getDefiningOp<LoadOp>();
      load && !load.getIndices() && load.getRepeats().empty() && !isWrittenBetween(load.getTensor(), load, user)) {
    Access access(load);
    // A unit axis can run along any tensor axis that no other does.
    for (auto [along, size] : llvm::zip(access.axes, shapeOf(tile)))
      for (int64_t spare = 0; along < 0 && size == 1 && spare < std::ssize(access.offsets); ++spare)
        if (access.tileAxisOf(spare) < 0) {
          along = spare;
          access.extents[spare] = indices.min(access.extents[spare], indices.constant(1));
        }
    if (llvm::all_of(llvm::zip(access.axes, shapeOf(tile)),
                     [&](auto axis) { return std::get<0>(axis) >= 0 || (std::get<1>(axis) == 1 && !alongUnitAxes); }))
      return access;
  }
  // An earlier call may have stored it already.
  for (Operation *other : tile.getUsers())
    if (auto store = dyn_cast<StoreOp>(other); store && store->hasAttr(kCopyAttr))
      return Access(store);
  StoreOp store = storeToTemporary(indices, tile);
  store->setAttr(kCopyAttr, UnitAttr::get(store.getContext()));
  return Access(store);
}

bool isZero(TypedAttr value) {
  auto real = dyn_cast<FloatAttr>(value);
  return real ? real.getValue().isPosZero() : cast<IntegerAttr>(value).getValue().isZero();
}

Value laterOf(IndexBuilder &indices, Value start, Value other) {
  return start && other ? indices.max(start, other) : start ? start : other;
}

Access rearranged(LoadOp load, ArrayRef<int64_t> sourceAxes) {
  Access source(load), result = source;
  result.axes.clear();
  result.repeats.clear();
  for (int64_t axis : sourceAxes) {
    result.axes.push_back(axis < 0 ? -1 : source.axes[axis]);
    result.repeats.push_back(axis < 0 ? 1 : source.repeats[axis]);
  }
  // A unit axis that is new can stand for a tensor axis that no other runs along, which keeps the tile addressable.
  ArrayRef<int64_t> shape = shapeOf(load);
  for (auto [axis, sourceAxis] : llvm::zip(result.axes, sourceAxes))
    for (size_t unit = 0; sourceAxis < 0 && axis < 0 && unit < shape.size(); ++unit)
      if (shape[unit] == 1 && !llvm::is_contained(result.axes, source.axes[unit]))
        axis = source.axes[unit];
  return result;
}

} // namespace tilec
