#include "codegen/gpu/ScaleWeights.h"

#include "codegen/gpu/Roles.h"
#include "passes/analysis/Slices.h"

namespace tilec {
namespace {

Value convert(ImplicitLocOpBuilder &b, Value tile, Type element) {
  return b.createOrFold<CastOp>(tileType(tile).clone(element), tile);
}

BinaryOp combine(ImplicitLocOpBuilder &b, BinaryKind kind, Value lhs, Value rhs) {
  return BinaryOp::create(b, lhs.getType(), kind, lhs, rhs);
}

BinaryOp asBinary(Value tile, BinaryKind kind) {
  auto op = tile.getDefiningOp<BinaryOp>();
  return op && op.getKind() == kind ? op : nullptr;
}

/// What a tile is converted from, if that has at most 8 bits. Every 16-bit float holds such values.
Value codesOf(Value tile) {
  auto cast = tile.getDefiningOp<CastOp>();
  return cast && storageBits(elementOf(cast.getSource())) <= 8 && !isa<Float8E8M0FNUType>(elementOf(cast.getSource()))
             ? cast.getSource()
             : Value();
}

/// Whether a tile is converted from `i4`, perhaps with its sign flipped on the way.
bool fitsInt4(Value tile) {
  if (auto full = tile.getDefiningOp<FullOp>(); full && elementOf(tile).isSignlessInteger())
    return cast<IntegerAttr>(full.getValue()).getValue().isSignedIntN(4);
  return elementOf(tile).isSignlessInteger(4) ||
         (elementOf(tile).isSignlessInteger(8) && (tile.getDefiningOp<CastOp>() || asBinary(tile, BinaryKind::Xor)) &&
          llvm::all_of(tile.getDefiningOp()->getOperands(), fitsInt4));
}

Value constantLike(ImplicitLocOpBuilder &b, Value tile, double value) {
  return FullOp::create(b, RankedTensorType::get({}, elementOf(tile)), b.getFloatAttr(elementOf(tile), value),
                        ValueRange());
}

/// The approximate product of steps and scales that a 16-bit operand is; or null.
BinaryOp approximateProductOf(Value operand) {
  auto narrowed = operand.getDefiningOp<CastOp>();
  BinaryOp product = asBinary(narrowed ? narrowed.getSource() : operand, BinaryKind::Mul);
  return product && product->hasAttr(kApproximateAttr) && storageBits(elementOf(operand)) == 16 &&
                 isa<FloatType>(elementOf(product)) && product.getLhs().getType() == product.getType() &&
                 product.getRhs().getType() == product.getType()
             ? product
             : nullptr;
}

/// Codes, or codes less an offset, in a 16-bit type; or null.
Value narrowSteps(ImplicitLocOpBuilder &b, Value steps, Type type) {
  if (elementOf(steps) == type)
    return steps;
  if (Value codes = codesOf(steps))
    return convert(b, codes, type);
  BinaryOp difference = asBinary(steps, BinaryKind::Sub);
  Value codes = difference ? codesOf(difference.getLhs()) : nullptr;
  if (!codes || !fitsInt4(codes) || !llvm::all_equal(difference.getOperandTypes()))
    return nullptr;
  codes = convert(b, codes, type);
  Value offsets = difference.getRhs();
  if (Value whole = codesOf(offsets); whole && isa<IntegerType>(elementOf(whole)))
    return combine(b, BinaryKind::Sub, codes, convert(b, whole, type));
  // Large offsets would overflow f16.
  if (!type.isBF16())
    return nullptr;
  // The nearest code is taken off exactly. What is left of the offset is then no larger than any step.
  Value nearest = combine(b, BinaryKind::Min, combine(b, BinaryKind::Max, offsets, constantLike(b, offsets, -8)),
                          constantLike(b, offsets, 7));
  nearest = UnaryOp::create(b, nearest.getType(), UnaryKind::Rint, nearest);
  BinaryOp whole = combine(b, BinaryKind::Sub, codes, convert(b, nearest, type));
  whole->setAttr(kOfCodesAttr, b.getUnitAttr());
  return combine(b, BinaryKind::Sub, whole, convert(b, combine(b, BinaryKind::Sub, offsets, nearest), type));
}

/// Whether scales have no more bits than a type.
bool isHeldBy(Value scales, Type type) {
  auto widened = scales.getDefiningOp<CastOp>();
  return elementOf(widened ? widened.getSource() : scales) == type || elementOf(scales) == type;
}

} // namespace

std::optional<ScaledWeights> weightsForScaledSums(ImplicitLocOpBuilder &b, MultiplyOp op) {
  constexpr int64_t leastBlock = 64;
  BinaryOp product = op.getATrans() ? nullptr : approximateProductOf(op.getA());
  if (!product)
    return std::nullopt;
  llvm::SetVector<Operation *> sources = pointwiseSourcesOf(product.getRhs());
  auto fetch = dyn_cast_or_null<FetchOp>(sources.empty() ? nullptr : sources.front());
  if (!fetch || shapeOf(fetch) != shapeOf(product) ||
      !llvm::all_of(llvm::drop_begin(sources), llvm::IsaPred<CastOp, UnaryOp>))
    return std::nullopt;
  // For each block, a thread has a multiplication for every 2 columns, in place of one or two for every 4 of K.
  Type type = elementOf(op.getA());
  int64_t block = shapeOf(fetch)[1] / fetch.getBuffer().getType().getColumns();
  if (block % leastBlock != 0 || 2 * shapeOf(op)[1] >= block * (isHeldBy(product.getRhs(), type) ? 1 : 2))
    return std::nullopt;
  Value steps = narrowSteps(b, product.getLhs(), type);
  return steps ? std::optional(ScaledWeights{steps, product.getRhs(), block}) : std::nullopt;
}

Value scalesOfBlock(ImplicitLocOpBuilder &b, const ScaledWeights &weights, int64_t number) {
  llvm::SetVector<Operation *> sources = pointwiseSourcesOf(weights.scales);
  auto fetch = cast<FetchOp>(sources.front());
  BufferType all = fetch.getBuffer().getType();
  auto column = BufferType::get(b.getContext(), all.getRows(), 1, all.getElementType(), all.getContiguousAxis());
  std::array<int64_t, 2> shape{shapeOf(fetch)[0], 1};
  Value scales =
      FetchOp::create(b, tileType(fetch).clone(shape),
                      SubviewOp::create(b, column, fetch.getBuffer(), ArrayRef<int64_t>{0, number}), fetch.getShift());
  for (Operation *op : llvm::drop_begin(sources)) {
    Operation *copy = b.clone(*op);
    copy->setOperand(0, scales);
    scales = copy->getResult(0);
    scales.setType(tileType(scales).clone(shape));
  }
  return convert(b, scales, b.getF32Type());
}

Value inNarrowArithmetic(ImplicitLocOpBuilder &b, Value operand) {
  if (auto mask = operand.getDefiningOp<MaskOp>()) {
    Operation *copy = mask->clone();
    copy->setOperand(0, inNarrowArithmetic(b, mask.getSource()));
    return b.insert(copy)->getResult(0);
  }
  BinaryOp product = approximateProductOf(operand);
  Type type = elementOf(operand);
  if (!product || product == operand.getDefiningOp() || !(type.isBF16() || isHeldBy(product.getRhs(), type)))
    return operand;
  Value steps = narrowSteps(b, product.getLhs(), type), scales = product.getRhs();
  if (!steps)
    return operand;
  if (isHeldBy(scales, type))
    return combine(b, BinaryKind::Mul, steps, scales.getDefiningOp<CastOp>().getSource());
  // Rounding a scale would move all the weights of its block the same way, so it is split in two.
  scales = convert(b, scales, b.getF32Type());
  Value bits = BitcastOp::create(b, tileType(scales).clone(b.getI32Type()), scales);
  Value mask =
      FullOp::create(b, RankedTensorType::get({}, b.getI32Type()), b.getI32IntegerAttr(-0x10000), ValueRange());
  Value truncated = BitcastOp::create(b, scales.getType(), combine(b, BinaryKind::And, bits, mask));
  Value high = convert(b, truncated, type), low = convert(b, combine(b, BinaryKind::Sub, scales, truncated), type);
  Value ofLow = combine(b, BinaryKind::Mul, steps, low);
  BinaryOp sum = combine(b, BinaryKind::Add, combine(b, BinaryKind::Mul, steps, high), ofLow);
  sum->setAttr(kFusesAttr, b.getI64IntegerAttr(0));
  return sum;
}

} // namespace tilec
