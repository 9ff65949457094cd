// Valid extents.
//
// A tile's valid box is one index for each axis, between 0 and the tile's size. Each is a minimum of simple terms: the
// size, the room left in a tensor, a `valid` operand, or a `tile.guard` that is 0 when some offset is out of range.
// Boxes flow forward through the ops, and are consumed by the few that could let padding out: stores, reductions,
// matmuls and `fill_padding`. Everything else computes on padding freely, so no other op pays for a ragged edge.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tilec {
namespace {

using Box = SmallVector<Value, 4>;
using Terms = llvm::SmallSetVector<Value, 8>;

bool isOfTheProgramLevel(Operation *op) {
  return !isa<LoadOp, StoreOp, MaskOp, LaunchOp, BarrierOp>(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<BufferType, ChannelType>);
}

class ExtentResolver {
public:
  explicit ExtentResolver(KernelOp kernel) : indices(kernel), b(kernel.getLoc(), kernel.getContext()) {}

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

private:
  LogicalResult resolveOp(Operation *op) {
    if (!isOfTheProgramLevel(op))
      return op->emitOpError("is not of the program level");
    if (IndexBuilder::isMovable(op)) {
      indices.simplify(op);
      return success();
    }
    if (op->hasTrait<Pointwise>())
      return resolvePointwise(op);
    if (isa<FullOp, SplatOp, IotaOp>(op))
      boxes[op->getResult(0)] = allSizesOf(indices, op->getResult(0));
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<ViewOp, AssembleOp, FillPaddingOp, ExtentOp, ReadOp, GatherOp, TransposeOp, ReshapeOp, ReduceOp, MatmulOp,
              ScaledMatmulOp, ReshapeTensorOp, scf::ForOp, scf::IfOp>([&](auto typed) { return resolve(typed); })
        .Default(success());
  }

  Box boxOf(Value tile) { return boxes.lookup(tile); }
  Value size(Value tile, int64_t axis) { return sizeOf(indices, tile, axis); }
  /// The extent of an axis along which a tile with this extent on a unit axis is repeated.
  Value repeated(Value extent) { return indices.guard(indices.constant(0), extent); }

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

  /// Cuts one extent of a result, whose size there is `resultSize`, by an operand that broadcasts to it.
  LogicalResult intersect(Value &extent, int64_t declaredSize, Value resultSize, Value operand, int64_t axis) {
    if (shapeOf(operand)[axis] == 1 && declaredSize != 1) {
      extent = indices.min(extent, repeated(boxOf(operand)[axis]));
      return success();
    }
    extent = indices.min(extent, boxOf(operand)[axis]);
    return indices.require(b.getLoc(), resultSize, size(operand, axis),
                           "tiles that are combined must agree in size along axis " + Twine(axis));
  }

  LogicalResult resolvePointwise(Operation *op) {
    Value result = op->getResult(0);
    Box sizes = allSizesOf(indices, result), box = sizes;
    for (Value operand : op->getOperands())
      for (size_t axis = 0; axis < shapeOf(operand).size(); ++axis)
        if (failed(intersect(box[axis], shapeOf(result)[axis], sizes[axis], operand, axis)))
          return failure();
    boxes[result] = box;
    return success();
  }

