#include "codegen/ascend/Dense.h"
#include "codegen/ascend/Partition.h"
#include "codegen/ascend/Routes.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"

#include <numbers>

namespace tilec::ascend {
namespace {

bool isRepeatedLoad(Value tile) {
  while (auto cast = tile.getDefiningOp<CastOp>())
    tile = cast.getSource();
  auto load = tile.getDefiningOp<LoadOp>();
  return load && !load.getRepeats().empty();
}

/// Floats of 16 bits are computed in `f32`. With casts that say so, their scales are widened before they are repeated.
void widenBesideScales(BinaryOp op) {
  if (!isa<Float16Type, BFloat16Type>(elementOf(op)) || llvm::none_of(op->getOperands(), isRepeatedLoad) ||
      !llvm::is_contained({BinaryKind::Add, BinaryKind::Sub, BinaryKind::Mul}, op.getKind()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto widen = [&](Value tile) -> Value { return CastOp::create(b, tileType(tile).clone(b.getF32Type()), tile); };
  Value lhs = widen(op.getLhs()), rhs = widen(op.getRhs());
  Value wide = BinaryOp::create(b, op.getType().clone(b.getF32Type()), op.getKind(), lhs, rhs);
  op.replaceAllUsesWith(CastOp::create(b, op.getType(), wide).getResult());
  op.erase();
}

/// Loads and converts each scale once, and only then repeats it.
void repeatLast(LoadOp load) {
  Access access(load);
  SmallVector<int64_t> few, apart, spread;
  for (auto [size, repeats] : llvm::zip(shapeOf(load), access.repeats)) {
    if (size % repeats != 0)
      return;
    few.push_back(size / repeats);
    apart.append({size / repeats, 1});
    spread.append({size / repeats, repeats});
  }
  if (access.indices || few == shapeOf(load))
    return;
  ImplicitLocOpBuilder b(load.getLoc(), load);
  llvm::fill(access.repeats, 1);
  Value tile = load, scales = access.load(b, b.getLoc(), few);
  while (tile.hasOneUse() && isa<CastOp, UnaryOp>(*tile.user_begin())) {
    Operation *step = *tile.user_begin(), *copy = b.clone(*step);
    copy->setOperand(0, scales);
    tile = step->getResult(0);
    scales = copy->getResult(0);
    scales.setType(tileType(tile).clone(few));
  }
  scales = ReshapeOp::create(b, tileType(tile).clone(apart), scales);
  scales = BroadcastOp::create(b, tileType(tile).clone(spread), scales);
  tile.replaceAllUsesWith(ReshapeOp::create(b, tileType(tile), scales));
}

/// Moves a matrix whose columns are contiguous as it lies, and transposes it in UB.
template <typename OpType> void moveAsStored(OpType op) {
  constexpr bool isStore = std::is_same_v<OpType, StoreOp>;
  Value tile = isStore ? op->getOperand(0) : op->getResult(0);
  Access access(op);
  SmallVector<int64_t> shape(shapeOf(tile)), order = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  std::optional axes = transposableAxesOf(shape, elementOf(tile));
  if (!axes || access.indices || access.fetches || routeThroughUb(access, shape, isStore))
    return;
  for (auto *list : {&shape, &order, &access.axes, &access.repeats})
    std::swap((*list)[(*axes)[0]], (*list)[(*axes)[1]]);
  if (!routeThroughUb(access, shape, isStore))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if constexpr (isStore)
    access.store(b, b.getLoc(), TransposeOp::create(b, tileType(tile).clone(shape), tile, order), op.getAdd());
  else
    tile.replaceAllUsesWith(TransposeOp::create(b, tile.getType(), access.load(b, b.getLoc(), shape), order));
  op.erase();
}

/// The vector unit copies only rows that start at a multiple of 32 bytes, so any other cut becomes a selection.
void selectWhereUnaligned(MaskOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto keep = [&](int64_t axis, Relation relation, Value bound) {
    SmallVector<int64_t> line(shapeOf(op).size(), 1);
    line[axis] = shapeOf(op)[axis];
    Value positions = IotaOp::create(b, RankedTensorType::get(line, b.getI64Type()), axis, ValueRange());
    Value clamped = Number(b, bound).atLeast(0).atMost(line[axis]);
    Value limit = SplatOp::create(b, RankedTensorType::get({}, b.getI64Type()), clamped, ValueRange());
    Value isKept = CompareOp::create(b, RankedTensorType::get(line, b.getI1Type()), relation, positions, limit);
    Value filler = FullOp::create(b, RankedTensorType::get({}, elementOf(op)), op.getValue(), ValueRange());
    op.getSourceMutable().assign(WhereOp::create(b, op.getType(), isKept, op.getSource(), filler));
  };
  for (auto [axis, start] : llvm::zip(op.getClipped(), op.getStarts()))
    keep(axis, Relation::Ge, start);
  op.getStartsMutable().clear();
  op.setClipped({});

  auto sizes = llvm::filter_to_vector(shapeOf(op), [](int64_t size) { return size > 1; });
  if (sizes.size() < 2 || sizes.back() * std::min(bytesOfElement(elementOf(op)), 4) % kBlockBytes == 0)
    return;
  for (auto [axis, extent] : llvm::enumerate(op.getExtents()))
    if (!provablyAtMost(shapeOf(op)[axis], extent))
      keep(static_cast<int64_t>(axis), Relation::Lt, extent);
  op.replaceAllUsesWith(op.getSource());
}

/// A condition for each row is repeated as floats, since its bytes may make rows too short for the vector unit.
void widenCondition(WhereOp op) {
  Value condition = op.getCondition();
  if (int64_t count = tileType(condition).getNumElements(); count == 1 || count == op.getType().getNumElements())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value numbers = CastOp::create(b, tileType(condition).clone(b.getF32Type()), condition);
  Value zero = FullOp::create(b, RankedTensorType::get({}, b.getF32Type()), b.getF32FloatAttr(0), ValueRange());
  numbers = BroadcastOp::create(b, op.getType().clone(b.getF32Type()), numbers);
  op.getConditionMutable().assign(CompareOp::create(b, op.getType().clone(b.getI1Type()), Relation::Gt, numbers, zero));
}

/// Whether all that is made of a tile, by masks and products, is rounded to 16 bits or fewer, or is a long sum. Such a
/// sum may itself be wrong by a rounding for each term.
bool isUsedCoarsely(Value tile) {
  constexpr int64_t leastTerms = 64;
  llvm::SetVector<Operation *> users(llvm::from_range, tile.getUsers());
  for (size_t i = 0; i < users.size(); ++i) {
    auto cast = dyn_cast<CastOp>(users[i]);
    auto sum = dyn_cast<ReduceOp>(users[i]);
    auto product = dyn_cast<BinaryOp>(users[i]);
    if (isa<MaskOp, WhereOp, ReshapeOp, TransposeOp>(users[i]) || (product && product.getKind() == BinaryKind::Mul))
      users.insert_range(users[i]->getUsers());
    else if (!(cast && cast.getRounding() == Rounding::NearestEven &&
               isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type>(elementOf(cast))) &&
             !(sum && sum.getKind() == ReduceKind::Sum && shapeOf(sum.getSource())[sum.getAxis()] >= leastTerms))
      return false;
  }
  return true;
}

/// The chip has only `exp`. Rounding x ln 2 changes that by up to 2^-18 of its value, and avoiding this takes eight
/// more instructions. They are spent only where something keeps the last bits.
void shortenExp2(UnaryOp op) {
  if (op.getKind() != UnaryKind::Exp2 || !elementOf(op).isF32() || !isUsedCoarsely(op))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value ln2 = FullOp::create(b, RankedTensorType::get({}, b.getF32Type()),
                             b.getF32FloatAttr(std::numbers::ln2_v<float>), ValueRange());
  op->setOperand(0, BinaryOp::create(b, op.getType(), BinaryKind::Mul, op->getOperand(0), ln2));
  op.setKind(UnaryKind::Exp);
}

} // namespace

void prepareForVectors(LaunchOp program, bool isShortOfRoom) {
  program.walk(widenBesideScales);
  program.walk(repeatLast);
  program.walk(shortenExp2);
  program.walk(moveAsStored<LoadOp>);
  program.walk(moveAsStored<StoreOp>);
  program.walk(selectWhereUnaligned);
  removeUnused(program.getRegion());
  if (!isShortOfRoom)
    splitLongIntegers(program);
  program.walk(widenCondition);
  keepOnly(program.getRegion(),
           [](Operation *op) { return markerOf(op) < Marker::LowWords && !wouldOpBeTriviallyDead(op); });
}

} // namespace tilec::ascend
