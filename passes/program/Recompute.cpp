#include "passes/program/Recompute.h"

#include "passes/analysis/Memory.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <map>

namespace tilec {
namespace {

SmallVector<int64_t> commonShapeOf(ArrayRef<Value> operands) {
  SmallVector<int64_t> shape;
  for (Value operand : operands) {
    shape.resize(std::max(shape.size(), shapeOf(operand).size()), 1);
    for (auto [size, own] : llvm::zip(shape, shapeOf(operand)))
      size = size == 1 || (ShapedType::isDynamic(size) && own != 1) ? own : size;
  }
  return shape;
}

/// Builds a tile before `user`, and leaves nothing behind if that fails.
class Recomputer : OpBuilder::Listener {
public:
  explicit Recomputer(Operation *user)
      : user(user), b(user->getLoc(), user, static_cast<OpBuilder::Listener *>(this)) {}

  Value keepIfWhole(Value result) {
    if (result && result.getType() == user->getResult(0).getType())
      return result;
    for (Operation *op : llvm::reverse(made))
      op->erase();
    return nullptr;
  }

protected:
  bool hasFuel() { return --fuel >= 0; }

  bool isRepeatable(LoadOp load) const {
    return !load.getIndices() && load.getRepeats().empty() && !isWrittenBetween(load.getTensor(), load, user);
  }

  /// The same op on other operands, with the shape that they broadcast to.
  Value pointwise(Operation *op, function_ref<Value(Value)> recompute) {
    auto operands = llvm::map_to_vector(op->getOperands(), recompute);
    if (llvm::is_contained(operands, nullptr))
      return nullptr;
    if (isa<BroadcastOp>(op))
      return operands[0];
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(tileType(op->getResult(0)).clone(commonShapeOf(operands)));
    return copy->getResult(0);
  }

  /// A gather may touch any row, so no loop that also writes the tensor could be proved parallel.
  bool canMergeAxesOf(Value tensor) const {
    return isa<KernelOp>(tensor.getDefiningOp()->getParentOp()) &&
           !Footprint(statement()).writes.contains(rootOf(tensor));
  }

  Value withSizes(Value tensor, ArrayRef<Value> sizes) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(statement());
    auto shape = llvm::map_to_vector(sizes, [](Value size) {
      int64_t known = getConstantIntValue(size).value_or(0);
      return known > 0 ? known : ShapedType::kDynamic;
    });
    return ReshapeTensorOp::create(b, GlobalType::get(b.getContext(), shape, elementOf(tensor)), tensor, sizes);
  }

  Value splat(Value index) {
    return SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), index, ValueRange());
  }

  /// A constant or an index, which broadcasts from no axes at all.
  Value scalar(Operation *op) {
    Operation *copy = b.clone(*op);
    copy->setOperands(op->getOperands().take_front(isa<SplatOp>(op) ? 1 : 0));
    copy->getResult(0).setType(tileType(op->getResult(0)).clone(ArrayRef<int64_t>()));
    return copy->getResult(0);
  }

  Operation *user;
  ImplicitLocOpBuilder b;

private:
  Operation *statement() const { return user->getParentOfType<KernelOp>().getBody()->findAncestorOpInBlock(*user); }
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override { made.push_back(op); }

  SmallVector<Operation *> made;
  /// Beyond so many ops, computing each element again may cost more than storing it.
  int fuel = 24;
};

class Reshaper : public Recomputer {
public:
  /// The position along an axis of the source is that along `axis` of the result, over `divisor`, modulo its size.
  struct Digit {
    int64_t axis = -1, divisor = 1;
    auto operator<=>(const Digit &) const = default;
  };
  using Digits = std::vector<Digit>;

  Reshaper(IndexBuilder &indices, ReshapeOp op) : Recomputer(op), indices(indices), whole(shapeOf(op)) {}

  Value recompute(Value tile, const Digits &digits) {
    if (shapeOf(tile).empty())
      return tile;
    auto [entry, isNew] = known.try_emplace({tile.getAsOpaquePointer(), digits});
    if (Operation *op = tile.getDefiningOp(); isNew && op && hasFuel())
      entry->second = recompute(op, digits);
    return entry->second;
  }

private:
  Value recompute(Operation *op, const Digits &digits) {
    if (isa<FullOp, SplatOp>(op))
      return scalar(op);
    if (auto iota = dyn_cast<IotaOp>(op))
      return positions(digits[iota.getAxis()], shapeOf(iota)[iota.getAxis()]);
    if (auto load = dyn_cast<LoadOp>(op)) {
      Value repeated = repeating(load, nullptr, digits);
      return repeated ? repeated : gathered(load, nullptr, digits);
    }
    if (auto mask = dyn_cast<MaskOp>(op)) {
      auto load = mask.getSource().getDefiningOp<LoadOp>();
      if (!load || !isZero(mask.getValue()))
        return nullptr;
      Value repeated = repeating(load, mask, digits);
      return repeated ? repeated : gathered(load, mask, digits);
    }
    if (op->hasTrait<Pointwise>())
      return pointwise(op, [&](Value operand) { return recompute(operand, digits); });
    if (!isa<TransposeOp, ReshapeOp>(op))
      return nullptr;
    Digits ofSource(shapeOf(op->getOperand(0)).size());
    for (auto [digit, axis] : llvm::zip(digits, sourceAxesOf(op)))
      if (axis >= 0)
        ofSource[axis] = digit;
    return recompute(op->getOperand(0), ofSource);
  }