  LogicalResult resolve(ViewOp op) {
    Value source = op.getSource(), zero = indices.constant(0);
    ArrayRef<int64_t> shape = shapeOf(op);
    Box limits = isTile(source) ? boxOf(source) : Box(sizesOf(source)), sizes, extents;
    size_t dropped = limits.size() - shape.size();
    Value inRange = indices.unlimited();
    for (auto [axis, offset, limit] : llvm::enumerate(op.getOffsets(), limits)) {
      if (axis < dropped) {
        extents.push_back(indices.guard(offset, limit));
        inRange = indices.min(inRange, extents.back());
        continue;
      }
      int64_t declared = shape[axis - dropped];
      sizes.push_back(ShapedType::isStatic(declared) ? indices.constant(declared)
                      : isTile(source)               ? size(source, axis)
                                                     : limit);
      Value extent = indices.min(sizes.back(), indices.sub(limit, offset));
      if (!provablyAtMost(0, offset))
        extent = indices.min(extent, indices.guard(offset, limit));
      if (!op.getValid().empty())
        extent = indices.min(extent, op.getValid()[axis - dropped]);
      extents.push_back(indices.max(extent, zero));
    }
    Box box(ArrayRef(extents).drop_front(dropped));
    if (!box.empty())
      box[0] = indices.min(box[0], inRange);

    if (source.getType() == op.getType() && llvm::all_of(op.getOffsets(), [&](Value at) { return at == zero; }) &&
        !source.getDefiningOp<LoadOp>())
      return replace(op, BroadcastOp::create(b, op.getType(), source), box);
    Access access = isTile(source) ? addressable(indices, source, op) : wholeOf(indices, source);
    for (auto [axis, offset, extent] : llvm::zip(access.axes, op.getOffsets(), extents)) {
      access.offsets[axis] = indices.add(access.offsets[axis], offset);
      access.extents[axis] = extent;
    }
    access.axes.erase(access.axes.begin(), access.axes.begin() + dropped);
    access.repeats.resize(shape.size());
    return replace(op, load(access, shape, sizes), box);
  }

  LogicalResult resolve(AssembleOp op) {
    Value source = op.getSource();
    Box box = boxOf(source), sizes = allSizesOf(indices, source);
    Access access = wholeOf(indices, op.getTensor());
    size_t dropped = access.axes.size() - box.size();
    access.offsets = op.getOffsets();
    access.axes.erase(access.axes.begin(), access.axes.begin() + dropped);
    access.repeats.resize(box.size());
    if (Value positions = op.getIndices()) {
      int64_t axis = op.getAxis();
      for (size_t each = 0; each < box.size(); ++each)
        if (failed(intersect(box[each], shapeOf(source)[each], sizes[each], positions, each)))
          return failure();
      access.indices = maskedIndices(positions, source, axis, box[axis]);
      access.indexedAxis = std::exchange(access.axes[axis], -1);
      box[axis] = indices.unlimited();
    }
    for (auto [axis, offset, extent] : llvm::enumerate(access.offsets, access.extents)) {
      if (axis < dropped) {
        extent = indices.guard(offset, extent);
        continue;
      }
      extent = indices.min(box[axis - dropped], indices.sub(extent, offset));
      if (!provablyAtMost(0, offset))
        access.strictAxes.push_back(axis);
    }
    access.store(b, b.getLoc(), source, op.getAdd()).setHintAttr(op.getHintAttr());
    op.erase();
    return success();
  }

  /// A scatter's indices at the source's size along `axis`, and -1 from `extent` on.
  Value maskedIndices(Value positions, Value source, int64_t axis, Value extent) {
    SmallVector<int64_t> line(shapeOf(source).size(), 1), shape(shapeOf(positions));
    if (shape[axis] == 1) {
      line[axis] = shape[axis] = shapeOf(source)[axis];
      SmallVector<Value> sizes(ShapedType::isDynamic(line[axis]), size(source, axis));
      Value zeros = FullOp::create(b, tileType(positions).clone(line), b.getI64IntegerAttr(0), sizes);
      positions = BinaryOp::create(b, tileType(positions).clone(shape), BinaryKind::Add, positions, zeros);
    }
    Box extents(shape.size(), indices.unlimited());
    extents[axis] = extent;
    return MaskOp::create(b, positions, extents, b.getI64IntegerAttr(-1));
  }

  LogicalResult resolve(FillPaddingOp op) {
    Box sizes = allSizesOf(indices, op.getSource()), extents = boxOf(op.getSource());
    for (auto [extent, whole] : llvm::zip(extents, sizes))
      if (extent == whole)
        extent = indices.unlimited();
    return replace(op, MaskOp::create(b, op.getSource(), extents, op.getValue()), sizes);
  }

