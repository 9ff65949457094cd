#include "passes/matmul/HoistOperands.h"

#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Slices.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace tilec {
namespace {

Operation *statementAround(Operation *op) {
  return op->getParentOfType<KernelOp>().getBody()->findAncestorOpInBlock(*op);
}

SmallVector<Operation *> accessesOf(Value tensor) {
  SmallVector<Operation *> accesses;
  for (Operation *user : tensor.getUsers())
    if (isa<ReshapeTensorOp>(user))
      accesses.append(accessesOf(user->getResult(0)));
    else
      accesses.push_back(user);
  return accesses;
}

/// Finds what computes a tile inside a statement.
class Slicer {
public:
  explicit Slicer(Operation *statement) : statement(statement), written(Footprint(statement).writes) {}

  bool add(Value value) {
    if (!statement->isAncestor(value.getParentBlock()->getParentOp()))
      return true;
    if (scf::ForOp loop = scf::getForInductionVarOwner(value); loop && value == loop.getInductionVar()) {
      if (!llvm::is_contained(found.loops, loop))
        found.loops.push_back(loop);
      return llvm::all_of(loop->getOperands().take_front(3), isHostIndex) && getConstantIntValue(loop.getStep());
    }
    Operation *op = value.getDefiningOp();
    return op && !isStatement(op) && add(op);
  }

  Hoistable found;

private:
  bool add(Operation *op) {
    if (!found.ops.insert(op))
      return true;
    llvm::SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    return !op->getParentOfType<scf::IfOp>() && llvm::all_of(operands, [&](Value each) { return add(each); }) &&
           llvm::all_of(Footprint(op).reads,
                        [&](Value tensor) { return !written.contains(tensor) || addStoreTo(tensor, op); });
  }

  /// A tile that was reshaped or gathered from has gone through a temporary of its own.
  bool addStoreTo(Value tensor, Operation *reader) {
    auto stores = llvm::filter_to_vector(accessesOf(tensor), llvm::IsaPred<StoreOp>);
    Operation *declaration = tensor.getDefiningOp();
    if (!statement->isAncestor(declaration) || stores.size() != 1 || stores[0]->getBlock() != declaration->getBlock())
      return false;
    return stores[0]->isBeforeInBlock(stores[0]->getBlock()->findAncestorOpInBlock(*reader)) &&
           !cast<StoreOp>(stores[0]).getAdd() && add(stores[0]);
  }

  Operation *statement;
  llvm::SmallSetVector<Value, 4> written;
};

bool isReused(MatmulOp op, int side, const Hoistable &hoistable, const Target &target) {
  for (auto loop = op->getParentOfType<scf::ForOp>(); loop; loop = loop->getParentOfType<scf::ForOp>())
    if (!llvm::is_contained(hoistable.loops, loop) &&
        !provablyAtMost(loop.getUpperBound(), Linear(loop.getLowerBound()) + loop.getStep()))
      return true;
  IndexBuilder indices(op->getParentOfType<KernelOp>());
  return !provablyAtMost(sizeOf(indices, op, op.getType().getRank() - 1 - side), target.maxColumns);
}

class Hoister {
public:
  Hoister(KernelOp kernel, MatmulOp op, int side, Hoistable hoistable)
      : indices(kernel), op(op), side(side), hoistable(std::move(hoistable)), b(op.getLoc(), statementAround(op)) {}

