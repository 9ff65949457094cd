#include "dialect/Verify.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tilec {
namespace {

/// The classes of element type that an operation takes.
enum Takes : uint8_t { Floats = 1, Integers = 2, Booleans = 4 };

LogicalResult verifyTakes(Operation *op, StringRef operation, Type element, int takes) {
  int found = 0;
  if (element.isInteger(1))
    found = Booleans;
  else if (element.getIntOrFloatBitWidth() >= (isa<FloatType>(element) ? 16 : 8))
    found = isa<FloatType>(element) ? Floats : Integers;
  if (!(found & takes))
    return op->emitOpError() << operation << " does not take " << element << "; cast it first";
  return success();
}

LogicalResult verifySameElement(Operation *op, Value source) {
  return verifyElement(op, "the result", elementOf(op->getResult(0)), elementOf(source));
}

SmallVector<int64_t> withoutUnitAxes(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector(shape, [](int64_t size) { return size != 1; });
}

} // namespace

LogicalResult verifyPointwise(Operation *op) {
  if (!llvm::all_of(op->getOperandTypes(), isTileType) || !isTileType(op->getResult(0).getType()))
    return success(); // The operand constraints report this.
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  SmallVector<int64_t> wanted(shape.size(), 1);
  if (isa<BroadcastOp>(op))
    llvm::transform(shape, wanted.begin(), [](int64_t size) { return ShapedType::isDynamic(size) ? 1 : size; });
  for (Value operand : op->getOperands()) {
    if (hasLayout(op->getResult(0)) &&
        (!hasLayout(operand) || layoutOf(operand) != layoutOf(op->getResult(0)).collapsedTo(shapeOf(operand))))
      return op->emitOpError("needs operands in the layout of its result");
    if (shapeOf(operand).empty())
      continue;
    if (!broadcastsTo(shapeOf(operand), shape))
      return op->emitOpError() << "cannot broadcast " << operand.getType() << " to " << op->getResult(0).getType();
    for (auto [size, own] : llvm::zip(wanted, shapeOf(operand)))
      size = broadcastSize(size, own).value_or(size);
  }
  return verifyShape(op, wanted);
}

LogicalResult FullOp::verify() {
  if (failed(verifyElement(*this, "the value", getValue().getType(), elementOf(getResult()))))
    return failure();
  return verifyDynamicSizes(*this, getSizes());
}

LogicalResult SplatOp::verify() {
  if (failed(verifyElement(*this, "the value", getValue().getType(), elementOf(getResult()))))
    return failure();
  return verifyDynamicSizes(*this, getSizes());
}

LogicalResult IotaOp::verify() {
  if (failed(verifyElement(*this, "the result", elementOf(getResult()), IntegerType::get(getContext(), 64))) ||
      failed(verifyAxis(*this, getAxis(), getResult())))
    return failure();
  return verifyDynamicSizes(*this, getSizes());
}

LogicalResult UnaryOp::verify() {
  int takes = Floats;
  if (getKind() <= UnaryKind::Not)
    takes = Integers | (getKind() == UnaryKind::Not ? Booleans : Floats);
  if (failed(verifyTakes(*this, stringifyUnaryKind(getKind()), elementOf(getSource()), takes)))
    return failure();
  return verifySameElement(*this, getSource());
}

LogicalResult BinaryOp::verify() {
  int takes = Integers;
  if (getKind() < BinaryKind::Pow)
    takes = Floats | Integers;
  else if (getKind() == BinaryKind::Pow)
    takes = Floats;
  else if (getKind() >= BinaryKind::And && getKind() <= BinaryKind::Xor)
    takes = Integers | Booleans;
  if (failed(verifyElement(*this, "the right operand", elementOf(getRhs()), elementOf(getLhs()))) ||
      failed(verifyTakes(*this, stringifyBinaryKind(getKind()), elementOf(getLhs()), takes)))
    return failure();
  return verifySameElement(*this, getLhs());
}

LogicalResult CompareOp::verify() {
  int takes = Floats | Integers | (getRelation() <= Relation::Ne ? Booleans : 0);
  if (failed(verifyElement(*this, "the right operand", elementOf(getRhs()), elementOf(getLhs()))) ||
      failed(verifyTakes(*this, stringifyRelation(getRelation()), elementOf(getLhs()), takes)))
    return failure();
  return verifyElement(*this, "the result", elementOf(getResult()), IntegerType::get(getContext(), 1));
}

LogicalResult WhereOp::verify() {
  if (failed(verifyElement(*this, "the condition", elementOf(getCondition()), IntegerType::get(getContext(), 1))) ||
      failed(verifyElement(*this, "the second choice", elementOf(getIfFalse()), elementOf(getIfTrue()))))
    return failure();
  return verifySameElement(*this, getIfTrue());
}