  LogicalResult resolve(ExtentOp op) {
    return replace(op, op.getValid() ? boxOf(op.getSource())[op.getAxis()] : size(op.getSource(), op.getAxis()));
  }

  LogicalResult resolve(ReadOp op) {
    Value source = op.getSource(), inRange = indices.unlimited(), zero = indices.constant(0);
    if (!isTile(source))
      return success();
    for (auto [position, extent] : llvm::zip(op.getIndices(), boxOf(source)))
      inRange = indices.min(inRange, indices.guard(position, extent));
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
    Access access = addressable(indices, source, op, /*alongUnitAxes=*/shapeOf(source)[op.getAxis()] == 1);
    Box sizes, box;
    for (auto [axis, declared] : llvm::enumerate(shapeOf(op))) {
      bool picked = axis == op.getAxis();
      sizes.push_back(ShapedType::isStatic(declared)
                          ? indices.constant(declared)
                          : size(ShapedType::isDynamic(shapeOf(positions)[axis]) ? positions : source, axis));
      box.push_back(sizes.back());
      if (failed(intersect(box.back(), declared, sizes.back(), positions, axis)) ||
          (!picked && failed(intersect(box.back(), declared, sizes.back(), source, axis))))
        return failure();
      if (picked) {
        access.indexedAxis = access.axes[axis];
        access.extents[access.indexedAxis] = boxOf(source)[axis];
      }
      if (picked || shapeOf(source)[axis] == 1)
        access.axes[axis] = -1;
    }
    access.indices = positions;
    return replace(op, load(access, shapeOf(op), sizes), box);
  }

  /// A transpose, or a reshape of unit axes. One of a load becomes a load, so that it stays addressable.
  LogicalResult resolveRearrangement(Operation *op) {
    Value source = op->getOperand(0), result = op->getResult(0);
    SmallVector<int64_t> sourceAxes = sourceAxesOf(op);
    Box sourceBox = boxOf(source), box;
    for (int64_t axis : sourceAxes)
      box.push_back(axis < 0 ? indices.constant(1) : sourceBox[axis]);
    for (auto [axis, extent] : llvm::enumerate(sourceBox))
      if (!llvm::is_contained(sourceAxes, axis))
        box[0] = indices.min(box[0], repeated(extent));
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
    Box sourceBox = boxOf(op.getSource()), sizes = allSizesOf(indices, op), box = sizes;
    for (ReshapeRun run : reshapeRuns(from, to)) {
      Value prefix = indices.constant(1);
      int64_t slice = 1;
      for (int64_t axis = run.sourceEnd - 1; axis >= run.sourceBegin; slice *= from[axis--]) {
        // Whole slices run on into each other; a ragged one ends the prefix.
        Value whole = indices.guard(indices.constant(slice - 1), prefix);
        prefix = indices.max(indices.min(indices.mul(sourceBox[axis], indices.constant(slice)), whole),
                             indices.min(prefix, repeated(sourceBox[axis])));
      }
      box[run.resultBegin] = indices.divide(Division::Floor, prefix, indices.constant(slice / to[run.resultBegin]));
    }
    Value stored = storeToTemporary(indices, op.getSource()).getTensor();
    Value reshaped = ReshapeTensorOp::create(b, GlobalType::get(b.getContext(), to, elementOf(op)), stored, sizes);
    return replace(op, load(wholeOf(indices, reshaped), to, sizes), box);
  }

  LogicalResult resolve(ReshapeTensorOp op) {
    return indices.require(op.getLoc(), indices.product(op.getSizes()), indices.product(sizesOf(op.getSource())),
                           "a reshape cannot have more elements than its source", /*atMost=*/true);
  }