  void run() {
    Value tile = op->getOperand(side);
    SmallVector<Value> results = sharedResults(tile);
    results.push_back(tile);
    if (tile.getParentBlock() == b.getBlock()) {
      for (Value each : results) {
        StoreOp store = storeToTemporary(indices, each);
        hoistable.ops.insert(store);
        takeFrom(Access(store), each, store);
      }
      return;
    }
    SmallVector<Access, 2> places = llvm::map_to_vector<2>(results, [&](Value each) { return placeFor(each); });
    bool zeroes = canZeroAhead();
    IRMapping mapping = copyComputation();
    for (auto [each, place] : llvm::zip(results, places)) {
      Value copy = mapping.lookup(each);
      place.offsets[0] = iterationIn(mapping);
      place.store(b, b.getLoc(),
                  zeroes && each == tile ? zeroedPastDepth(copy, side, mapping.lookupOrDefault(op.getDepth())) : copy);
      place.offsets[0] = iterationIn({});
      takeFrom(place, each, each.getDefiningOp());
    }
    if (!zeroes)
      return;
    b.setInsertionPoint(op);
    op->setOperand(1 - side, zeroedPastDepth(op->getOperand(1 - side), 1 - side, op.getDepth()));
    op.getDepthMutable().assign(indices.constant(shapeOf(tile)[depthAxisOf(side)]));
  }

private:
  int64_t depthAxisOf(int which) { return which ? MatmulAxes(op).bDepth : MatmulAxes(op).aDepth; }

  /// A copy engine cannot zero the end of a short K in the middle of the temporary, so the zeros are stored.
  bool canZeroAhead() {
    constexpr int64_t longestStep = 256;
    Slicer slicer(statementAround(op));
    int64_t size = shapeOf(op->getOperand(side))[depthAxisOf(side)];
    if (ShapedType::isDynamic(size) || size > longestStep || !op->getOperand(side).hasOneUse() ||
        !slicer.add(op.getDepth()) ||
        !llvm::all_of(slicer.found.loops, [&](scf::ForOp loop) { return llvm::is_contained(hoistable.loops, loop); }))
      return false;
    hoistable.ops.insert_range(slicer.found.ops);
    return true;
  }

  Value zeroedPastDepth(Value tile, int which, Value depth) {
    SmallVector<Value> extents(shapeOf(tile).size(), indices.unlimited());
    extents[depthAxisOf(which)] = depth;
    return b.createOrFold<MaskOp>(tile, extents, b.getZeroAttr(elementOf(tile)));
  }

  Value iterationsOf(scf::ForOp loop) {
    Value span = indices.sub(indices.max(loop.getUpperBound(), loop.getLowerBound()), loop.getLowerBound());
    return indices.divide(Division::Ceil, span, loop.getStep());
  }

  Value iterationIn(const IRMapping &mapping) {
    Value number = indices.constant(0);
    for (scf::ForOp loop : hoistable.loops) {
      Value passed = indices.sub(mapping.lookupOrDefault(loop.getInductionVar()), loop.getLowerBound());
      number = indices.add(indices.mul(number, iterationsOf(loop)),
                           indices.divide(Division::Truncate, passed, loop.getStep()));
    }
    return number;
  }

