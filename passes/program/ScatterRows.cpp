// A reshape that splits the rows of a product, as a convolution's does to get its pixels back, goes through a
// temporary. If all that follows is a store, each row can go straight to its place instead. That is a scatter, which
// would have kept the loops around it from being proved parallel, so it is made after they have been.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

bool startsAtOrigin(const Access &access) {
  return !access.indices && !access.hasStarts() &&
         llvm::all_of(access.offsets, [](Value each) { return isZeroInteger(each); });
}

/// The store of a matrix that is only loaded again, with its rows split, to be stored by `store`; or null.
StoreOp matrixOf(StoreOp store) {
  auto load = store.getSource().getDefiningOp<LoadOp>();
  auto split = load && load->hasOneUse() ? load.getTensor().getDefiningOp<ReshapeTensorOp>() : nullptr;
  auto temporary = split && split->hasOneUse() ? split.getSource().getDefiningOp<TemporaryOp>() : nullptr;
  if (!temporary || !temporary.getResult().hasNUses(2) || !load.getType().hasStaticShape() ||
      !startsAtOrigin(Access(load)))
    return nullptr;
  auto users = temporary->getUsers();
  auto first = dyn_cast<StoreOp>(*llvm::find_if(users, [&](Operation *user) { return user != split; }));
  if (!first || first->getBlock() != store->getBlock() || load->getBlock() != store->getBlock() ||
      !first->isBeforeInBlock(load) || first.getAdd() || !startsAtOrigin(Access(first)))
    return nullptr;
  ArrayRef<int64_t> shape = shapeOf(first.getSource());
  bool isWhole = shape.size() == 2 && shape == shapeOf(temporary) && shapeOf(load) == shapeOf(split) &&
                 llvm::is_sorted(first.getAxes()) && llvm::is_sorted(load.getAxes()) &&
                 !llvm::is_contained(load.getAxes(), -1);
  return isWhole && shape[1] == shapeOf(load).back() && shape[0] * shape[1] == load.getType().getNumElements() &&
                 comesFromProduct(first.getSource())
             ? first
             : nullptr;
}

/// The number of each of a tile's rows among all those of the tensor, or -1 where it is not written.
Value rowsOf(ImplicitLocOpBuilder &b, const Access &access, ArrayRef<int64_t> shape) {
  using enum BinaryKind;
  auto type = RankedTensorType::get({llvm::product_of(shape, int64_t{1}), 1}, b.getI64Type());
  RankedTensorType scalar = type.clone(ArrayRef<int64_t>());
  auto splat = [&](Value index) -> Value { return SplatOp::create(b, scalar, index, ValueRange()); };
  auto constant = [&](RankedTensorType of, int64_t value) -> Value {
    return FullOp::create(b, of, b.getI64IntegerAttr(value), ValueRange());
  };
  auto apply = [&](BinaryKind kind, Value lhs, Value rhs) -> Value {
    return BinaryOp::create(b, lhs.getType(), kind, lhs, rhs);
  };
  Value numbers = IotaOp::create(b, type, 0, ValueRange()), row = constant(type, 0), isInside;
  auto require = [&](Value position, Relation relation, Value limit) {
    Value holds = CompareOp::create(b, type.clone(b.getI1Type()), relation, position, splat(limit));
    isInside = isInside ? apply(And, isInside, holds) : holds;
  };
  for (auto [axis, size] : llvm::enumerate(sizesOf(access.tensor).drop_back())) {
    int64_t own = access.tileAxisOf(static_cast<int64_t>(axis));
    Value position = constant(type, 0);
    if (own >= 0)
      position =
          apply(Rem, apply(Div, numbers, constant(scalar, llvm::product_of(shape.drop_front(own + 1), int64_t{1}))),
                constant(scalar, shape[own]));
    require(position, Relation::Lt, access.extents[axis]);
    if (access.starts[axis])
      require(position, Relation::Ge, access.starts[axis]);
    row = apply(Add, apply(Mul, row, splat(size)), apply(Add, position, splat(access.offsets[axis])));
  }
  return WhereOp::create(b, type, isInside, row, constant(scalar, -1));
}

void scatter(IndexBuilder &indices, StoreOp store) {
  Access access(store);
  StoreOp first = matrixOf(store);
  auto argument = rootOf(access.tensor).getDefiningOp<ArgumentOp>();
  if (!first || !argument || !argument.getDense() || argument.getStorage() != Storage::Plain || access.indices ||
      store.getAdd() || access.axes.back() + 1 != std::ssize(access.offsets) || llvm::is_contained(access.axes, -1))
    return;
  Operation *statement = store->getParentOfType<KernelOp>().getBody()->findAncestorOpInBlock(*store);
  if (Footprint(statement).reads.contains(argument) || statement->isAncestor(access.tensor.getDefiningOp()))
    return;
  ValueRange sizes = sizesOf(access.tensor);
  Value count = indices.product(sizes.drop_back());
  OpBuilder outside(statement);
  Access rows;
  auto type = GlobalType::get(
      store.getContext(), {getConstantIntValue(count).value_or(ShapedType::kDynamic), shapeOf(access.tensor).back()},
      elementOf(argument));
  rows.tensor = ReshapeTensorOp::create(outside, store.getLoc(), type, argument, ValueRange{count, sizes.back()});
  ImplicitLocOpBuilder b(store.getLoc(), store);
  rows.indices = rowsOf(b, access, shapeOf(store.getSource()).drop_back());
  rows.indexedAxis = 0;
  rows.offsets = {indices.constant(0), access.offsets.back()};
  rows.starts = {nullptr, access.starts.back()};
  rows.extents = {count, access.extents.back()};
  rows.axes = {-1, 1};
  rows.repeats = {1, 1};
  rows.store(b, b.getLoc(), first.getSource())->setDiscardableAttrs(store->getDiscardableAttrDictionary());
  Operation *load = store.getSource().getDefiningOp(), *split = load->getOperand(0).getDefiningOp();
  for (Operation *op : {store.getOperation(), load, split, first.getOperation(), first.getTensor().getDefiningOp()})
    op->erase();
}

} // namespace

LogicalResult scatterRows(KernelOp kernel, const Target &target) {
  // Elsewhere a scatter is made an element at a time.
  if (!target.tilesInRegisters)
    return success();
  IndexBuilder indices(kernel);
  SmallVector<StoreOp> stores;
  kernel.walk([&](StoreOp store) {
    if (matrixOf(store))
      stores.push_back(store);
  });
  for (StoreOp store : stores)
    scatter(indices, store);
  return success();
}

} // namespace tilec