  LogicalResult resolve(ReduceOp op) {
    Box box = boxOf(op.getSource());
    op.getExtentMutable().assign(std::exchange(box[op.getAxis()], indices.constant(1)));
    boxes[op] = box;
    return success();
  }

  template <typename OpType> LogicalResult resolveProduct(OpType op) {
    MatmulAxes axes(op);
    Value lhs = op.getA(), rhs = op.getB();
    Box box;
    for (auto [axis, declared] : llvm::enumerate(shapeOf(op).drop_back(2))) {
      Value whole = box.emplace_back(size(op, axis));
      if (failed(intersect(box.back(), declared, whole, lhs, axis)) ||
          failed(intersect(box.back(), declared, whole, rhs, axis)))
        return failure();
    }
    box.append({boxOf(lhs)[axes.aRow], boxOf(rhs)[axes.bColumn]});
    boxes[op] = box;
    op.getDepthMutable().assign(indices.min(boxOf(lhs)[axes.aDepth], boxOf(rhs)[axes.bDepth]));
    return indices.require(op.getLoc(), size(lhs, axes.aDepth), size(rhs, axes.bDepth),
                           "the operands of a matmul must agree in K");
  }

  LogicalResult resolve(MatmulOp op) {
    if (op.getScaleA())
      return op.emitOpError("takes no scales at the program level; use tile.scaled_mm");
    return op.getAccumulator() ? op.emitOpError("takes no accumulator at the program level") : resolveProduct(op);
  }

  LogicalResult resolve(ScaledMatmulOp op) {
    if (failed(resolveProduct(op)))
      return failure();
    Value depth = size(op.getA(), MatmulAxes(op).aDepth);
    for (auto [axis, scale] : llvm::enumerate(std::array<Value, 2>{op.getScaleA(), op.getScaleB()})) {
      if (!scale)
        continue;
      std::string name = axis == 0 ? "scale_a" : "scale_b";
      Value block = indices.constant(scaleBlockOf(elementOf(scale)));
      if (failed(indices.require(op.getLoc(), size(scale, 0), size(op, axis),
                                 name + " needs a row for each of its operand's")) ||
          failed(indices.require(op.getLoc(), indices.divide(Division::Ceil, depth, block), size(scale, 1),
                                 name + " needs a column for each block of K", /*atMost=*/true)))
        return failure();
      Value extent = indices.min(boxOf(op)[axis], boxOf(scale)[0]);
      boxes[op][axis] = extent;
      op.getDepthMutable().assign(indices.min(op.getDepth(), indices.mul(boxOf(scale)[1], block)));
    }
    return success();
  }

  /// Checks a value that is carried through `op` against the first one, and that its box is known before `op` runs.
  LogicalResult checkCarried(Operation *op, Value first, Value later) {
    for (auto [axis, extent] : llvm::enumerate(boxOf(later))) {
      if (op->isAncestor(extent.getParentBlock()->getParentOp()))
        return emitError(later.getLoc()) << "the valid extent of this tile along axis " << axis
                                         << " is decided inside the loop or branch that carries it, so it may vary;"
                                            " make the tiles that it comes from wholly valid with fill_padding";
      if (failed(indices.require(later.getLoc(), size(first, axis), size(later, axis),
                                 "a carried tile must keep its size along axis " + Twine(axis))))
        return failure();
    }
    return success();
  }

  LogicalResult resolve(scf::IfOp op) {
    for (Region &region : op->getRegions())
      if (!region.empty() && failed(resolveBlock(region.front())))
        return failure();
    for (OpResult result : op.getResults()) {
      if (!isTile(result))
        continue;
      Value first = op.thenYield().getOperand(result.getResultNumber());
      Value second = op.elseYield().getOperand(result.getResultNumber());
      if (failed(checkCarried(op, first, first)) || failed(checkCarried(op, first, second)))
        return failure();
      Box box = boxOf(first);
      for (auto [extent, other] : llvm::zip(box, boxOf(second)))
        extent = indices.min(extent, other);
      boxes[result] = box;
    }
    return success();
  }