  /// Leaves the builder at the end of the copy.
  IRMapping copyComputation() {
    IRMapping mapping;
    for (scf::ForOp loop : hoistable.loops) {
      auto copy = scf::ForOp::create(b, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
      copy->setAttr(kParallelAttr, b.getUnitAttr());
      mapping.map(loop.getInductionVar(), copy.getInductionVar());
      b.setInsertionPoint(copy.getBody()->getTerminator());
    }
    SmallVector<Operation *> ordered;
    statementAround(op)->walk([&](Operation *each) {
      if (hoistable.ops.contains(each))
        ordered.push_back(each);
    });
    for (Operation *each : ordered)
      b.clone(*each, mapping);
    return mapping;
  }

  void takeFrom(const Access &place, Value tile, Operation *after) {
    OpBuilder builder(after->getBlock(), std::next(after->getIterator()));
    Value loaded = place.load(builder, tile.getLoc(), shapeOf(tile), dynamicSizesOf(indices, tile));
    tile.replaceUsesWithIf(loaded, [&](OpOperand &use) { return !isInside(use.getOwner()); });
  }

  bool isInside(Operation *user) const {
    while (user && !hoistable.ops.contains(user))
      user = user->getParentOp();
    return user != nullptr;
  }

  /// The costly tiles on the way to the operand that something else wants too, such as the scales of a quantiser.
  SmallVector<Value> sharedResults(Value operand) {
    hoistable.ops.insert(operand.getDefiningOp());
    llvm::SetVector<Operation *> sources = tileSourcesOf(operand.getDefiningOp());
    if (operand.getParentBlock() == b.getBlock())
      hoistable.ops.insert_range(sources);
    SmallVector<Value> shared;
    for (Operation *source : sources) {
      auto isCostly = llvm::IsaPred<ReduceOp, MatmulOp>;
      if (source->getNumResults() == 1 && source->getBlock() == operand.getParentBlock() &&
          (isCostly(source) || llvm::any_of(tileSourcesOf(source), isCostly)) &&
          !llvm::all_of(source->getUsers(), [&](Operation *user) { return isInside(user); }))
        shared.push_back(source->getResult(0));
    }
    return shared;
  }

  /// In a new temporary, which has room for the tile at each iteration.
  Access placeFor(Value tile) {
    SmallVector<Value> sizes = allSizesOf(indices, tile);
    SmallVector<int64_t> shape(shapeOf(tile));
    sizes.insert(sizes.begin(), indices.product(llvm::map_to_vector(
                                    hoistable.loops, [&](scf::ForOp loop) { return iterationsOf(loop); })));
    shape.insert(shape.begin(), ShapedType::kDynamic);
    Access place = wholeOf(
        indices, TemporaryOp::create(b, tile.getLoc(), GlobalType::get(b.getContext(), shape, elementOf(tile)), sizes));
    place.axes.erase(place.axes.begin());
    place.repeats.pop_back();
    place.extents[0] = indices.constant(1);
    return place;
  }

  IndexBuilder indices;
  MatmulOp op;
  int side;
  Hoistable hoistable;
  ImplicitLocOpBuilder b;
};

/// Whether a product outside any loop is reduced along its rows or columns, which ties all those tiles to one core.
bool isReducedAcrossTiles(MatmulOp op, const Target &target) {
  constexpr int64_t mostShallow = 256;
  if (!target.tilesInRegisters || !isa<KernelOp>(op->getParentOp()) || provablyAtMost(op.getDepth(), mostShallow))
    return false;
  llvm::SetVector<Operation *> users(llvm::from_range, op->getUsers());
  for (size_t i = 0; i < users.size(); ++i)
    if (users[i]->hasTrait<Pointwise>() || isa<MaskOp>(users[i]))
      users.insert_range(users[i]->getUsers());
  return llvm::any_of(users, [&](Operation *user) {
    auto reduce = dyn_cast<ReduceOp>(user);
    return reduce && !provablyAtMost(reduce.getExtent(), target.maxColumns);
  });
}

/// A view that is the same at each iteration of a loop of sums can stay in its buffer, if it is made before that loop.
void hoistInvariantViews(MatmulOp op) {
  for (Value operand : {op.getA(), op.getB()}) {
    auto load = operand.getDefiningOp<LoadOp>();
    auto loop = load ? dyn_cast<scf::ForOp>(load->getParentOp()) : nullptr;
    if (loop && !isStatement(loop) &&
        llvm::all_of(load->getOperands(), [&](Value each) { return loop.isDefinedOutsideOfLoop(each); }))
      load->moveBefore(loop);
  }
}

/// Removes the stores to a statement's own temporaries that nothing reads any more.
void removeDeadStores(KernelOp kernel) {
  for (bool hasChanged = true; hasChanged;) {
    removeUnused(kernel.getRegion());
    SmallVector<Operation *> dead;
    kernel.walk([&](TemporaryOp op) {
      if (SmallVector<Operation *> accesses = accessesOf(op);
          llvm::all_of(accesses, [](Operation *each) { return isa<StoreOp>(each) && each->use_empty(); }))
        dead.append(accesses);
    });
    hasChanged = !dead.empty();
    for (Operation *store : dead)
      store->erase();
  }
}

} // namespace

std::optional<Hoistable> asHoistable(MatmulOp op, int side, const Target &target) {
  Value tile = op->getOperand(side);
  Slicer slicer(statementAround(op));
  if (!target.decodesAhead || !tile.getDefiningOp() || !slicer.add(tile))
    return std::nullopt;
  Hoistable &found = slicer.found;
  llvm::SetVector<Operation *> sources;
  sources.insert(tile.getDefiningOp());
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *source = sources[i];
    auto load = dyn_cast<LoadOp>(source);
    found.isSerial |= source->getNumRegions() || isa<ReduceOp, ScanOp, SortRunsOp, MatmulOp, ScaledMatmulOp>(source) ||
                      (load && found.ops.contains(rootOf(load.getTensor()).getDefiningOp()));
    if (source->getNumResults() != 1 || shapeOf(source->getResult(0)) == shapeOf(tile)) {
      found.bits += load && (!load.getIndices() || shapeOf(load.getIndices()) != shapeOf(tile))
                        ? storageBits(elementOf(load)) / llvm::product_of(load.getRepeats(), int64_t{1})
                        : 0;
      found.gathers += load && load.getIndices() && shapeOf(load.getIndices()) == shapeOf(tile) ? 1 : 0;
      if (source->hasTrait<Pointwise>())
        found.pointwise.push_back(source);
    }
    for (Value operand : llvm::make_filter_range(source->getOperands(), isTile))
      if (operand.getDefiningOp())
        sources.insert(operand.getDefiningOp());
  }
  llvm::sort(found.loops, [](scf::ForOp lhs, scf::ForOp rhs) { return lhs->isProperAncestor(rhs); });
  bool isView =
      isa<LoadOp, MaskOp>(tile.getDefiningOp()) && found.bits == storageBits(elementOf(tile)) &&
      llvm::all_of(found.pointwise, [](Operation *each) { return elementOf(each->getResult(0)).isInteger(64); });
  // A norm along an operand's own rows or columns is repeated for each tile of those.
  bool sweepsItself = found.isSerial && isa<KernelOp>(op->getParentOp()) && !comesFromProduct(tile);
  if ((!found.isSerial && !found.gathers && (isView || found.pointwise.empty())) ||
      !(sweepsItself || isReused(op, side, found, target)))
    return std::nullopt;
  return found;
}

