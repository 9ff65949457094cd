// Tiling and fusion, by demand.
//
// A store gets a loop over each of its split axes, and asks for the piece of its tile at the loops' offsets. Each op
// answers by asking for pieces of its operands; one that reduces a split axis opens a loop over it first. A piece is
// computed in the outermost scope that has all it depends on, and only once there. So a row's sum is computed before
// the loop over the columns that uses it, and a tile that does not fit is swept twice rather than kept.
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Liveness.h"
#include "passes/analysis/Memory.h"
#include "passes/analysis/Schedules.h"
#include "passes/analysis/Slices.h"
#include "passes/matmul/ThinMatmuls.h"
#include "passes/program/IsolateSnapshots.h"
#include "passes/tiling/Scans.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

/// A block that is being written. It stands for a block of the original, or is the body of a loop over an axis.
struct Scope {
  Scope *parent = nullptr;
  Block *block = nullptr;
  Block *original = nullptr;
  Axis *axis = nullptr;
  Value offset;
  DenseMap<Value, Value> pieces = DenseMap<Value, Value>();
  /// For each piece of an axis that keeps its pieces. They write to this scope's block.
  std::map<std::pair<Axis *, int64_t>, std::unique_ptr<Scope>> unrolled = {};
  /// The first and the next running value of each scan along the axis. The block has an argument for each.
  SmallVector<std::pair<Value, Value>> running = {};
};

class TiledEmitter {
public:
  TiledEmitter(KernelOp kernel, const Axes &axes, ScannedAxes scannedAxes)
      : axes(axes), scannedAxes(std::move(scannedAxes)), indices(kernel) {}

  void emitStatements(Scope &scope) {
    SmallVector<StoreOp> group;
    auto flush = [&] { emitStores(std::exchange(group, {}), scope, {}); };
    for (Operation &op : *scope.original) {
      if (auto store = dyn_cast<StoreOp>(op)) {
        if (!store->hasAttr(kInStepAttr) && (store.getBefore() || isFollowedInStep(store) || !canFuse(group, store)))
          flush();
        // An addition that gives the old values is made where the next store asks for them, in loops of their own.
        if (!store.getBefore())
          group.push_back(store);
        if (store.getSource().getDefiningOp<StoreOp>())
          flush();
      } else if (isa<scf::ForOp, scf::IfOp>(op)) {
        if (isPinned(&op)) {
          flush();
          emitControl(&op, SmallVector<OpResult>(op.getOpResults()), scope);
        }
      } else if (IndexBuilder::isMovable(&op)) {
        scalars.map(op.getResult(0), indices.rebuild(&op, mapped(op.getOperands())));
      } else if (!isa<scf::YieldOp>(op) && llvm::none_of(op.getResults(), isTile)) {
        if (isa<ReadOp>(op))
          flush();
        builderIn(scope, &op).clone(op, scalars);
      }
    }
    flush();
  }

private:
  static ImplicitLocOpBuilder builderIn(Scope &scope, Operation *origin) {
    return ImplicitLocOpBuilder::atBlockEnd(origin->getLoc(), scope.block);
  }

  SmallVector<Value> mapped(ValueRange values) {
    return llvm::map_to_vector<6>(values, [&](Value value) { return scalars.lookup(value); });
  }

  SmallVector<Value> mappedStarts(ArrayRef<Value> starts) {
    return llvm::map_to_vector<6>(starts, [&](Value start) { return start ? scalars.lookup(start) : Value(); });
  }

  Value offsetOf(Axis *axis, Scope *scope) {
    while (scope && (!axis || scope->axis != axis))
      scope = scope->parent;
    return scope ? scope->offset : indices.constant(0);
  }

  /// Pieces that are computed while an op's body is being written may go before the op, so it is moved last when done.
  static void finish(Operation *op, Scope &scope) { op->moveBefore(scope.block, scope.block->end()); }