  Value substitute(Value index, DenseMap<Value, Value> &replacements) {
    if (Value known = replacements.lookup(index))
      return known;
    Operation *op = index.getDefiningOp();
    if (!op || !IndexBuilder::isMovable(op))
      return index;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) { return substitute(each, replacements); });
    Value result = llvm::equal(operands, op->getOperands()) ? index : indices.rebuild(op, operands);
    return replacements[index] = result;
  }

  /// Adds the simple terms that an extent is the minimum of.
  void collectTerms(Value extent, Terms &terms) {
    auto guard = extent.getDefiningOp<GuardOp>();
    if (auto least = extent.getDefiningOp<arith::MinSIOp>()) {
      collectTerms(least.getLhs(), terms);
      collectTerms(least.getRhs(), terms);
    } else if (guard && isZeroInteger(guard.getPosition())) {
      Terms inner;
      collectTerms(guard.getSize(), inner);
      for (Value term : inner)
        terms.insert(term.getDefiningOp<GuardOp>() ? term : repeated(term));
    } else {
      terms.insert(extent);
    }
  }

  /// The lesser of two extents. Cutting that by the second again changes nothing, however hard it would be to prove.
  Value cutBy(Value extent, Value other) {
    Terms own, others;
    collectTerms(extent, own);
    collectTerms(other, others);
    for (Value term : others)
      if (!own.contains(term))
        extent = indices.min(extent, term);
    return extent;
  }

  /// The body is resolved with an unknown for each carried extent. The unknowns then start at the first values' extents
  /// and are cut by what the body gives for them, until nothing changes.
  LogicalResult resolve(scf::ForOp op) {
    Box unknowns, solution, yielded;
    for (auto [argument, first] : llvm::zip(op.getRegionIterArgs(), op.getInitArgs())) {
      Box box;
      for (Value extent : boxOf(first)) {
        box.push_back(UnrealizedConversionCastOp::create(b, b.getI64Type(), ValueRange()).getResult(0));
        solution.push_back(extent);
      }
      unknowns.append(box);
      boxes[argument] = box;
    }
    if (failed(resolveBlock(*op.getBody())))
      return failure();
    for (auto [first, later] : llvm::zip(op.getInitArgs(), op.getYieldedValues())) {
      if (isTile(first) && failed(checkCarried(op, first, later)))
        return failure();
      yielded.append(boxOf(later));
    }
    for (size_t round = 0;; ++round) {
      DenseMap<Value, Value> replacements;
      for (auto [unknown, value] : llvm::zip(unknowns, solution))
        replacements[unknown] = value;
      Box next;
      for (auto [value, later] : llvm::zip(solution, yielded))
        next.push_back(cutBy(value, substitute(later, replacements)));
      if (next == solution)
        break;
      if (round > 2 * unknowns.size() + 2)
        return emitError(op.getLoc(), "the valid extent of a tile that this loop carries shrinks from trip to trip;"
                                      " make it wholly valid with fill_padding");
      solution = next;
    }
    for (auto [unknown, value] : llvm::zip(unknowns, solution))
      unknown.replaceAllUsesWith(value);
    const Value *next = solution.begin();
    for (OpResult result : op.getResults())
      if (isTile(result))
        for (size_t axis = 0; axis < shapeOf(result).size(); ++axis)
          boxes[result].push_back(*next++);
    for (Value unknown : unknowns)
      unknown.getDefiningOp()->erase();
    return success();
  }

  IndexBuilder indices;
  ImplicitLocOpBuilder b;
  DenseMap<Value, Box> boxes;
};

} // namespace

LogicalResult resolveExtents(KernelOp kernel, const Target &target) {
  if (failed(ExtentResolver(kernel).resolveBlock(*kernel.getBody())))
    return failure();
  return simplifyIndices(kernel, target);
}

} // namespace tilec
