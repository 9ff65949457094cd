#include "passes/analysis/IndexBuilder.h"

#include "passes/analysis/IndexAnalysis.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

namespace tilec {
namespace {

constexpr int64_t kFarOffset = int64_t{1} << 62;

/// Of two values that are both in scope somewhere, whether the first comes into scope before the second.
bool isEarlier(Value first, Value second) {
  if (first.getParentBlock() != second.getParentBlock())
    return first.getParentRegion()->isProperAncestor(second.getParentRegion());
  if (isa<BlockArgument>(first) || isa<BlockArgument>(second))
    return isa<OpResult>(second);
  return first.getDefiningOp()->isBeforeInBlock(second.getDefiningOp());
}

bool computesTheSame(Operation *lhs, Operation *rhs) {
  return lhs->getName() == rhs->getName() && lhs->getResultTypes() == rhs->getResultTypes() &&
         lhs->getAttrDictionary() == rhs->getAttrDictionary() &&
         (llvm::equal(lhs->getOperands(), rhs->getOperands()) ||
          (lhs->hasTrait<OpTrait::IsCommutative>() &&
           llvm::equal(lhs->getOperands(), llvm::reverse(rhs->getOperands()))));
}

/// An equal op is among the users of every operand, and a size may have thousands.
Value leastUsedOperandOf(Operation *op) {
  auto uses = llvm::map_to_vector<4>(op->getOperands(), [](Value operand) { return operand.use_begin(); });
  while (true)
    for (auto [use, operand] : llvm::zip(uses, op->getOperands()))
      if (++use == operand.use_end())
        return operand;
}

Value constantIn(KernelOp kernel, TypedAttr value) {
  for (Operation &op : *kernel.getBody()) {
    auto constant = dyn_cast<arith::ConstantOp>(op);
    if (!constant)
      break;
    if (constant.getProperties().value == value)
      return constant;
  }
  auto builder = OpBuilder::atBlockBegin(kernel.getBody());
  return arith::ConstantOp::create(builder, kernel.getLoc(), value);
}

} // namespace

Value IndexBuilder::constant(int64_t value) { return constantIn(kernel, Builder(kernel).getI64IntegerAttr(value)); }

template <typename OpType, typename... Arguments> Value IndexBuilder::build(Arguments... arguments) {
  OpBuilder detached(kernel.getContext());
  return place(OpType::create(detached, kernel.getLoc(), arguments...));
}

Value IndexBuilder::place(Operation *op) {
  SmallVector<OpFoldResult, 1> folded;
  if (succeeded(op->fold(folded)) && !folded.empty()) {
    op->destroy();
    auto value = dyn_cast<Value>(folded[0]);
    return value ? value : constantIn(kernel, cast<TypedAttr>(cast<Attribute>(folded[0])));
  }
  Value last = *llvm::max_element(op->getOperands(), isEarlier);
  Block *block = last.getParentBlock();
  auto position = isa<OpResult>(last) ? std::next(last.getDefiningOp()->getIterator()) : block->begin();
  while (position != block->end() && isa<arith::ConstantOp>(*position))
    ++position;
  for (Operation *user : leastUsedOperandOf(op).getUsers())
    if (user != op && user->getBlock() && computesTheSame(user, op)) {
      op->destroy();
      if (position == block->end() || &*position != user)
        user->moveBefore(block, position);
      return user->getResult(0);
    }
  block->getOperations().insert(position, op);
  return op->getResult(0);
}

Value IndexBuilder::add(Value lhs, Value rhs) { return build<arith::AddIOp>(lhs, rhs); }
Value IndexBuilder::mul(Value lhs, Value rhs) { return build<arith::MulIOp>(lhs, rhs); }
Value IndexBuilder::divide(Division kind, Value lhs, Value rhs) { return build<DivideOp>(kind, lhs, rhs); }

Value IndexBuilder::sub(Value lhs, Value rhs) {
  Linear difference = modularFormOf(lhs) - modularFormOf(rhs);
  if (difference.terms.empty())
    return constant(static_cast<int64_t>(difference.constant));
  return build<arith::SubIOp>(lhs, rhs);
}

Value IndexBuilder::min(Value lhs, Value rhs) {
  if (provablyAtMost(lhs, rhs))
    return lhs;
  return provablyAtMost(rhs, lhs) ? rhs : build<arith::MinSIOp>(lhs, rhs);
}

Value IndexBuilder::max(Value lhs, Value rhs) {
  if (provablyAtMost(rhs, lhs))
    return lhs;
  return provablyAtMost(lhs, rhs) ? rhs : build<arith::MaxSIOp>(lhs, rhs);
}

Value IndexBuilder::guard(Value position, Value size) {
  if (provablyAtMost(0, position) && provablyAtMost(Linear(position) + 1, size))
    return unlimited();
  return build<GuardOp>(position, size);
}

Value IndexBuilder::less(Value lhs, Value rhs) {
  bool holds = provablyAtMost(Linear(lhs) + 1, rhs);
  return holds || provablyAtMost(rhs, lhs) ? constantIn(kernel, Builder(kernel).getBoolAttr(holds))
                                           : build<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs, rhs);
}

