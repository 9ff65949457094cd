#include "passes/matmul/ThinMatmuls.h"

#include "passes/analysis/Schedules.h"
#include "passes/analysis/Slices.h"

namespace tilec {
namespace {

/// How many elements make 16 bytes of what a tile is dequantised from, if those have at most 8 bits; or 0.
int64_t runOfNarrow(Value tile) {
  for (Operation *op : pointwiseSourcesOf(tile))
    if (auto load = dyn_cast<LoadOp>(op); load && shapeOf(load) == shapeOf(tile) && !load.getIndices() &&
                                          load.getRepeats().empty() && storageBits(elementOf(load)) <= 8)
      return 128 / storageBits(elementOf(load));
  return 0;
}

template <typename Op> bool hasWeightsOf4Bits(Op op) {
  return op.getBTrans() && elementOf(op).isF32() && runOfNarrow(op.getB()) == 128 / 4;
}

/// Other weights cost less to pass to the matrix unit, even through memory, than to multiply without it.
bool suitsVectorCores(ScaledMatmulOp op) { return hasWeightsOf4Bits(op) && op.getScaleB(); }
bool suitsVectorCores(MatmulOp op) { return hasWeightsOf4Bits(op) && storageBits(elementOf(op.getB())) >= 16; }

/// How many rows go at a time, or 0 to leave the matmul to the matrix unit.
template <typename Op> int64_t rowsAtOnce(Op op, const Target &target) {
  if (op.getType().getRank() != 2 ||
      llvm::any_of(op.getHint().value_or(ArrayRef<int64_t>()), [](int64_t hint) { return hint != 0; }))
    return 0;
  int64_t scheduled = scheduleOf(op, target).rows, rows = scheduled ? scheduled : op.getType().getDimSize(0);
  if (multipliesApart(target) && !(scheduled && suitsVectorCores(op)))
    return 0;
  // One thread gains from more than two rows only if it can keep their sums in registers along a long run of floats.
  constexpr int64_t longRun = 256;
  int64_t depth = shapeOf(op.getB())[1];
  bool hasLongRuns = op.getBTrans() && (ShapedType::isDynamic(depth) || depth >= longRun) && elementOf(op).isF32();
  int64_t most = target.bufferBytes == 0 && !hasLongRuns ? std::min<int64_t>(target.vectorRows, 2) : target.vectorRows;
  return ShapedType::isStatic(rows) && rows <= most ? rows : 0;
}

/// The columns and the K of a tile for narrow weights. Either a warp's lanes go along K, and no thread needs another
/// until the end; or few do, and the threads share one copy of the left operand.
std::pair<int64_t, int64_t> tileOfNarrow(MatmulOp op, int64_t run, const Target &target) {
  constexpr int64_t lanes = 32, warps = 4, blockOfScales = 128;
  // The left operand is read again for each tile of columns, so a vector core takes as many as it can hold.
  if (multipliesApart(target))
    return {std::max<int64_t>(4 * target.vectorElements / blockOfScales, 1), blockOfScales};
  return sharesThinRows(op, target) ? std::pair(target.maxColumns, blockOfScales)
                                    : std::pair(warps * kColumnsOfThread, lanes * run);
}

} // namespace

bool sharesThinRows(Operation *matmul, const Target &target) {
  return multipliesApart(target) || scheduleOf(matmul, target).columns >= target.maxColumns;
}

bool multipliesApart(const Target &target) { return target.maxRingDepth > 1; }

bool isThin(ScaledMatmulOp op, const Target &target) { return rowsAtOnce(op, target) != 0; }

bool expandIfThin(MatmulOp op, const Target &target, Value leftFactors, Value rightFactors) {
  int64_t rows = rowsAtOnce(op, target);
  if (rows == 0)
    return false;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto widen = [&](Value tile, int64_t newAxis) -> Value {
    SmallVector<int64_t> shape(shapeOf(tile));
    shape.insert(shape.begin() + newAxis, 1);
    tile = b.createOrFold<CastOp>(tileType(tile).clone(elementOf(op)), tile);
    return ReshapeOp::create(b, tileType(tile).clone(shape), tile);
  };
  // The products are the rows times the right operand's own two axes, so that it is read along its last.
  int64_t depthAxis = op.getBTrans() ? 2 : 1;
  SmallVector<int64_t> shape{op.getType().getDimSize(0), shapeOf(op.getB())[0], shapeOf(op.getB())[1]};
  auto asLeft = [&](Value tile) {
    if (op.getATrans())
      tile = TransposeOp::create(b, tileType(tile).clone({shapeOf(tile)[1], shapeOf(tile)[0]}), tile,
                                 ArrayRef<int64_t>{1, 0});
    return widen(tile, 3 - depthAxis);
  };
  auto times = [&](Value lhs, Value rhs) -> Value {
    return BinaryOp::create(b, op.getType().clone(shape), BinaryKind::Mul, lhs, rhs);
  };
  Value left = asLeft(op.getA()), products = times(left, widen(op.getB(), 0));
  int64_t run = op.getBTrans() && target.bufferBytes > 0 ? runOfNarrow(op.getB()) : 0;
  if (run)
    products.getDefiningOp()->setAttr(kRunAttr, b.getI64IntegerAttr(run));
  Value factors = leftFactors ? asLeft(leftFactors) : Value();
  if (rightFactors)
    factors = factors ? times(factors, widen(rightFactors, 0)) : widen(rightFactors, 0);
  if (factors)
    products = times(products, factors);
  // A core with no buffer level is one thread. It keeps no products, but sums a long run of each row in registers.
  bool sumsRuns = op.getBTrans() && target.bufferBytes == 0;
  // The runs of all the rows should stay in L1, beside the stream of the right operand.
  int64_t last = sumsRuns ? (rows <= 2 ? 8192 / rows : 512) : op.getBTrans() ? 256 : 64;
  if (ShapedType::isStatic(shape[2]))
    last = std::min(last, static_cast<int64_t>(llvm::PowerOf2Ceil(shape[2])));
  int64_t middle = sumsRuns ? 32 : target.vectorElements / last / (rows > 2 ? 2 : 1);
  if (run)
    std::tie(middle, last) = tileOfNarrow(op, run, target);
  products.getDefiningOp()->setAttr(kPreferredShapeAttr, b.getDenseI64ArrayAttr({rows, middle, last}));

  shape[depthAxis] = 1;
  auto sums = ReduceOp::create(b, op.getType().clone(shape), ReduceKind::Sum, products, depthAxis, op.getDepth());
  if (sumsRuns || run)
    sums->setAttr(kReducedEachTripAttr, b.getUnitAttr());
  op.replaceAllUsesWith(ReshapeOp::create(b, op.getType(), sums).getResult());
  op.erase();
  return true;
}

tile::core::Schedule scheduleForRows(int64_t rows, int64_t columns, const Target &target) {
  auto rounded = static_cast<int64_t>(llvm::PowerOf2Ceil(std::clamp<int64_t>(rows, 1, target.maxRows)));
  if (rounded > target.vectorRows)
    return {.rows = rounded < target.maxRows ? std::max(rounded, target.rowMultiple) : 0};
  // From three rows on, a thread would read several times as much of them as of its weights. But wide tiles are few.
  bool shares = rounded > 2 && columns >= 2 * target.cores * target.maxColumns;
  return {.rows = rounded, .columns = shares ? target.maxColumns : 0};
}

bool preparesAhead(Operation *matmul, const Target &target) {
  return target.decodesAhead && (!target.profile.empty() || !scheduleOf(matmul, target).rows);
}

} // namespace tilec