LogicalResult CastOp::verify() { return verifyShape(*this, shapeOf(getSource())); }

OpFoldResult CastOp::fold(FoldAdaptor) { return getSource().getType() == getType() ? getSource() : Value(); }

LogicalResult BitcastOp::verify() {
  Type from = elementOf(getSource()), to = elementOf(getResult());
  auto holdsHalf = [](Type word, Type half) { return word.isInteger(32) && half.getIntOrFloatBitWidth() == 16; };
  if (from.getIntOrFloatBitWidth() != to.getIntOrFloatBitWidth() && !holdsHalf(from, to) && !holdsHalf(to, from))
    return emitOpError() << "needs types of one width, or i32 and a 16-bit float, not " << from << " and " << to;
  return success();
}

LogicalResult BroadcastOp::verify() { return verifySameElement(*this, getSource()); }

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return getSource().getType() == getType() ? getSource() : Value(); }

LogicalResult TransposeOp::verify() {
  if (getOrder().size() != shapeOf(getSource()).size() || !isPermutationVector(getOrder()))
    return emitOpError() << "needs an order that names each of the " << shapeOf(getSource()).size() << " axes once";
  if (failed(verifySameElement(*this, getSource())))
    return failure();
  return verifyShape(*this, applyPermutation(shapeOf(getSource()), getOrder()));
}

bool ReshapeOp::changesOnlyUnitAxes() {
  return withoutUnitAxes(shapeOf(getSource())) == withoutUnitAxes(shapeOf(getResult()));
}

LogicalResult ReshapeOp::verify() {
  RankedTensorType source = getSource().getType();
  if (getType().getRank() == 0 && source.getRank() != 0)
    return emitOpError("cannot give rank 0, which has no extent to keep");
  if (!changesOnlyUnitAxes() && (!source.hasStaticShape() || !getType().hasStaticShape() ||
                                 source.getNumElements() != getType().getNumElements()))
    return emitOpError() << "needs static shapes with equally many elements, not " << source << " and " << getType();
  return verifySameElement(*this, getSource());
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return getSource().getType() == getType() ? getSource() : Value(); }

SmallVector<ReshapeRun> reshapeRuns(ArrayRef<int64_t> source, ArrayRef<int64_t> result) {
  SmallVector<ReshapeRun> runs;
  int64_t s = 0, r = 0;
  while (llvm::product_of(source.drop_front(s)) > 1) {
    ReshapeRun run{s, s, r, r};
    int64_t sourceElements = 1, resultElements = 1;
    while (sourceElements != resultElements || sourceElements == 1) {
      if (sourceElements <= resultElements)
        sourceElements *= source[s++];
      else
        resultElements *= result[r++];
    }
    runs.push_back({run.sourceBegin, s, run.resultBegin, r});
  }
  if (runs.empty())
    runs.push_back({0, 0, 0, 0});
  runs.back().sourceEnd = source.size();
  runs.back().resultEnd = result.size();
  return runs;
}

/// What reductions and scans have in common.
static LogicalResult verifyCombining(Operation *op, Value source, int64_t axis) {
  Type element = elementOf(source);
  if (!element.isF32() && !element.isSignlessInteger(32) && !element.isSignlessInteger(64))
    return op->emitOpError() << "takes f32, i32 or i64, not " << element;
  return failure(failed(verifyAxis(op, axis, source)) || failed(verifySameElement(op, source)));
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyCombining(*this, getSource(), getAxis())))
    return failure();
  SmallVector<int64_t> shape(shapeOf(getSource()));
  shape[getAxis()] = 1;
  return verifyShape(*this, shape);
}

TypedAttr identityOf(ReduceKind kind, Type element) {
  if (kind == ReduceKind::Sum)
    return Builder(element.getContext()).getZeroAttr(element);
  if (auto type = dyn_cast<FloatType>(element))
    return FloatAttr::get(element, APFloat::getInf(type.getFloatSemantics(), kind == ReduceKind::Max));
  unsigned bits = element.getIntOrFloatBitWidth();
  return IntegerAttr::get(element,
                          kind == ReduceKind::Max ? APInt::getSignedMinValue(bits) : APInt::getSignedMaxValue(bits));
}

BinaryKind combinerOf(ReduceKind kind) {
  static constexpr std::array combiners{BinaryKind::Add, BinaryKind::Max, BinaryKind::Min};
  return combiners[static_cast<size_t>(kind)];
}

