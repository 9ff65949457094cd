#include "codegen/gpu/NarrowIndices.h"

#include "codegen/common/Arithmetic.h"

namespace tilec {

bool NarrowIndices::emit(ImplicitLocOpBuilder &b, Operation *op, IRMapping &scalars) {
  auto divide = dyn_cast<DivideOp>(op);
  bool isNatural = divide && ranges.of(divide.getLhs()).least >= 0 && ranges.of(divide.getRhs()).least >= 1;
  auto isNarrow = [&](Value index) { return fits(index); };
  if (!(isNatural || isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp, arith::CmpIOp,
                         arith::SelectOp>(op)) ||
      !op->getOperands().back().getType().isInteger(64) || !llvm::all_of(op->getOperands(), isNarrow) ||
      !fits(op->getResult(0)))
    return false;
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value index) -> Value {
    Number value(b, scalars.lookup(index));
    return index.getType().isInteger(64) ? value.resize(32) : value;
  });
  Value result;
  if (divide) {
    // The sum of two numbers below 2^31 does not wrap when it is read as unsigned.
    Number lhs(b, operands[0]), rhs(b, operands[1]);
    result = divide.getKind() == Division::Remainder ? lhs.apply<arith::RemUIOp>(rhs)
             : divide.getKind() == Division::Ceil    ? (lhs + (rhs - 1)).apply<arith::DivUIOp>(rhs)
                                                     : lhs.apply<arith::DivUIOp>(rhs);
  } else {
    Operation *copy = op->clone();
    copy->setOperands(operands);
    result = b.insert(copy)->getResult(0);
    if (!isa<arith::CmpIOp>(op))
      result.setType(b.getI32Type());
    if (auto exact = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(copy))
      copy->setAttr(exact.getIntegerOverflowAttrName(),
                    arith::IntegerOverflowFlagsAttr::get(b.getContext(), arith::IntegerOverflowFlags::nsw));
  }
  if (!isa<arith::CmpIOp>(op))
    result = Number(b, result).resize(64, /*isSigned=*/ranges.of(op->getResult(0)).least < 0);
  scalars.map(op->getResult(0), result);
  return true;
}

Value NarrowIndices::emitElement(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands) {
  using enum BinaryKind;
  auto binary = dyn_cast<BinaryOp>(op);
  auto unary = dyn_cast<UnaryOp>(op);
  bool isPlain = binary ? llvm::is_contained({Add, Sub, Mul, Min, Max}, binary.getKind())
                        : isa<CompareOp, WhereOp>(op) || (unary && unary.getKind() == UnaryKind::Abs);
  auto isNarrow = [&](Value tile) {
    return elementOf(tile).isInteger(1) || ranges.ofElements(tile).isWithin(INT32_MAX);
  };
  if (!isPlain || !elementOf(op->getOperands().back()).isInteger(64) || !llvm::all_of(op->getOperands(), isNarrow) ||
      !isNarrow(op->getResult(0)))
    return nullptr;
  auto narrow = llvm::map_to_vector<3>(operands, [&](Value each) -> Value {
    return narrowFormOf(each)             ? narrowFormOf(each)
           : each.getType().isInteger(64) ? Number(b, each).resize(32).get()
                                          : each;
  });
  if (auto compare = dyn_cast<CompareOp>(op))
    return Number(b, narrow[0]).compare(compare.getRelation(), narrow[1]);
  Value result = binary  ? emitBinary(b, binary.getKind(), b.getI32Type(), narrow[0], narrow[1])
                 : unary ? Number(b, narrow[0]).abs().get()
                         : Number(b, narrow[2]).unless({b, narrow[0]}, narrow[1]).get();
  return Number(b, result).resize(64);
}

Value narrowFormOf(Value wide) {
  auto widened = wide.getDefiningOp<arith::ExtSIOp>();
  return widened && widened.getIn().getType().isInteger(32) ? widened.getIn() : Value();
}

bool NarrowIndices::fits(scf::ForOp loop) {
  return fits(loop.getLowerBound()) && fits(loop.getUpperBound()) && fits(loop.getStep()) &&
         (ranges.of(loop.getInductionVar()) + ranges.of(loop.getStep())).isWithin(INT32_MAX);
}

} // namespace tilec
