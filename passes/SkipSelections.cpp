// A causal mask changes only the pieces on the diagonal, yet would cost every piece a comparison for each element.
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace tilec {
namespace {

constexpr int64_t kLeastElements = 2048;

BinaryOp asSumOrDifference(Value tile) {
  auto op = tile.getDefiningOp<BinaryOp>();
  return op && (op.getKind() == BinaryKind::Add || op.getKind() == BinaryKind::Sub) ? op : nullptr;
}

bool isPosition(Value tile) {
  if (BinaryOp op = asSumOrDifference(tile))
    return llvm::all_of(op->getOperands(), isPosition);
  return elementOf(tile).isInteger(64) && isa_and_nonnull<IotaOp, SplatOp, FullOp>(tile.getDefiningOp());
}

/// The least and the greatest element of a position, the wrong way round if it overflows in between.
std::array<Value, 2> rangeOf(ImplicitLocOpBuilder &b, Value tile) {
  if (auto iota = tile.getDefiningOp<IotaOp>())
    return {arith::ConstantIntOp::create(b, 0, 64),
            arith::ConstantIntOp::create(b, shapeOf(tile)[iota.getAxis()] - 1, 64)};
  BinaryOp op = asSumOrDifference(tile);
  if (!op) {
    auto full = tile.getDefiningOp<FullOp>();
    Value only = full ? arith::ConstantOp::create(b, full.getValue()) : tile.getDefiningOp<SplatOp>().getValue();
    return {only, only};
  }
  std::array lhs = rangeOf(b, op->getOperand(0)), rhs = rangeOf(b, op->getOperand(1));
  if (op.getKind() == BinaryKind::Add)
    return {arith::AddIOp::create(b, lhs[0], rhs[0]), arith::AddIOp::create(b, lhs[1], rhs[1])};
  return {arith::SubIOp::create(b, lhs[0], rhs[1]), arith::SubIOp::create(b, lhs[1], rhs[0])};
}

Value copyOf(OpBuilder &builder, Value tile) {
  IRMapping mapping;
  for (Value operand : llvm::make_filter_range(tile.getDefiningOp()->getOperands(), isTile))
    mapping.map(operand, copyOf(builder, operand));
  return builder.clone(*tile.getDefiningOp(), mapping)->getResult(0);
}

void skip(WhereOp op) {
  auto condition = op->getOperand(0).getDefiningOp<CompareOp>();
  bool keepsFirst = op->getOperand(1).getType() == op.getType();
  Value kept = op->getOperand(keepsFirst ? 1 : 2);
  if (!condition || !llvm::all_of(condition->getOperands(), isPosition) || kept.getType() != op.getType() ||
      op.getType().getNumElements() < kLeastElements || condition.getRelation() == Relation::Eq ||
      condition.getRelation() == Relation::Ne)
    return;
  // The piece is kept whole if `below` is under `above` throughout.
  Relation relation = condition.getRelation();
  bool firstIsBelow = (relation == Relation::Lt || relation == Relation::Le) == keepsFirst;
  bool isStrict = (relation == Relation::Lt || relation == Relation::Gt) == keepsFirst;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  std::array below = rangeOf(b, condition->getOperand(firstIsBelow ? 0 : 1));
  std::array above = rangeOf(b, condition->getOperand(firstIsBelow ? 1 : 0));
  using enum arith::CmpIPredicate;
  Value whole = arith::CmpIOp::create(b, isStrict ? slt : sle, below[1], above[0]);
  for (auto [least, greatest] : {below, above})
    whole = arith::AndIOp::create(b, whole, arith::CmpIOp::create(b, sle, least, greatest));

  auto branch = scf::IfOp::create(b, op.getType(), whole, true, true);
  op.replaceAllUsesWith(branch.getResult(0));
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, kept);
  b.setInsertionPointToEnd(branch.elseBlock());
  op->setOperand(0, copyOf(b, condition));
  op->moveBefore(scf::YieldOp::create(b, op.getResult()));
}

} // namespace

LogicalResult skipSelections(KernelOp kernel, const Target &) {
  SmallVector<WhereOp> selections;
  kernel.walk([&](WhereOp op) { selections.push_back(op); });
  llvm::for_each(selections, skip);
  return success();
}

} // namespace tilec