  /// Replaces a loop whose block has gained arguments with one that carries them.
  static scf::ForOp carryAlso(scf::ForOp loop, ArrayRef<std::pair<Value, Value>> running) {
    SmallVector<Value> initial(loop.getInitArgs());
    auto yield = cast<scf::YieldOp>(loop.getBody()->getTerminator());
    for (auto [first, next] : running) {
      initial.push_back(first);
      yield.getResultsMutable().append(next);
    }
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    auto longer = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(), loop.getStep(), initial);
    longer.getRegion().takeBody(loop.getRegion());
    loop.erase();
    return longer;
  }

  /// Runs `body` for each piece of an axis up to `end`. It is given what it returned last time, at first `initial`.
  Value sweep(Axis *axis, Value end, Value initial, Scope &scope, Operation *origin,
              function_ref<Value(Scope &, Value)> body) {
    // Pieces past `end` are masked, and so add nothing.
    if (initial && axis->keepsPieces) {
      for (int64_t offset = 0; offset < axis->bound; offset += axis->tile) {
        std::unique_ptr<Scope> &inner = scope.unrolled[{axis, offset}];
        if (!inner)
          inner = std::make_unique<Scope>(Scope{&scope, scope.block, nullptr, axis, indices.constant(offset)});
        initial = body(*inner, initial);
      }
      return initial;
    }
    auto b = builderIn(scope, origin);
    auto loop = scf::ForOp::create(b, indices.constant(0), end, indices.constant(axis->tile),
                                   initial ? ValueRange(initial) : ValueRange(),
                                   [](OpBuilder &, Location, Value, ValueRange) {});
    Scope inner{&scope, loop.getBody(), nullptr, axis, loop.getInductionVar()};
    Value next = body(inner, initial ? loop.getRegionIterArg(0) : Value());
    b.setInsertionPointToEnd(loop.getBody());
    scf::YieldOp::create(b, next ? ValueRange(next) : ValueRange());
    if (!inner.running.empty())
      loop = carryAlso(loop, inner.running);
    finish(loop, scope);
    if (initial)
      inheritStatement(origin, loop);
    else if (inner.running.empty())
      loop->setAttr(kParallelAttr, b.getUnitAttr());
    return initial ? loop.getResult(0) : Value();
  }

  // Stores.

  /// Whether a store's tiles need any element that another store writes, but for the one in the same position.
  bool readsAcross(StoreOp reader, StoreOp writer) const {
    Value tensor = rootOf(writer.getTensor());
    auto isInStep = [&](LoadOp load) {
      return load && load.getTensor() == writer.getTensor() && load.getOffsets() == writer.getOffsets() &&
             load.getAxes() == writer.getAxes() && !load.getIndices() && !writer.getIndices() &&
             load.getRepeats().empty() && shapeOf(load) == shapeOf(writer.getSource()) &&
             axes.of(load) == axes.of(writer.getSource()) && axes.of(load) == axes.of(reader.getSource());
    };
    // Each with whether only pointwise ops lie between it and the store.
    llvm::SetVector<llvm::PointerIntPair<Operation *, 1, bool>> needed;
    needed.insert({reader, true});
    for (size_t i = 0; i < needed.size(); ++i) {
      Operation *source = needed[i].getPointer();
      bool isAligned = needed[i].getInt();
      if (Footprint(source).reads.contains(tensor) && !(isAligned && isInStep(dyn_cast<LoadOp>(source))))
        return true;
      isAligned &= source == reader || source->hasTrait<Pointwise>();
      source->walk([&](Operation *op) {
        for (Value operand : op->getOperands())
          if (isTile(operand) && operand.getDefiningOp())
            needed.insert({operand.getDefiningOp(), isAligned});
      });
    }
    return false;
  }

  /// Whether a store may share loops with the ones just before it, which interleaves their effects.
  bool canFuse(ArrayRef<StoreOp> group, StoreOp store) const {
    SmallVector<Axis *> shared = axes.splitOf(store.getSource());
    Value tensor = rootOf(store.getTensor());
    for (StoreOp earlier : group) {
      if ((rootOf(earlier.getTensor()) == tensor && !areDisjoint(earlier, store)) || readsAcross(store, earlier) ||
          readsAcross(earlier, store))
        return false;
      llvm::erase_if(shared, [&](Axis *axis) { return !llvm::is_contained(axes.of(earlier.getSource()), axis); });
    }
    return !shared.empty();
  }

  void emitStores(ArrayRef<StoreOp> stores, Scope &scope, SmallVector<Axis *> looped) {
    if (stores.empty())
      return;
    SmallVector<Axis *> shared = axes.splitOf(StoreOp(stores.front()).getSource());
    llvm::erase_if(shared, [&](Axis *axis) {
      return llvm::is_contained(looped, axis) || llvm::any_of(stores, [&](StoreOp store) {
               bool mustWait =
                   scannedAxes.lookup(store) == axis && looped.size() + 1 < axes.splitOf(store.getSource()).size();
               return mustWait || !llvm::is_contained(axes.of(store.getSource()), axis);
             });
    });
    if (shared.empty()) {
      if (stores.size() == 1)
        return void(emitOp(stores.front(), scope));
      for (StoreOp store : stores)
        emitStores(store, scope, looped);
      return;
    }
    // An axis that something reduces goes inside, so that the reduction can be computed outside its loop.
    Axis *axis = *llvm::min_element(shared, [](Axis *lhs, Axis *rhs) {
      return (lhs->uses & (Axis::Reduced | Axis::Depth)) < (rhs->uses & (Axis::Reduced | Axis::Depth));
    });
    looped.push_back(axis);
    SmallVector<ReduceOp> riders = looped.size() == 1 ? reductionsBeside(stores, axis, scope) : SmallVector<ReduceOp>();
    Value end = endOf(axis, stores);
    for (ReduceOp op : riders)
      end = indices.max(end, scalars.lookup(op.getExtent()));
    sweep(axis, end, nullptr, scope, stores.front(), [&](Scope &inner, Value) {
      emitStores(stores, inner, looped);
      for (ReduceOp op : riders) {
        Value sofar = inner.block->addArgument(axes.hardwareType(op.getSource()), op.getLoc());
        inner.running.emplace_back(identityFor(op, op.getSource(), scope), accumulate(op, 1, sofar, inner));
      }
      return Value();
    });
    if (riders.empty())
      return;
    Operation *loop = &scope.block->back();
    loop->setAttr(kParallelAttr, UnitAttr::get(loop->getContext()));
    for (auto [op, partial] : llvm::zip(riders, loop->getResults()))
      scope.pieces[op] = reducePiece(op, partial, scope);
  }

  /// The later reductions along an axis that can share the stores' loop over it, and so some of their loads. Outside
  /// the user's loops that would keep the stores on one core.
  SmallVector<ReduceOp> reductionsBeside(ArrayRef<StoreOp> stores, Axis *axis, Scope &scope) const {
    constexpr size_t most = 2;
    StoreOp last = stores.back();
    if (scope.original != last->getBlock() || !last->getParentOfType<scf::ForOp>() ||
        llvm::any_of(stores, [&](StoreOp store) { return scannedAxes.contains(store); }))
      return {};
    llvm::SetVector<Operation *> stored;
    for (StoreOp store : stores)
      stored.insert_range(tileSourcesOf(store));
    auto isReady = [&](Operation *source) {
      auto load = dyn_cast<LoadOp>(source);
      auto reduce = dyn_cast<ReduceOp>(source);
      return !source->getNumRegions() && !isa<ScanOp, MatmulOp, StoreOp>(source) &&
             !(reduce && axisOf(reduce) == axis) &&
             !(load && Footprint(last->getParentOp()).writes.contains(rootOf(load.getTensor()))) &&
             llvm::all_of(source->getOperands(), [&](Value each) { return isTile(each) || scalars.contains(each); });
    };
    SmallVector<ReduceOp> found;
    for (ReduceOp op : scope.original->getOps<ReduceOp>()) {
      if (found.size() == most || axisOf(op) != axis || stored.contains(op) || scope.pieces.contains(op) ||
          reducesEachPiece(op) || !axes.splitOf(op).empty() || !scalars.contains(op.getExtent()))
        continue;
      llvm::SetVector<Operation *> sources = tileSourcesOf(op);
      if (llvm::all_of(sources, isReady) &&
          llvm::any_of(sources, [&](Operation *source) { return isa<LoadOp>(source) && stored.contains(source); }))
        found.push_back(op);
    }
    return found;
  }

  /// A static size keeps a nest rectangular. One that is not may be far more than is stored.
  Value endOf(Axis *axis, ArrayRef<StoreOp> stores) {
    Value end = indices.constant(0);
    for (StoreOp store : stores)
      for (auto [position, along] : llvm::enumerate(store.getAxes()))
        if (axes.at(store.getSource(), position) == axis)
          end = indices.max(end, along < 0 ? scalars.lookup(axis->size) : endAlong(axis, store, along));
    return end;
  }

  Value endAlong(Axis *axis, StoreOp store, int64_t along) {
    constexpr int64_t fewPieces = 16;
    Value size = scalars.lookup(axis->size), extent = scalars.lookup(store.getExtents()[along]);
    if (!axis->isStatic)
      return extent;
    if (Value span = axis->inMatmul() || (axis->uses & Axis::ThinRows) ? shortSpanOf(store, along, size) : nullptr)
      size = indices.min(size, span);
    if (axis->bound < fewPieces * axis->tile)
      return size;
    // A view may be far larger than its tensor, whose size is as good for the nest, unless the offset may be negative.
    bool startsInside = !Access(store).starts[along];
    return indices.min(size, startsInside ? scalars.lookup(sizesOf(store.getTensor())[along]) : extent);
  }

  /// The span of the loop that steps along a store's axis, if it may well be less than one view, as a group's few rows
  /// are; or null. Unlike the extent, it is the same at each iteration.
  Value shortSpanOf(StoreOp store, int64_t along, Value viewSize) {
    scf::ForOp loop = loopThatEnds(store, along);
    if (!loop)
      return nullptr;
    Value first = scalars.lookup(loop.getLowerBound()), span = indices.sub(scalars.lookup(loop.getUpperBound()), first);
    // The span from a negative start could wrap, so it then sets no limit.
    if (!provablyAtMost(0, loop.getLowerBound())) {
      Value minusOne = indices.constant(-1);
      span = indices.max(span, indices.guard(indices.sub(minusOne, indices.max(first, minusOne)), indices.constant(1)));
    }
    return !isHostIndex(span) || provablyAtMost(span, viewSize) ? span : nullptr;
  }

  Access pieceOf(Access access, Value tile, Scope &scope) {
    access.tensor = scalars.lookup(access.tensor);
    access.offsets = mapped(access.offsets);
    access.starts = mappedStarts(access.starts);
    access.extents = mapped(access.extents);
    for (auto [position, along, repeats] : llvm::enumerate(access.axes, access.repeats)) {
      if (along < 0)
        continue;
      Value shift =
          indices.divide(Division::Floor, offsetOf(axes.at(tile, position), &scope), indices.constant(repeats));
      advance(indices, access, along, shift);
    }
    if (access.indices)
      access.indices = emit(access.indices, scope);
    return access;
  }

  Value emitOp(StoreOp op, Scope &scope) {
    Value piece = emit(op.getSource(), scope);
    // The stores that follow want what was there before.
    for (Operation *user :
         isFollowedInStep(op) ? llvm::to_vector(op.getTensor().getUsers()) : SmallVector<Operation *>())
      if (isa<LoadOp>(user) && user->getBlock() == op->getBlock() && user->isBeforeInBlock(op) &&
          axes.of(user->getResult(0)) == axes.of(op.getSource()))
        emit(user->getResult(0), scope);
    Access access = pieceOf(Access(op), op.getSource(), scope);
    // Nothing else keeps the hardware tile's own padding from being scattered.
    for (auto [position, along] : llvm::enumerate(access.axes))
      if (Axis *axis = axes.at(op.getSource(), position); axis && along < 0)
        access.indices = cut(access.indices, position, axis, scalars.lookup(axis->size),
                             Builder(op).getI64IntegerAttr(-1), scope, op);
    auto b = builderIn(scope, op);
    return access.store(b, op.getLoc(), piece, op.getAdd()).getBefore();
  }

  // Pieces of tiles.

  Value emit(Value tile, Scope &from) {
    SmallVector<Axis *> split = axes.splitOf(tile);
    Scope *home = &from;
    for (;; home = home->parent) {
      if (Value known = home->pieces.lookup(tile))
        return known;
      if (home->original == tile.getParentBlock() || llvm::is_contained(split, home->axis))
        break;
    }
    Operation *op = tile.getDefiningOp();
    if (isa<scf::ForOp, scf::IfOp>(op)) {
      emitControl(op,
                  llvm::filter_to_vector(op->getOpResults(),
                                         [&](OpResult result) {
                                           return !isTile(result) ||
                                                  llvm::all_of(axes.splitOf(result), [&](Axis *axis) {
                                                    return llvm::is_contained(split, axis);
                                                  });
                                         }),
                  *home);
      return home->pieces.lookup(tile);
    }
    Value piece = llvm::TypeSwitch<Operation *, Value>(op)
                      .Case<LoadOp, StoreOp, IotaOp, MaskOp, ReduceOp, ScanOp, SortRunsOp, MatmulOp, BinaryOp>(
                          [&](auto typed) { return emitOp(typed, *home); })
                      .Default([&](Operation *) { return emitAlike(op, *home); });
    return home->pieces[tile] = piece;
  }

  /// The same op on pieces of its operands.
  Value emitAlike(Operation *op, Scope &scope) {
    SmallVector<Value> operands;
    if (isa<SplatOp>(op))
      operands.push_back(scalars.lookup(op->getOperand(0)));
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      operands.push_back(emit(operand, scope));
    Operation *copy = op->clone();
    copy->setOperands(operands);
    copy->getResult(0).setType(axes.hardwareType(op->getResult(0)));
    return builderIn(scope, op).insert(copy)->getResult(0);
  }

  Value emitOp(LoadOp op, Scope &scope) {
    Access access = pieceOf(Access(op), op, scope);
    auto b = builderIn(scope, op);
    return access.load(b, op.getLoc(), axes.hardwareType(op).getShape());
  }

  Value emitOp(IotaOp op, Scope &scope) {
    Value positions = emitAlike(op, scope);
    Axis *axis = axes.at(op, op.getAxis());
    if (!axis || !axis->isSplit())
      return positions;
    auto b = builderIn(scope, op);
    Value offset = SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), offsetOf(axis, &scope), ValueRange());
    return BinaryOp::create(b, positions.getType(), BinaryKind::Add, positions, offset);
  }

  /// An extent along a whole axis, as one along the piece at hand.
  Value extentInPiece(Value extent, Axis *axis, Scope &scope) {
    if (extent == indices.unlimited())
      return extent;
    extent = indices.sub(extent, offsetOf(axis, &scope));
    return provablyAtMost(axis ? axis->tile : 1, extent) ? indices.unlimited() : extent;
  }

  Value cut(Value piece, int64_t position, Axis *axis, Value extent, TypedAttr value, Scope &scope, Operation *origin) {
    SmallVector<Value> extents(shapeOf(piece).size(), indices.unlimited());
    extents[position] = extentInPiece(extent, axis, scope);
    return builderIn(scope, origin).createOrFold<MaskOp>(piece, extents, value);
  }

  Value emitOp(MaskOp op, Scope &scope) {
    Value piece = emit(op.getSource(), scope);
    SmallVector<Value> starts = mappedStarts(op.getStartsByAxis()), extents = mapped(op.getExtents());
    for (auto [position, start, extent] : llvm::enumerate(starts, extents)) {
      start = startAfter(indices, start, offsetOf(axes.at(op, position), &scope));
      extent = extentInPiece(extent, axes.at(op, position), scope);
    }
    return builderIn(scope, op).createOrFold<MaskOp>(piece, extents, op.getValue(), starts);
  }

  /// Combining whole pieces leaves one reduction for the end, but a second tile of an accumulator's size would not fit.
  bool reducesEachPiece(ReduceOp op) const {
    return op->hasAttr(kReducedEachTripAttr) ||
           llvm::any_of(axes.of(op.getSource()), [](Axis *each) { return each->inMatmul(); });
  }

  Axis *axisOf(ReduceOp op) const { return axes.at(op.getSource(), op.getAxis()); }

  Value validPart(ReduceOp op, Value piece, Scope &scope) {
    return cut(piece, op.getAxis(), axisOf(op), scalars.lookup(op.getExtent()), identityOf(op.getKind(), elementOf(op)),
               scope, op);
  }

  Value reducePiece(ReduceOp op, Value piece, Scope &scope) {
    if (shapeOf(piece)[op.getAxis()] == 1)
      return piece;
    auto b = builderIn(scope, op);
    auto reduced = ReduceOp::create(b, axes.hardwareType(op), op.getKind(), piece, op.getAxis(), nullptr);
    if (!reducesEachPiece(op))
      inheritStatement(op, reduced);
    return reduced;
  }

  Value identityFor(ReduceOp op, Value like, Scope &scope) {
    auto b = builderIn(scope, op);
    return FullOp::create(b, axes.hardwareType(like), identityOf(op.getKind(), elementOf(op)), ValueRange());
  }

  static Value combine(ReduceOp op, Value sofar, Value piece, Scope &scope) {
    return builderIn(scope, op).createOrFold<BinaryOp>(sofar.getType(), combinerOf(op.getKind()), sofar, piece);
  }

  /// Adds the pieces of what a chain of reductions starts from, with a loop for each split axis from `level` on.
  Value accumulate(ArrayRef<ReduceOp> chain, size_t level, Value sofar, Scope &scope) {
    if (level == chain.size()) {
      ReduceOp first = chain.back();
      Value piece = emit(first.getSource(), scope);
      for (ReduceOp op : llvm::reverse(chain))
        piece = validPart(op, piece, scope);
      return combine(first, sofar, reducesEachPiece(first) ? reducePiece(first, piece, scope) : piece, scope);
    }
    ReduceOp op = chain[level];
    auto body = [&](Scope &inner, Value carried) { return accumulate(chain, level + 1, carried, inner); };
    return axisOf(op) && axisOf(op)->isSplit()
               ? sweep(axisOf(op), scalars.lookup(op.getExtent()), sofar, scope, op, body)
               : body(scope, sofar);
  }

  Value emitOp(ReduceOp op, Scope &scope) {
    if (!axisOf(op) || !axisOf(op)->isSplit())
      return reducePiece(op, validPart(op, emit(op.getSource(), scope), scope), scope);
    // A reduction along several axes is one along each. Threads then meet only once, after all the loops.
    SmallVector<ReduceOp> chain{op};
    while (auto inner = chain.back().getSource().getDefiningOp<ReduceOp>()) {
      if (inner.getKind() != op.getKind() || !inner->hasOneUse() || inner->getBlock() != op->getBlock() ||
          reducesEachPiece(op) || reducesEachPiece(inner))
        break;
      chain.push_back(inner);
    }
    Value like = reducesEachPiece(op) ? op.getResult() : chain.back().getSource();
    Value partial = accumulate(chain, 0, identityFor(op, like, scope), scope);
    for (ReduceOp each : llvm::reverse(chain))
      partial = reducePiece(each, partial, scope);
    return partial;
  }

  /// If the axis is split, `scope` is the body of the loop over it; see Scans.h.
  Value emitOp(ScanOp op, Scope &scope) {
    Axis *axis = axes.at(op.getSource(), op.getAxis());
    Value source = emit(op.getSource(), scope);
    if (!axis)
      return source;
    Value factors = op.getFactors() ? emit(op.getFactors(), scope) : Value();
    SmallVector<int64_t> shape(shapeOf(source));
    shape[op.getAxis()] = 1;
    RankedTensorType slice = axis->isSplit() ? tileType(source).clone(shape) : nullptr;
    Value before = slice ? scope.block->addArgument(slice, op.getLoc()) : Value();
    auto b = builderIn(scope, op);
    auto piece = ScanOp::create(b, source.getType(), slice, op.getKind(), source, factors, before, op.getAxis());
    inheritStatement(op, piece);
    if (slice) {
      b.setInsertionPointToEnd(scope.parent->block);
      scope.running.emplace_back(FullOp::create(b, slice, identityOf(op.getKind(), elementOf(source)), ValueRange()),
                                 piece.getLast());
    }
    return piece.getResult();
  }

  Value emitOp(SortRunsOp op, Scope &scope) {
    Axis *axis = axes.at(op, op.getAxis());
    Value piece = emit(op.getSource(), scope);
    if (axis && op.getExtent())
      piece = cut(piece, op.getAxis(), axis, scalars.lookup(op.getExtent()), Builder(op).getI64IntegerAttr(INT64_MAX),
                  scope, op);
    auto b = builderIn(scope, op);
    return !axis ? piece : SortRunsOp::create(b, piece, op.getAxis(), op.getRun(), nullptr, op.getBitonic());
  }

  Value emitOp(BinaryOp op, Scope &scope) {
    if (MatmulOp product = accumulatedBy(op))
      return emitOp(product, scope, op->getOperand(op.getLhs() == product.getResult()));
    return emitAlike(op, scope);
  }

  /// One scale for each block of an operand's piece, with K last. Those past `depth` are zeros, since a NaN there would
  /// spoil the sum even though its elements are zeros.
  Value emitScales(Value scales, int64_t depthAxis, Value depth, Scope &scope) {
    if (!scales)
      return nullptr;
    auto op = scales.getDefiningOp<LoadOp>();
    Access access = pieceOf(Access(op), op, scope);
    Axis *axis = axes.at(op, depthAxis);
    int64_t along = access.axes[depthAxis], block = access.repeats[depthAxis];
    Value size = indices.constant(block);
    Value blocks = indices.sub(indices.divide(Division::Ceil, depth, size),
                               indices.divide(Division::Floor, offsetOf(axis, &scope), size));
    access.extents[along] = indices.min(access.extents[along], blocks);
    if (!access.isZeroed(along))
      access.zeroedAxes.push_back(along);
    access.axes = {access.axes[1 - depthAxis], along};
    access.repeats = {1, 1};
    auto b = builderIn(scope, op);
    return access.load(b, op.getLoc(), {axes.hardwareType(op).getDimSize(1 - depthAxis), axis->tile / block});
  }

  Value emitOp(MatmulOp op, Scope &scope, Value addend = nullptr) {
    MatmulAxes positions(op);
    Axis *axis = axes.at(op.getA(), positions.aDepth);
    Value depth = scalars.lookup(op.getDepth());
    RankedTensorType whole = axes.hardwareType(op), type = whole.clone(whole.getShape().take_back(2));

    auto operand = [&](Value tile, int64_t position, Scope &inner) {
      Value piece = emit(tile, inner);
      RankedTensorType matrix = tileType(piece).clone(shapeOf(piece).take_back(2));
      piece = builderIn(inner, op).createOrFold<ReshapeOp>(matrix, piece);
      return cut(piece, position - (whole.getRank() - 2), axis, depth, Builder(op).getZeroAttr(elementOf(tile)), inner,
                 op);
    };
    auto step = [&](Scope &inner, function_ref<Value()> makeSum) -> Value {
      Value lhs = operand(op.getA(), positions.aDepth, inner), rhs = operand(op.getB(), positions.bDepth, inner);
      Value scaleA = emitScales(op.getScaleA(), positions.aDepth, depth, inner);
      Value scaleB = emitScales(op.getScaleB(), positions.bDepth, depth, inner);
      Value sum = makeSum();
      auto b = builderIn(inner, op);
      auto piece = MatmulOp::create(b, type, lhs, rhs, sum, nullptr, scaleA, scaleB, op.getATrans(), op.getBTrans(),
                                    op.getTf32(), op.getHintAttr());
      inheritStatement(op, piece);
      return piece;
    };
    auto first = [&] { return addend ? emit(addend, scope) : Value(); };
    Value result;
    if (axis->isSplit()) {
      Value initial = addend ? first()
                             : builderIn(scope, op).createOrFold<FullOp>(type, Builder(op).getZeroAttr(elementOf(op)),
                                                                         ValueRange());
      result = sweep(axis, depth, initial, scope, op,
                     [&](Scope &inner, Value sum) { return step(inner, [&] { return sum; }); });
    } else {
      result = step(scope, first);
    }
    return builderIn(scope, op).createOrFold<ReshapeOp>(whole, result);
  }

  // The user's loops and branches.

  Value emitCarried(Value value, Scope &scope) { return isTile(value) ? emit(value, scope) : scalars.lookup(value); }

  void bind(Value original, Value replacement, Scope &scope) {
    if (isTile(original))
      scope.pieces[original] = replacement;
    else
      scalars.map(original, replacement);
  }

  /// A copy of a loop or a branch that gives only `results`.
  void emitControl(Operation *op, ArrayRef<OpResult> results, Scope &scope) {
    auto loop = dyn_cast<scf::ForOp>(op);
    SmallVector<Value> initial;
    SmallVector<Type> types;
    for (OpResult result : results) {
      types.push_back(isTile(result) ? axes.hardwareType(result) : result.getType());
      if (loop)
        initial.push_back(emitCarried(loop.getTiedLoopInit(result)->get(), scope));
    }
    auto b = builderIn(scope, op);
    Operation *copy;
    if (loop)
      copy =
          scf::ForOp::create(b, scalars.lookup(loop.getLowerBound()), scalars.lookup(loop.getUpperBound()),
                             scalars.lookup(loop.getStep()), initial, [](OpBuilder &, Location, Value, ValueRange) {});
    else
      copy = scf::IfOp::create(b, types, scalars.lookup(op->getOperand(0)), true, !op->getRegion(1).empty());
    copy->setDiscardableAttrs(op->getDiscardableAttrDictionary());

    for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
      if (from.empty())
        continue;
      Scope inner{&scope, &to.front(), &from.front()};
      if (loop) {
        scalars.map(loop.getInductionVar(), to.getArgument(0));
        for (auto [result, argument] : llvm::zip(results, to.getArguments().drop_front()))
          bind(loop.getRegionIterArg(result.getResultNumber()), argument, inner);
      }
      emitStatements(inner);
      auto yielded = llvm::map_to_vector<4>(results, [&](OpResult result) {
        return emitCarried(from.front().getTerminator()->getOperand(result.getResultNumber()), inner);
      });
      b.setInsertionPointToEnd(inner.block);
      scf::YieldOp::create(b, yielded);
    }
    finish(copy, scope);
    for (auto [result, replacement] : llvm::zip(results, copy->getResults()))
      bind(result, replacement, scope);
  }

  const Axes &axes;
  ScannedAxes scannedAxes;
  IndexBuilder indices;
  /// The newest copy of each value that is not a tile.
  IRMapping scalars;
};

} // namespace

void emitTiled(KernelOp kernel, const Axes &axes) {
  ScannedAxes scannedAxes;
  findScannedAxes(kernel, axes, scannedAxes);
  OwningOpRef<KernelOp> original = cast<KernelOp>(kernel->cloneWithoutRegions());
  original->getRegion().takeBody(kernel.getRegion());
  Scope top{nullptr, &kernel.getRegion().emplaceBlock(), original->getBody()};
  TiledEmitter(kernel, axes, std::move(scannedAxes)).emitStatements(top);
}

} // namespace tilec