  bool isLeading(Digit digit, int64_t size) const { return digit.divisor * size == whole[digit.axis]; }

  Value positions(Digit digit, int64_t size) {
    auto constant = [&](int64_t value) -> Value {
      return FullOp::create(b, RankedTensorType::get({}, b.getI64Type()), b.getI64IntegerAttr(value), ValueRange());
    };
    if (size == 1)
      return constant(0);
    SmallVector<int64_t> shape(whole.size(), 1);
    shape[digit.axis] = whole[digit.axis];
    auto type = RankedTensorType::get(shape, b.getI64Type());
    Value result = IotaOp::create(b, type, digit.axis, ValueRange());
    if (digit.divisor > 1)
      result = BinaryOp::create(b, type, BinaryKind::Shr, result, constant(llvm::Log2_64(digit.divisor)));
    return isLeading(digit, size) ? result : BinaryOp::create(b, type, BinaryKind::And, result, constant(size - 1));
  }

  Value repeating(LoadOp load, MaskOp zeros, const Digits &digits) {
    constexpr int64_t mostRepeats = 32; // A hardware tile must be a multiple of them.
    if (!isRepeatable(load))
      return nullptr;
    Access access(load);
    if (zeros && (!zeros.getStarts().empty() || access.hasStarts() || llvm::is_contained(access.axes, -1)))
      return nullptr;
    for (auto [along, extent] : llvm::zip(access.axes, zeros ? zeros.getExtents() : ValueRange())) {
      access.extents[along] = indices.min(access.extents[along], extent);
      if (!access.isZeroed(along))
        access.zeroedAxes.push_back(along);
    }
    access.axes.assign(whole.size(), -1);
    access.repeats.assign(whole.size(), 1);
    SmallVector<int64_t> shape(whole.size(), 1);
    for (auto [digit, size, along] : llvm::zip(digits, shapeOf(load), load.getAxes())) {
      if (size == 1)
        continue;
      if (!isLeading(digit, size) || digit.divisor > mostRepeats || along < 0)
        return nullptr;
      access.axes[digit.axis] = along;
      access.repeats[digit.axis] = digit.divisor;
      shape[digit.axis] = whole[digit.axis];
    }
    return access.load(b, load.getLoc(), shape);
  }

  /// A load of rows that lie along several axes of its tensor, as a patch of pixels does. It becomes a gather from the
  /// tensor with those axes merged. `zeros` is null, or a mask of the load.
  Value gathered(LoadOp load, MaskOp zeros, const Digits &digits) {
    Access access(load);
    if (!isRepeatable(load) || !canMergeAxesOf(access.tensor) || !llvm::is_sorted(access.axes) ||
        access.axes.size() < 3 || access.axes.front() < 0 || shapeOf(load).back() != whole.back())
      return nullptr;
    ArrayRef<int64_t> shape = shapeOf(load).drop_back();
    int64_t along = access.axes.back(), rowAxis = digits[llvm::max_element(shape) - shape.begin()].axis;
    SmallVector<Value> sizes(sizesOf(access.tensor));
    if (along + 1 != std::ssize(sizes) || digits.back().axis + 1 != std::ssize(whole) || whole.back() == 1 ||
        llvm::product_of(shape, int64_t{1}) != whole[rowAxis] || whole[rowAxis] == 1 ||
        llvm::any_of(llvm::zip(shape, digits),
                     [&](auto each) { return std::get<0>(each) > 1 && std::get<1>(each).axis != rowAxis; }))
      return nullptr;
    if (zeros)
      for (auto [axis, start, extent] : llvm::zip(access.axes, zeros.getStartsByAxis(), zeros.getExtents())) {
        access.extents[axis] = indices.min(access.extents[axis], extent);
        access.starts[axis] = laterOf(indices, access.starts[axis], start);
      }

    Access rows;
    Value count = indices.product(ArrayRef(sizes).drop_back());
    rows.indices = rowsOf(access, shape, digits, rowAxis);
    rows.indexedAxis = 0;
    rows.offsets = {indices.constant(0), access.offsets[along]};
    rows.starts = {nullptr, access.starts[along]};
    rows.extents = {count, access.extents[along]};
    rows.axes.assign(whole.size(), -1);
    rows.axes.back() = 1;
    rows.repeats.assign(whole.size(), 1);
    if (zeros)
      rows.zeroedAxes = {1};
    rows.tensor = withSizes(access.tensor, {count, sizes.back()});
    SmallVector<int64_t> result(shapeOf(rows.indices));
    result.back() = whole.back();
    return rows.load(b, load.getLoc(), result);
  }