LogicalResult hoistOperands(KernelOp kernel, const Target &target) {
  SmallVector<MatmulOp> matmuls;
  kernel.walk([&](MatmulOp op) { matmuls.push_back(op); });
  llvm::for_each(matmuls, hoistInvariantViews);
  SmallVector<int64_t> open;
  auto leaveOpen = [&](MatmulOp op, int64_t choice) {
    size_t statement = statementOf(op).value_or(0);
    open.resize(std::max(open.size(), statement + 1));
    open[statement] |= choice;
  };
  bool hasChanged = false;
  for (MatmulOp op : matmuls)
    for (int side : {0, 1}) {
      std::optional<Hoistable> hoistable = asHoistable(op, side, target);
      if (!hoistable)
        continue;
      if (scheduleOf(op, target).ahead & (1 << side)) {
        Hoister(kernel, op, side, std::move(*hoistable)).run();
        hasChanged = true;
      } else if (hoistable->isSerial || op->getOperand(side).getParentBlock() == op->getBlock()) {
        leaveOpen(op, 1 << side);
      }
    }
  IndexBuilder indices(kernel);
  for (MatmulOp op : matmuls) {
    if (!isReducedAcrossTiles(op, target))
      continue;
    if (scheduleOf(op, target).ahead & kProductAhead)
      spill(indices, op.getResult());
    else
      leaveOpen(op, kProductAhead);
  }
  if (!open.empty())
    kernel->setAttr(kHoistableAttr, Builder(kernel).getDenseI64ArrayAttr(open));
  if (!hasChanged)
    return success();
  removeDeadStores(kernel);
  return simplifyIndices(kernel, target);
}

} // namespace tilec
