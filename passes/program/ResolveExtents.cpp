// Valid extents.
//
// A tile's valid box has a start and an end along each axis. The end is a minimum of simple terms: the size, the room
// left in a tensor, a `valid` operand, or a `tile.guard` that is 0 when some offset is out of range. The start is 0
// unless an offset may be negative. Boxes flow forward through the ops, and are consumed by the few that could let
// padding out: stores, reductions, matmuls and `fill_padding`. Everything else computes on padding freely, so no other
// op pays for a ragged edge.
#include "core/Limits.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"
#include "passes/program/CarriedBoxes.h"
#include "passes/program/Recompute.h"
#include "passes/program/Sorts.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

using tile::core::kMaxElements;

bool isOfTheProgramLevel(Operation *op) {
  auto isOfTheProgram = [](Type type) {
    auto tile = dyn_cast<RankedTensorType>(type);
    return tile ? !tile.getEncoding() : !isa<BufferType, RingType, TokenType>(type);
  };
  return !isa<LoadOp, StoreOp, MaskOp, SliceOp, SortRunsOp, MeetOp, ArriveOp, LaunchOp, BarrierOp, ConvertLayoutOp,
              JoinOp, PinOp, TriangleOp, TakeTurnOp, PassTurnOp, GroupOp, DealOp, SumGroupsOp, WarpMaxOp>(op) &&
         llvm::all_of(op->getResultTypes(), isOfTheProgram);
}

class ExtentResolver {
public:
  ExtentResolver(KernelOp kernel, const Target &target)
      : kernel(kernel), target(target), indices(kernel), b(kernel.getLoc(), kernel.getContext()) {}