  /// The number of each row among all those of the tensor, or -1 where it is out of range.
  Value rowsOf(const Access &access, ArrayRef<int64_t> shape, const Digits &digits, int64_t rowAxis) {
    SmallVector<int64_t> line(whole.size(), 1);
    line[rowAxis] = whole[rowAxis];
    auto type = RankedTensorType::get(line, b.getI64Type());
    Value zeros = FullOp::create(b, type, b.getI64IntegerAttr(0), ValueRange()), row = zeros, isInside;
    auto require = [&](Value position, Relation relation, Value limit) {
      Value holds = CompareOp::create(b, type.clone(b.getI1Type()), relation, position, splat(limit));
      isInside = isInside ? BinaryOp::create(b, holds.getType(), BinaryKind::And, isInside, holds) : holds;
    };
    for (auto [axis, size, offset] :
         llvm::enumerate(sizesOf(access.tensor).drop_back(), ArrayRef(access.offsets).drop_back())) {
      int64_t own = access.tileAxisOf(static_cast<int64_t>(axis));
      Value position = own < 0 || shape[own] == 1 ? zeros : positions(digits[own], shape[own]);
      require(position, Relation::Lt, access.extents[axis]);
      if (access.starts[axis])
        require(position, Relation::Ge, access.starts[axis]);
      row = BinaryOp::create(b, type, BinaryKind::Add, BinaryOp::create(b, type, BinaryKind::Mul, row, splat(size)),
                             BinaryOp::create(b, type, BinaryKind::Add, position, splat(offset)));
    }
    return WhereOp::create(b, type, isInside, row, splat(indices.constant(-1)));
  }

  IndexBuilder &indices;
  ArrayRef<int64_t> whole;
  std::map<std::pair<void *, Digits>, Value> known;
};

class Gatherer : public Recomputer {
public:
  Gatherer(IndexBuilder &indices, GatherOp op, Span span)
      : Recomputer(op), indices(indices), span(span), positions(op.getIndices()),
        axis(static_cast<int64_t>(op.getAxis())) {}