Value IndexBuilder::select(Value condition, Value then, Value otherwise) {
  return build<arith::SelectOp>(condition, then, otherwise);
}

Value IndexBuilder::saturate(Value offset) { return min(max(offset, constant(-kFarOffset)), constant(kFarOffset)); }

Value IndexBuilder::unsaturated(Value offset) {
  if (auto least = offset.getDefiningOp<arith::MinSIOp>(); least && isConstantIntValue(least.getRhs(), kFarOffset))
    offset = least.getLhs();
  if (auto most = offset.getDefiningOp<arith::MaxSIOp>(); most && isConstantIntValue(most.getRhs(), -kFarOffset))
    offset = most.getLhs();
  return offset;
}

Value IndexBuilder::product(ValueRange factors) {
  Value result = constant(1);
  for (Value factor : factors)
    result = mul(result, factor);
  return result;
}

bool IndexBuilder::isMovable(Operation *op) {
  if (auto read = dyn_cast<ReadOp>(op)) {
    auto argument = read.getSource().getDefiningOp<ArgumentOp>();
    return argument && argument.getRole() == Role::Input;
  }
  return isa<DivideOp, GuardOp>(op) || isa<arith::ArithDialect>(op->getDialect());
}

Value IndexBuilder::rebuild(Operation *op, ValueRange operands) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return constantIn(kernel, constant.getValue());
  if (isa<arith::MinSIOp>(op))
    return min(operands[0], operands[1]);
  if (isa<arith::MaxSIOp>(op))
    return max(operands[0], operands[1]);
  if (isa<GuardOp>(op))
    return guard(operands[0], operands[1]);
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && compare.getPredicate() == arith::CmpIPredicate::slt && operands[0].getType().isInteger(64))
    return less(operands[0], operands[1]);
  Operation *copy = op->clone();
  copy->setOperands(operands);
  return place(copy);
}

void IndexBuilder::simplify(Operation *op) {
  if (Value simpler = rebuild(op, op->getOperands()); simpler != op->getResult(0))
    op->getResult(0).replaceAllUsesWith(simpler);
}

LogicalResult IndexBuilder::require(Location loc, Value lhs, Value rhs, const Twine &what, bool atMost) {
  if (atMost ? provablyAtMost(lhs, rhs) : provablyEqual(lhs, rhs))
    return success();
  if (auto left = getConstantIntValue(lhs), right = getConstantIntValue(rhs); left && right)
    return emitError(loc) << what << ", but found " << *left << " and " << *right;
  for (RequireOp known : kernel.getOps<RequireOp>())
    if (known.getLhs() == lhs && known.getRhs() == rhs && known.getAtMost() == atMost)
      return success();
  auto builder = OpBuilder::atBlockEnd(kernel.getBody());
  RequireOp::create(builder, loc, lhs, rhs, builder.getStringAttr(what), atMost);
  return success();
}

} // namespace tilec