LogicalResult ScanOp::verify() {
  if (failed(verifyCombining(*this, getSource(), getAxis())))
    return failure();
  if (getFactors() && (getKind() != ScanKind::Sum || getFactors().getType() != getSource().getType()))
    return emitOpError("takes factors only for a sum, and of the source's type");
  SmallVector<int64_t> shape(shapeOf(getSource()));
  shape[getAxis()] = 1;
  if ((getInitial() || getLast()) &&
      (!getInitial() || !getLast() || getInitial().getType() != getLast().getType() ||
       !llvm::equal(shapeOf(getLast()), shape) || elementOf(getLast()) != elementOf(getSource())))
    return emitOpError("needs both an initial and a last value, each like one slice of the source, or neither");
  return verifyShape(*this, shapeOf(getSource()));
}

TypedAttr identityOf(ScanKind kind, Type element) {
  if (kind == ScanKind::Product)
    return Builder(element.getContext()).getOneAttr(element);
  return identityOf(kind == ScanKind::Sum   ? ReduceKind::Sum
                    : kind == ScanKind::Max ? ReduceKind::Max
                                            : ReduceKind::Min,
                    element);
}

BinaryKind combinerOf(ScanKind kind) {
  static constexpr std::array combiners{BinaryKind::Add, BinaryKind::Mul, BinaryKind::Max, BinaryKind::Min};
  return combiners[static_cast<size_t>(kind)];
}

LogicalResult verifyMatmulShapes(Operation *op, Value a, Value b, const MatmulAxes &axes,
                                 std::optional<ArrayRef<int64_t>> hint) {
  ArrayRef<int64_t> left = shapeOf(a), right = shapeOf(b);
  if (left.size() < 2 || left.size() != right.size())
    return op->emitOpError() << "needs operands of one rank, at least 2, not " << left.size() << " and "
                             << right.size();
  if (!mayAgree(left[axes.aDepth], right[axes.bDepth]))
    return op->emitOpError() << "has operands that differ in K: " << left[axes.aDepth] << " and " << right[axes.bDepth];
  if (hint && (hint->size() != 7 || *llvm::min_element(*hint) < 0))
    return op->emitOpError("needs a hint of 7 numbers, none negative");
  SmallVector<int64_t> shape;
  for (auto [lhs, rhs] : llvm::zip(left.drop_back(2), right)) {
    if (!broadcastSize(lhs, rhs))
      return op->emitOpError() << "has operands that differ in a batch size: " << lhs << " and " << rhs;
    shape.push_back(*broadcastSize(lhs, rhs));
  }
  shape.append({left[axes.aRow], right[axes.bColumn]});
  return verifyShape(op, shape);
}

LogicalResult verifyScheduledScales(Operation *op, RankedTensorType scaleA, RankedTensorType scaleB,
                                    ArrayRef<int64_t> shape, int64_t depth) {
  auto fits = [&](RankedTensorType scale, int64_t rows) {
    int64_t block = scale ? scaleBlockOf(scale.getElementType()) : 0;
    return block && depth % block == 0 && scale.getShape() == ArrayRef<int64_t>{rows, depth / block};
  };
  if ((scaleA || scaleB) && (shape.size() != 2 || !fits(scaleA, shape[0]) || !fits(scaleB, shape[1]) ||
                             scaleA.getElementType() != scaleB.getElementType()))
    return op->emitOpError("needs two scales of one type, with an element for each block of each row and column");
  return success();
}

LogicalResult MatmulOp::verify() {
  Type element = elementOf(getA());
  if (isa<Float8E8M0FNUType>(element) || (isa<IntegerType>(element) && !element.isSignlessInteger(8)))
    return emitOpError() << "does not multiply " << element;
  Type sum = isa<FloatType>(element) ? Type(Float32Type::get(getContext())) : IntegerType::get(getContext(), 32);
  if ((!getScaleA() && failed(verifyElement(*this, "the right operand", elementOf(getB()), element))) ||
      failed(verifyElement(*this, "the result", elementOf(getResult()), sum)))
    return failure();
  if (getAccumulator() && getAccumulator().getType() != getType())
    return emitOpError("needs an accumulator of the result's type");
  if (failed(verifyMatmulShapes(*this, getA(), getB(), MatmulAxes(*this), getHint())))
    return failure();
  if (getDepth() && getScaleA() && getScaleB() && shapeOf(getScaleA()) == shapeOf(getA()) &&
      shapeOf(getScaleB()) == shapeOf(getB()))
    return success();
  auto typeOrNull = [](Value scale) { return scale ? tileType(scale) : nullptr; };
  return verifyScheduledScales(*this, typeOrNull(getScaleA()), typeOrNull(getScaleB()), getType().getShape(),
                               shapeOf(getA())[MatmulAxes(*this).aDepth]);
}

} // namespace tilec