  LogicalResult run() {
    if (failed(resolveBlock(*kernel.getBody())) || failed(simplifyIndices(kernel, target)))
      return failure();
    // In a loop, the start of a carried tile was not known yet.
    for (MaskOp mask : startMasks)
      if (llvm::none_of(mask.getStartsByAxis(), [](Value start) { return start != nullptr; })) {
        mask.replaceAllUsesWith(mask.getSource());
        mask.erase();
      }
    if (carried.hasCopied())
      removeUnused(kernel.getRegion());
    return success();
  }

private:
  LogicalResult resolveBlock(Block &block) {
    // Index ops move as they are rebuilt, so the list is taken first.
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (failed(resolveOp(op)))
        return failure();
    }
    return success();
  }

  LogicalResult resolveOp(Operation *op) {
    if (!isOfTheProgramLevel(op))
      return op->emitOpError("is not of the program level");
    if (IndexBuilder::isMovable(op)) {
      indices.simplify(op);
      return success();
    }
    if (op->hasTrait<Pointwise>())
      return resolvePointwise(op);
    if (isa<FullOp, SplatOp, IotaOp, ArgumentOp, TemporaryOp, ReshapeTensorOp>(op) && failed(limitSizes(op)))
      return failure();
    if (isa<FullOp, SplatOp, IotaOp>(op))
      boxes[op->getResult(0)] = wholeBox(allSizesOf(indices, op->getResult(0)));
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<ViewOp, AssembleOp, FillPaddingOp, ExtentOp, ReadOp, GatherOp, TransposeOp, ReshapeOp, ReduceOp, MatmulOp,
              ScanOp, ArgsortOp, ScaledMatmulOp, ReshapeTensorOp, RequireOp>([&](auto typed) { return resolve(typed); })
        .Case<scf::ForOp, scf::IfOp>(
            [&](auto control) { return carried.resolve(control, [&](Block &block) { return resolveBlock(block); }); })
        .Default(success());
  }

  /// Sizes take part in sums with offsets, which must not wrap.
  LogicalResult limitSize(Location loc, Value size) {
    if (rangeOf(size).isWithin(2 * kMaxElements))
      return success();
    return failure(
        failed(indices.require(loc, indices.constant(-kMaxElements), size, "a size cannot be below -2^54",
                               /*atMost=*/true)) ||
        failed(indices.require(loc, size, indices.constant(kMaxElements), "a size cannot pass 2^54", /*atMost=*/true)));
  }

  LogicalResult limitSizes(Operation *op) {
    Value result = op->getResult(0);
    for (Value size : isTile(result) ? dynamicSizesOf(indices, result) : SmallVector<Value>(sizesOf(result)))
      if (failed(limitSize(op->getLoc(), size)))
        return failure();
    return success();
  }

  Box boxOf(Value tile) { return boxes.lookup(tile); }
  Box wholeBox(ValueRange sizes) {
    return llvm::map_to_vector<4>(sizes, [&](Value size) { return Span{zero, size}; });
  }
  Value size(Value tile, int64_t axis) { return sizeOf(indices, tile, axis); }
  Span meet(Span lhs, Span rhs) { return {indices.max(lhs.start, rhs.start), indices.min(lhs.end, rhs.end)}; }
  Value lengthOf(Span span) { return indices.max(indices.sub(span.end, span.start), zero); }
  /// The end of an axis along which a tile with this span on a unit axis is repeated.
  Value repeated(Span span) { return indices.guard(span.start, span.end); }
  /// Unlimited if a position is in a span, and otherwise 0.
  Value guardWithin(Value position, Span span) {
    Value belowEnd = indices.guard(position, span.end);
    return span.start == zero
               ? belowEnd
               : indices.min(belowEnd, indices.guard(indices.sub(indices.saturate(position), span.start), span.end));
  }
  /// A span as a tile at a saturated offset sees it. The end may be negative.
  Span seenFrom(Value offset, Span span) {
    Value start = indices.max(indices.sub(span.start, offset), zero);
    return {indices.min(start, indices.constant(2 * kMaxElements)), indices.sub(span.end, offset)};
  }

  /// Replaces the elements before `start` along an axis.
  void maskBefore(OpOperand &use, int64_t axis, Value start, TypedAttr value) {
    if (start == zero)
      return;
    SmallVector<Value> starts(shapeOf(use.get()).size()), extents(starts.size(), indices.unlimited());
    starts[axis] = start;
    auto mask = MaskOp::create(b, use.get(), extents, value, starts);
    startMasks.push_back(mask);
    use.set(mask);
  }

  LogicalResult replace(Operation *op, Value replacement, const Box &box = {}) {
    op->getResult(0).replaceAllUsesWith(replacement);
    boxes.erase(op->getResult(0));
    op->erase();
    if (isTile(replacement))
      boxes[replacement] = box;
    return success();
  }

  LoadOp load(const Access &access, ArrayRef<int64_t> shape, ArrayRef<Value> sizes) {
    SmallVector<Value> dynamic;
    for (auto [declared, actual] : llvm::zip(shape, sizes))
      if (ShapedType::isDynamic(declared))
        dynamic.push_back(actual);
    return access.load(b, b.getLoc(), shape, dynamic);
  }

  /// Cuts one span of a result, whose size there is `resultSize`, by an operand that broadcasts to it.
  LogicalResult intersect(Span &span, int64_t declaredSize, Value resultSize, Value operand, int64_t axis) {
    if (shapeOf(operand)[axis] == 1 && declaredSize != 1) {
      span.end = indices.min(span.end, repeated(boxOf(operand)[axis]));
      return success();
    }
    span = meet(span, boxOf(operand)[axis]);
    return indices.require(b.getLoc(), resultSize, size(operand, axis),
                           "tiles that are combined must agree in size along axis " + Twine(axis));
  }

  LogicalResult resolvePointwise(Operation *op) {
    Value result = op->getResult(0);
    SmallVector<Value> sizes = allSizesOf(indices, result);
    Box box = wholeBox(sizes);
    for (Value operand : op->getOperands())
      for (size_t axis = 0; axis < shapeOf(operand).size(); ++axis)
        if (failed(intersect(box[axis], shapeOf(result)[axis], sizes[axis], operand, axis)))
          return failure();
    // A selection between equals is there to cut the box, or to repeat a tile along a named size.
    if (isa<WhereOp>(op) && op->getOperand(1) == op->getOperand(2) && op->getOperand(1).getType() == result.getType())
      return replace(op, BroadcastOp::create(b, result.getType(), op->getOperand(1)), box);
    boxes[result] = box;
    return success();
  }

  LogicalResult resolve(ViewOp op) {
    Value source = op.getSource(), inRange = indices.unlimited();
    ArrayRef<int64_t> shape = shapeOf(op);
    Box limits = isTile(source) ? boxOf(source) : wholeBox(sizesOf(source)), spans;
    SmallVector<Value> sizes;
    size_t dropped = limits.size() - shape.size();
    for (Value named : op.getSizes())
      if (failed(indices.require(op.getLoc(), zero, named, "the size of a view cannot be negative", /*atMost=*/true)) ||
          failed(limitSize(op.getLoc(), named)))
        return failure();
    for (auto [axis, offset, limit] : llvm::enumerate(op.getOffsets(), limits)) {
      if (axis < dropped) {
        spans.push_back({zero, guardWithin(offset, limit)});
        inRange = indices.min(inRange, spans.back().end);
        continue;
      }
      int64_t declared = shape[axis - dropped];
      sizes.push_back(ShapedType::isStatic(declared) ? indices.constant(declared)
                      : !op.getSizes().empty()       ? op.getSizes()[op.getType().getDynamicDimIndex(axis - dropped)]
                      : isTile(source)               ? size(source, axis)
                                                     : limit.end);
      Span span = seenFrom(indices.saturate(offset), limit);
      Value uncut = indices.min(sizes.back(), span.end);
      Value end = op.getValid().empty() ? uncut : indices.min(uncut, op.getValid()[axis - dropped]);
      spans.push_back({span.start, indices.max(end, zero)});
      if (end != uncut && !isHostIndex(end))
        carried.noteExplicitCut(spans.back().end);
    }
    Box box(ArrayRef(spans).drop_front(dropped));
    if (!box.empty())
      box[0].end = indices.min(box[0].end, inRange);

    bool isUnmoved = llvm::all_of(op.getOffsets(), [&](Value at) { return at == zero; });
    if (source.getType() == op.getType() && op.getSizes().empty() && (isUnmoved || source.getDefiningOp<FullOp>()) &&
        !source.getDefiningOp<LoadOp>())
      return replace(op, BroadcastOp::create(b, op.getType(), source), box);
    Access access = isTile(source) ? addressable(indices, source, op) : wholeOf(indices, source);
    for (auto [axis, offset, span] : llvm::zip(access.axes, op.getOffsets(), spans)) {
      Value place = indices.add(IndexBuilder::unsaturated(access.offsets[axis]), offset);
      access.offsets[axis] = &axis < access.axes.begin() + dropped ? place : indices.saturate(place);
      access.starts[axis] = span.start;
      access.extents[axis] = span.end;
    }
    access.axes.erase(access.axes.begin(), access.axes.begin() + dropped);
    access.repeats.resize(shape.size());
    return replace(op, load(access, shape, sizes), box);
  }

  LogicalResult resolve(AssembleOp op) {
    Value source = op.getSource();
    Box box = boxOf(source), written = box;
    SmallVector<Value> sizes = allSizesOf(indices, source);
    Access access = wholeOf(indices, op.getTensor());
    access.fetches = op.getBefore() && !op.getBefore().use_empty();
    size_t dropped = access.axes.size() - box.size();
    access.offsets = op.getOffsets();
    access.combiner = op.getCombiner();
    access.axes.erase(access.axes.begin(), access.axes.begin() + dropped);
    access.repeats.resize(box.size());
    if (Value positions = op.getIndices()) {
      int64_t axis = op.getAxis();
      for (size_t each = 0; each < box.size(); ++each)
        if (failed(intersect(box[each], shapeOf(source)[each], sizes[each], positions, each)))
          return failure();
      written = box;
      access.indexedAxis = std::exchange(access.axes[axis], -1);
      // Any index may make up for an offset however far below zero.
      if (Value &offset = access.offsets[access.indexedAxis]; !provablyAtMost(-kMaxElements, offset))
        positions = offsetIndices(positions, std::exchange(offset, zero));
      access.indices = maskedIndices(positions, source, axis, box[axis]);
      box[axis] = {zero, indices.unlimited()};
    }
    for (auto [axis, offset, start, extent] : llvm::enumerate(access.offsets, access.starts, access.extents)) {
      if (axis < dropped) {
        extent = indices.guard(offset, extent);
        continue;
      }
      offset = indices.saturate(offset);
      Span span = meet(box[axis - dropped], seenFrom(offset, {zero, extent}));
      start = span.start;
      extent = span.end;
    }
    StoreOp store = access.store(b, b.getLoc(), source, op.getAdd());
    store.setHintAttr(op.getHintAttr());
    if (!access.fetches) {
      op.erase();
      return success();
    }
    // Any other tile may be computed several times.
    Access kept = temporaryFor(b, indices, source);
    kept.store(b, b.getLoc(), store.getBefore());
    return replace(op, load(kept, shapeOf(source), sizes), written);
  }

  /// A scatter's indices plus an offset. One that is negative stays so, and so is a sum that wraps.
  Value offsetIndices(Value positions, Value offset) {
    RankedTensorType type = tileType(positions);
    Value isNegative = CompareOp::create(b, type.clone(b.getI1Type()), Relation::Lt, positions, splat(zero));
    Value sum = BinaryOp::create(b, type, BinaryKind::Add, positions, splat(offset));
    return WhereOp::create(b, type, isNegative, positions, sum);
  }

  /// A scatter's indices at the source's size along `axis`, and -1 outside the span.
  Value maskedIndices(Value positions, Value source, int64_t axis, Span span) {
    SmallVector<int64_t> line(shapeOf(source).size(), 1), shape(shapeOf(positions));
    if (shape[axis] == 1) {
      line[axis] = shape[axis] = shapeOf(source)[axis];
      SmallVector<Value> sizes(ShapedType::isDynamic(line[axis]), size(source, axis));
      Value zeros = FullOp::create(b, tileType(positions).clone(line), b.getI64IntegerAttr(0), sizes);
      positions = BinaryOp::create(b, tileType(positions).clone(shape), BinaryKind::Add, positions, zeros);
    }
    SmallVector<Value> starts(shape.size()), extents(shape.size(), indices.unlimited());
    starts[axis] = span.start;
    extents[axis] = span.end;
    return MaskOp::create(b, positions, extents, b.getI64IntegerAttr(-1), starts);
  }

  LogicalResult resolve(FillPaddingOp op) {
    SmallVector<Value> sizes = allSizesOf(indices, op.getSource()), starts, extents;
    for (auto [span, whole] : llvm::zip(boxOf(op.getSource()), sizes)) {
      starts.push_back(span.start);
      extents.push_back(span.end == whole ? indices.unlimited() : span.end);
    }
    return replace(op, MaskOp::create(b, op.getSource(), extents, op.getValue(), starts), wholeBox(sizes));
  }

  LogicalResult resolve(ExtentOp op) {
    Span span = boxOf(op.getSource())[op.getAxis()];
    return replace(op, op.getStart()   ? indices.min(span.start, repeated(span))
                       : op.getValid() ? lengthOf(span)
                                       : size(op.getSource(), op.getAxis()));
  }

  LogicalResult resolve(ReadOp op) {
    Value source = op.getSource(), inRange = indices.unlimited();
    if (!isTile(source))
      return success();
    for (auto [position, span] : llvm::zip(op.getIndices(), boxOf(source)))
      inRange = indices.min(inRange, guardWithin(position, span));
    Value element;
    if (auto splat = source.getDefiningOp<SplatOp>()) {
      element = splat.getValue();
    } else {
      Access access = addressable(indices, source, op, /*alongUnitAxes=*/false);
      for (auto [axis, position] : llvm::zip(access.axes, op.getIndices()))
        if (axis >= 0)
          access.offsets[axis] = indices.add(access.offsets[axis], position);
      element = ReadOp::create(b, access.tensor, access.offsets);
    }
    Value found = b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, inRange, zero);
    return replace(op, b.createOrFold<arith::SelectOp>(found, element, zero));
  }

  LogicalResult resolve(GatherOp op) {
    Value source = op.getSource(), positions = op.getIndices();
    SmallVector<Value> sizes;
    Box box;
    for (auto [axis, declared] : llvm::enumerate(shapeOf(op))) {
      bool picked = axis == op.getAxis();
      sizes.push_back(ShapedType::isStatic(declared)
                          ? indices.constant(declared)
                          : size(ShapedType::isDynamic(shapeOf(positions)[axis]) ? positions : source, axis));
      box.push_back({zero, sizes.back()});
      if (failed(intersect(box.back(), declared, sizes.back(), positions, axis)) ||
          (!picked && failed(intersect(box.back(), declared, sizes.back(), source, axis))))
        return failure();
    }
    Span span = boxOf(source)[op.getAxis()];
    if (Value recomputed = recomputeGathered(indices, op, span))
      return replace(op, source.getDefiningOp<LoadOp>() ? recomputed : zeroOutside(span, positions, recomputed), box);
    Access access = addressable(indices, source, op, /*alongUnitAxes=*/shapeOf(source)[op.getAxis()] == 1);
    access.indexedAxis = access.axes[op.getAxis()];
    access.starts[access.indexedAxis] = span.start;
    access.extents[access.indexedAxis] = span.end;
    for (auto [axis, along] : llvm::enumerate(access.axes))
      if (axis == op.getAxis() || shapeOf(source)[axis] == 1)
        along = -1;
    access.indices = positions;
    return replace(op, load(access, shapeOf(op), sizes), box);
  }

  Value splat(Value index) {
    return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
  }

  Value zeroOutside(Span span, Value positions, Value tile) {
    RankedTensorType type = tileType(positions).clone(b.getI1Type());
    Value hasStarted = CompareOp::create(b, type, Relation::Ge, positions, splat(span.start));
    Value hasNotEnded = CompareOp::create(b, type, Relation::Lt, positions, splat(span.end));
    Value isInside = BinaryOp::create(b, type, BinaryKind::And, hasStarted, hasNotEnded);
    Value zeros =
        FullOp::create(b, RankedTensorType::get({}, elementOf(tile)), zeroBitsOf(elementOf(tile)), ValueRange());
    return WhereOp::create(b, tile.getType(), isInside, tile, zeros);
  }

  /// E8M0 has no zero.
  TypedAttr zeroBitsOf(Type element) {
    auto real = dyn_cast<FloatType>(element);
    return real ? b.getFloatAttr(real, APFloat(real.getFloatSemantics(), APInt(real.getWidth(), 0)))
                : b.getZeroAttr(element);
  }

  /// A transpose, or a reshape of unit axes. One of a load becomes a load, so that it stays addressable.
  LogicalResult resolveRearrangement(Operation *op) {
    Value source = op->getOperand(0), result = op->getResult(0);
    SmallVector<int64_t> sourceAxes = sourceAxesOf(op);
    Box sourceBox = boxOf(source), box;
    for (int64_t axis : sourceAxes)
      box.push_back(axis < 0 ? Span{zero, indices.constant(1)} : sourceBox[axis]);
    for (auto [axis, span] : llvm::enumerate(sourceBox))
      if (!llvm::is_contained(sourceAxes, axis))
        box[0].end = indices.min(box[0].end, repeated(span));
    auto original = source.getDefiningOp<LoadOp>();
    if (original && !original.getIndices() && !isWrittenBetween(original.getTensor(), original, op))
      return replace(op, load(rearranged(original, sourceAxes), shapeOf(result), allSizesOf(indices, result)), box);
    boxes[result] = box;
    return success();
  }

  LogicalResult resolve(TransposeOp op) { return resolveRearrangement(op); }

  LogicalResult resolve(ReshapeOp op) {
    if (op.changesOnlyUnitAxes())
      return resolveRearrangement(op);
    ArrayRef<int64_t> from = shapeOf(op.getSource()), to = shapeOf(op);
    SmallVector<Value> sizes = allSizesOf(indices, op);
    Box sourceBox = boxOf(op.getSource()), box = wholeBox(sizes);
    // Each axis that stays as it is, in the source and in the result.
    SmallVector<std::pair<int64_t, int64_t>> kept;
    for (ReshapeRun run : reshapeRuns(from, to)) {
      if (run.sourceEnd - run.sourceBegin == 1 && run.resultEnd - run.resultBegin == 1) {
        kept.emplace_back(run.sourceBegin, run.resultBegin);
        box[run.resultBegin] = sourceBox[run.sourceBegin];
        continue;
      }
      // The first stretch of valid elements, in row-major order.
      Value first = zero, length = indices.constant(1);
      int64_t slice = 1;
      for (int64_t axis = run.sourceEnd - 1; axis >= run.sourceBegin; slice *= from[axis--]) {
        Span span = sourceBox[axis];
        Value stride = indices.constant(slice);
        first = indices.add(first, indices.mul(indices.min(span.start, indices.constant(from[axis])), stride));
        // Whole slices run on into each other; a ragged one ends the stretch.
        Value whole = indices.guard(indices.constant(slice - 1), length);
        length =
            indices.max(indices.min(indices.mul(lengthOf(span), stride), whole), indices.min(length, repeated(span)));
      }
      Value stride = indices.constant(slice / to[run.resultBegin]);
      Value end = indices.divide(Division::Floor, indices.add(first, length), stride);
      box[run.resultBegin] = {indices.divide(Division::Ceil, first, stride), indices.min(end, sizes[run.resultBegin])};
    }
    if (Value recomputed = recomputeReshaped(indices, op))
      return replace(op, recomputed, box);
    Access staged = temporaryFor(b, indices, op.getSource());
    Access reshaped = wholeOf(
        indices, ReshapeTensorOp::create(b, GlobalType::get(b.getContext(), to, elementOf(op)), staged.tensor, sizes));
    // Padding along those need not be computed, so a view that has few valid rows costs only those.
    for (auto [before, after] : kept)
      staged.extents[before] = reshaped.extents[after] = indices.min(staged.extents[before], box[after].end);
    staged.store(b, b.getLoc(), op.getSource());
    return replace(op, load(reshaped, to, sizes), box);
  }

  LogicalResult resolve(ReshapeTensorOp op) {
    return indices.require(op.getLoc(), indices.product(op.getSizes()), indices.product(sizesOf(op.getSource())),
                           "a reshape cannot have more elements than its source", /*atMost=*/true);
  }

  LogicalResult resolve(RequireOp op) {
    if (op->getParentOp() == kernel)
      return success();
    LogicalResult possible = indices.require(op.getLoc(), op.getLhs(), op.getRhs(), op.getWhat(), op.getAtMost());
    op.erase();
    return possible;
  }

  LogicalResult resolve(ReduceOp op) {
    Box box = boxOf(op.getSource());
    Span span = std::exchange(box[op.getAxis()], {zero, indices.constant(1)});
    maskBefore(op.getSourceMutable(), op.getAxis(), span.start, identityOf(op.getKind(), elementOf(op)));
    op.getExtentMutable().assign(span.end);
    boxes[op] = box;
    return success();
  }

  /// Padding at the end reaches no valid element, and factors at the start multiply only zeros.
  LogicalResult resolve(ScanOp op) {
    if (op.getInitial())
      return op.emitOpError("takes no initial value at the program level");
    Box box = boxOf(op.getSource());
    for (size_t axis = 0; op.getFactors() && axis < box.size(); ++axis)
      if (failed(
              intersect(box[axis], shapeOf(op.getSource())[axis], size(op.getSource(), axis), op.getFactors(), axis)))
        return failure();
    maskBefore(op.getSourceMutable(), op.getAxis(), box[op.getAxis()].start,
               identityOf(op.getKind(), elementOf(op.getSource())));
    boxes[op.getResult()] = box;
    return success();
  }

  LogicalResult resolve(ArgsortOp op) {
    auto [positions, box] = emitArgsort(indices, op, boxOf(op.getKeys()), target);
    return replace(op, positions, box);
  }

  /// Gives the span of K that is valid in both operands.
  template <typename OpType> FailureOr<Span> resolveProduct(OpType op) {
    MatmulAxes axes(op);
    Value lhs = op.getA(), rhs = op.getB();
    Box box;
    for (auto [axis, declared] : llvm::enumerate(shapeOf(op).drop_back(2))) {
      Value whole = size(op, axis);
      box.push_back({zero, whole});
      if (failed(intersect(box.back(), declared, whole, lhs, axis)) ||
          failed(intersect(box.back(), declared, whole, rhs, axis)))
        return failure();
    }
    box.append({boxOf(lhs)[axes.aRow], boxOf(rhs)[axes.bColumn]});
    boxes[op] = box;
    if (failed(indices.require(op.getLoc(), size(lhs, axes.aDepth), size(rhs, axes.bDepth),
                               "the operands of a matmul must agree in K")))
      return failure();
    return meet(boxOf(lhs)[axes.aDepth], boxOf(rhs)[axes.bDepth]);
  }

  template <typename OpType> void sumOver(OpType op, Span depth) {
    MatmulAxes axes(op);
    maskBefore(op.getAMutable(), axes.aDepth, depth.start, b.getZeroAttr(elementOf(op.getA())));
    maskBefore(op.getBMutable(), axes.bDepth, depth.start, b.getZeroAttr(elementOf(op.getB())));
    op.getDepthMutable().assign(depth.end);
  }

  LogicalResult resolve(MatmulOp op) {
    if (op.getScaleA())
      return op.emitOpError("takes no scales at the program level; use tile.scaled_mm");
    if (op.getAccumulator())
      return op.emitOpError("takes no accumulator at the program level");
    FailureOr<Span> depth = resolveProduct(op);
    if (succeeded(depth))
      sumOver(op, *depth);
    return depth;
  }

  LogicalResult resolve(ScaledMatmulOp op) {
    FailureOr<Span> depth = resolveProduct(op);
    if (failed(depth))
      return failure();
    Value wholeDepth = size(op.getA(), MatmulAxes(op).aDepth);
    auto blockOf = [&](Value scale) { return indices.constant(scaleBlockOf(elementOf(scale))); };
    for (auto [axis, scale] : llvm::enumerate(std::array<Value, 2>{op.getScaleA(), op.getScaleB()})) {
      if (!scale)
        continue;
      std::string name = axis == 0 ? "scale_a" : "scale_b";
      Value blocks = indices.divide(Division::Ceil, wholeDepth, blockOf(scale));
      if (failed(indices.require(op.getLoc(), size(scale, 0), size(op, axis),
                                 name + " needs a row for each of its operand's")) ||
          failed(indices.require(op.getLoc(), blocks, size(scale, 1), name + " needs a column for each block of K",
                                 /*atMost=*/true)))
        return failure();
      Span lines = meet(boxOf(op)[axis], boxOf(scale)[0]), columns = boxOf(scale)[1];
      boxes[op][axis] = lines;
      *depth = meet(*depth, {indices.mul(indices.min(columns.start, blocks), blockOf(scale)),
                             indices.mul(columns.end, blockOf(scale))});
    }
    // If nothing is left, the block that the end falls in must not count either.
    if (depth->start != zero)
      depth->end = indices.min(depth->end, repeated(*depth));
    // A NaN among the scales of the blocks that are left out would spoil the sum, though their elements are zeros.
    for (OpOperand &scale : op->getOpOperands().drop_front(2))
      if (isTile(scale.get()))
        maskBefore(scale, 1, indices.divide(Division::Floor, depth->start, blockOf(scale.get())),
                   b.getFloatAttr(elementOf(scale.get()), 1));
    sumOver(op, *depth);
    return success();
  }

  KernelOp kernel;
  const Target &target;
  IndexBuilder indices;
  ImplicitLocOpBuilder b;
  Value zero = indices.constant(0);
  DenseMap<Value, Box> boxes;
  CarriedBoxes carried{indices, boxes};
  SmallVector<MaskOp> startMasks;
};

} // namespace

LogicalResult resolveExtents(KernelOp kernel, const Target &target) { return ExtentResolver(kernel, target).run(); }

} // namespace tilec