  Value recompute(Value tile) {
    if (shapeOf(tile).empty() || shapeOf(tile)[axis] == 1)
      return tile;
    Operation *op = tile.getDefiningOp();
    if (!known.contains(tile))
      known.map(tile, op && hasFuel() ? recompute(op) : Value());
    return known.lookupOrNull(tile);
  }

private:
  Value recompute(Operation *op) {
    if (isa<FullOp, SplatOp>(op))
      return scalar(op);
    if (auto iota = dyn_cast<IotaOp>(op))
      return static_cast<int64_t>(iota.getAxis()) == axis ? positions : Value();
    if (op->hasTrait<Pointwise>())
      return pointwise(op, [&](Value operand) { return recompute(operand); });
    auto load = dyn_cast<LoadOp>(op);
    if (!load || !load.getRepeats().empty() || isWrittenBetween(load.getTensor(), load, user))
      return nullptr;
    Access access(load);
    if (access.indices) {
      access.indices = recompute(access.indices);
      if (!access.indices || shapeOf(access.indices).empty() || (access.axes[axis] >= 0 && !mergeIndexedAxes(access)))
        return nullptr;
      if (load.getAxes()[axis] < 0)
        access.indices = within(span, positions, access.indices, indices.constant(0));
    } else if (access.axes[axis] < 0) {
      return nullptr;
    } else {
      access.indices = positions;
      access.indexedAxis = std::exchange(access.axes[axis], -1);
    }
    SmallVector<int64_t> shape;
    SmallVector<Value> sizes;
    for (auto [each, own, wanted] : llvm::enumerate(shapeOf(load), shapeOf(positions))) {
      bool isOfPositions =
          static_cast<int64_t>(each) == axis || own == 1 || (wanted != 1 && ShapedType::isDynamic(own));
      shape.push_back(isOfPositions ? wanted : own);
      if (own == 1)
        access.axes[each] = -1;
      if (ShapedType::isDynamic(shape.back()))
        sizes.push_back(sizeOf(indices, isOfPositions ? positions : load, static_cast<int64_t>(each)));
    }
    return access.load(b, load.getLoc(), shape, sizes);
  }

  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return BinaryOp::create(b, tileType(lhs).clone(commonShapeOf({lhs, rhs})), kind, lhs, rhs);
  }

  /// `place` where a position is in a span. Elsewhere it is so far below 0 that adding another of `count` leaves it
  /// there.
  Value within(Span range, Value position, Value place, Value count) {
    RankedTensorType type = tileType(position).clone(b.getI1Type());
    Value isInside = apply(BinaryKind::And, CompareOp::create(b, type, Relation::Ge, position, splat(range.start)),
                           CompareOp::create(b, type, Relation::Lt, position, splat(range.end)));
    return WhereOp::create(b, tileType(place).clone(commonShapeOf({position, place})), isInside, place,
                           splat(indices.sub(indices.constant(-1), count)));
  }

  /// A load has one indexed axis, so a gather along its neighbour too becomes one from the tensor with the two merged.
  bool mergeIndexedAxes(Access &access) {
    int64_t along = access.axes[axis], outer = std::min(along, access.indexedAxis);
    auto argument = rootOf(access.tensor).getDefiningOp<ArgumentOp>();
    if (std::abs(along - access.indexedAxis) != 1 || !argument || !argument.getDense() ||
        argument.getStorage() != Storage::Plain || !canMergeAxesOf(access.tensor) || !access.zeroedAxes.empty())
      return false;
    SmallVector<Value> sizes(sizesOf(access.tensor));
    Value count = indices.mul(sizes[outer], sizes[outer + 1]);
    auto placeAlong = [&](int64_t each, Value position, Span range) {
      // The limits change only what is out of range, and show that the place is small.
      Value place = apply(BinaryKind::Add, position, splat(access.offsets[each]));
      place = apply(BinaryKind::Max, apply(BinaryKind::Min, place, splat(sizes[each])), splat(indices.constant(0)));
      range = {laterOf(indices, range.start, access.starts[each]), indices.min(range.end, access.extents[each])};
      return within(range, position, each == outer ? apply(BinaryKind::Mul, place, splat(sizes[outer + 1])) : place,
                    count);
    };
    Value first = placeAlong(access.indexedAxis, access.indices, {indices.constant(0), indices.unlimited()});
    access.indices = apply(BinaryKind::Add, first, placeAlong(along, positions, span));
    access.extents[outer] = sizes[outer] = count;
    access.offsets[outer] = indices.constant(0);
    access.starts[outer] = nullptr;
    for (SmallVector<Value> *each : {&sizes, &access.offsets, &access.starts, &access.extents})
      each->erase(each->begin() + outer + 1);
    access.axes[axis] = -1;
    for (int64_t &each : access.axes)
      each -= each > outer;
    access.indexedAxis = outer;
    access.tensor = withSizes(access.tensor, sizes);
    return true;
  }

  IndexBuilder &indices;
  /// Of the source, along the axis.
  Span span;
  Value positions;
  int64_t axis;
  IRMapping known;
};

} // namespace

Value recomputeReshaped(IndexBuilder &indices, ReshapeOp op) {
  ArrayRef<int64_t> from = shapeOf(op.getSource()), to = shapeOf(op);
  Reshaper::Digits digits(from.size());
  for (ReshapeRun run : reshapeRuns(from, to)) {
    ArrayRef<int64_t> merged = to.slice(run.resultBegin, run.resultEnd - run.resultBegin);
    const int64_t *longest = llvm::max_element(merged);
    if (llvm::product_of(merged, int64_t{1}) != *longest)
      return nullptr;
    int64_t divisor = 1;
    for (int64_t axis = run.sourceEnd - 1; axis >= run.sourceBegin; divisor *= from[axis--]) {
      if (from[axis] > 1 && !llvm::isPowerOf2_64(divisor))
        return nullptr;
      digits[axis] = {longest - to.begin(), divisor};
    }
  }
  Reshaper reshaper(indices, op);
  return reshaper.keepIfWhole(reshaper.recompute(op.getSource(), digits));
}

Value recomputeGathered(IndexBuilder &indices, GatherOp op, Span span) {
  Operation *source = op.getSource().getDefiningOp();
  auto load = dyn_cast_or_null<LoadOp>(source);
  if (!source || !(load ? load.getIndices() != nullptr : source->hasTrait<Pointwise>()) ||
      shapeOf(op.getSource())[op.getAxis()] == 1)
    return nullptr;
  Gatherer gatherer(indices, op, span);
  return gatherer.keepIfWhole(gatherer.recompute(op.getSource()));
}

} // namespace tilec
