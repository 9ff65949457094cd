// `argmax` is traced as the least of the positions at which a tile equals its extreme. That is two sweeps, and the
// second compares in 64 bits.
#include "passes/Passes.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

bool isFilledWith(Value tile, int64_t value) {
  auto full = tile.getDefiningOp<FullOp>();
  auto integer = full ? dyn_cast<IntegerAttr>(full.getValue()) : nullptr;
  return integer && integer.getValue().getSExtValue() == value;
}

/// The reduction whose extreme `hit` looks for, along the same elements as `first`; or null.
ReduceOp extremeOf(Value hit, ReduceOp first) {
  auto either = hit.getDefiningOp<BinaryOp>();
  auto equal = (either ? either.getLhs() : hit).getDefiningOp<CompareOp>();
  auto extreme = equal && equal.getRelation() == Relation::Eq ? equal.getRhs().getDefiningOp<ReduceOp>() : nullptr;
  if (!extreme || extreme.getKind() == ReduceKind::Sum || extreme.getSource() != equal.getLhs() ||
      extreme.getAxis() != first.getAxis() || extreme.getExtent() != first.getExtent() ||
      shapeOf(hit) != shapeOf(first.getSource()))
    return nullptr;
  Value x = extreme.getSource();
  auto isNan = either && either.getKind() == BinaryKind::Or ? either.getRhs().getDefiningOp<CompareOp>() : nullptr;
  bool takesNan = isNan && isNan.getRelation() == Relation::Ne && isNan.getLhs() == x && isNan.getRhs() == x;
  return (elementOf(x).isF32() ? takesNan : elementOf(x).isInteger(32) && !either) ? extreme : nullptr;
}

class Narrower {
public:
  explicit Narrower(ReduceOp op) : op(op), b(op.getLoc(), op) {}

  Value inWords(Value hit, Value positions) {
    Value none = number(INT32_MAX, 32);
    Value first = reduce(ReduceKind::Min, WhereOp::create(b, tileType(op.getSource()).clone(b.getI32Type()), hit,
                                                          resized(positions, 32), none));
    return WhereOp::create(b, op.getType(), compare(Relation::Eq, first, none), number(kUnlimited), resized(first, 64));
  }

  /// With its key above and its position reversed below, the element that is wanted is simply the largest.
  Value inOneSweep(ReduceOp extreme, Value positions) {
    using enum BinaryKind;
    Value keys = apply(Shl, resized(keysOf(extreme), 64), number(32)), low = number(UINT32_MAX);
    Value best = reduce(ReduceKind::Max, apply(Or, keys, apply(Xor, positions, low)));
    return WhereOp::create(b, op.getType(), compare(Relation::Eq, best, number(INT64_MIN)), number(kUnlimited),
                           apply(Xor, apply(And, best, low), low));
  }

private:
  Value keysOf(ReduceOp extreme) {
    using enum BinaryKind;
    Value x = extreme.getSource();
    bool isMax = extreme.getKind() == ReduceKind::Max;
    if (!elementOf(x).isF32())
      return isMax ? x : apply(Xor, x, number(-1, 32));
    // Either of these turns -0 into +0.
    Value zero = FullOp::create(b, RankedTensorType::get({}, b.getF32Type()), b.getF32FloatAttr(0), ValueRange());
    Value bits = BitcastOp::create(b, tileType(x).clone(b.getI32Type()), apply(isMax ? Add : Sub, zero, x));
    Value most = number(INT32_MAX, 32), keys = apply(Xor, bits, apply(And, apply(Shr, bits, number(31, 32)), most));
    return WhereOp::create(b, keys.getType(), compare(Relation::Ne, x, x), most, keys);
  }

  Value number(int64_t value, unsigned bits = 64) {
    Type type = b.getIntegerType(bits);
    return FullOp::create(b, RankedTensorType::get({}, type), b.getIntegerAttr(type, value), ValueRange());
  }
  Value apply(BinaryKind kind, Value lhs, Value rhs) {
    return BinaryOp::create(b, (shapeOf(lhs).empty() ? rhs : lhs).getType(), kind, lhs, rhs);
  }
  Value compare(Relation relation, Value lhs, Value rhs) {
    return CompareOp::create(b, tileType(lhs).clone(b.getI1Type()), relation, lhs, rhs);
  }
  Value resized(Value tile, unsigned bits) {
    return CastOp::create(b, tileType(tile).clone(b.getIntegerType(bits)), tile);
  }
  Value reduce(ReduceKind kind, Value tile) {
    return ReduceOp::create(b, op.getType().clone(elementOf(tile)), kind, tile, op.getAxis(), op.getExtent());
  }

  ReduceOp op;
  ImplicitLocOpBuilder b;
};

} // namespace

LogicalResult narrowPositions(KernelOp kernel, const Target &target) {
  // Elsewhere a comparison of 64 bits costs more than a second sweep.
  if (!target.tilesInRegisters)
    return success();
  constexpr int64_t mostKeptWhole = 256;
  bool hasChanged = false;
  IndexBuilder indices(kernel);
  kernel.walk([&](ReduceOp op) {
    auto choice = op.getKind() == ReduceKind::Min ? op.getSource().getDefiningOp<WhereOp>() : nullptr;
    auto positions = choice ? choice.getIfTrue().getDefiningOp<IotaOp>() : nullptr;
    if (!positions || !isFilledWith(choice.getIfFalse(), kUnlimited) || positions.getAxis() != op.getAxis() ||
        !provablyAtMost(sizeOf(indices, positions, positions.getAxis()), INT32_MAX))
      return;
    Value hit = choice->getOperand(0), size = sizeOf(indices, positions, positions.getAxis());
    bool isRow = op.getAxis() + 1 == shapeOf(op).size() && !comesFromProduct(hit);
    ReduceOp extreme =
        provablyAtMost(size, isRow ? 2 * target.vectorElements : mostKeptWhole) ? nullptr : extremeOf(hit, op);
    Narrower narrower(op);
    op.replaceAllUsesWith(extreme ? narrower.inOneSweep(extreme, positions) : narrower.inWords(hit, positions));
    hasChanged = true;
  });
  if (hasChanged)
    removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
