#include "codegen/ascend/Walker.h"

#include "codegen/common/Arithmetic.h"
#include "passes/analysis/IndexAnalysis.h"

namespace tilec::ascend {

void Walker::run() {
  zero = core.index(0);
  openChannels();
  if (core.isCube)
    emitShares(*partition.cube);
  else if (!partition.idle)
    emitShares(*partition.vector);
  else
    core.when(
        core.named("(int64_t)get_subblockid()").equals(0), [&] { emitShares(*partition.vector); },
        [&] { emitShares(*partition.idle); });
  b.setLoc(core.function.getLoc());
  closeChannels();
}

void Walker::emitShares(LaunchOp program) {
  Number first = core.named("(int64_t)get_block_idx()"), step = core.named("(int64_t)get_block_num()");
  if (!partition.cube) {
    Number cores = core.named("(int64_t)get_subblockdim()");
    first = first * cores + core.named("(int64_t)get_subblockid()");
    step = step * cores;
  }
  Number shares = scalar(program.getCores());
  if (partition.needsOneCore) {
    first = shares.unless(first.equals(0), 0);
    step = core.index(1);
  }
  core.loop(first, shares, step, [&](Number share) {
    scalars.map(program.getBody()->getArgument(0), share.get());
    emitBlock(*program.getBody());
  });
}

Number Walker::scalar(Value value) {
  if (!scalars.contains(value)) {
    // It is from outside the launch, where all can be computed first.
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(zero.getDefiningOp());
    scalars.map(value, emitScalarOp(value.getDefiningOp()));
  }
  return {b, scalars.lookup(value)};
}

Value Walker::emitScalarOp(Operation *op) {
  if (isa<SizeOp, ScalarOp>(op)) {
    Number slot(b, core.readSlot(slotOf(op)));
    return op->getResult(0).getType().isF32() ? slot.resize(32).asF32() : slot;
  }
  if (auto read = dyn_cast<ReadOp>(op))
    return core.groupFor(b.getI64Type(), [&] {
      Number isInside = core.boolean(true);
      auto at = llvm::map_to_vector(read.getIndices(), [&](Value index) { return scalar(index).get(); });
      auto readSlot = [&](int slot) { return core.readSlot(slot); };
      const TensorAddress &tensor = addressOf(read.getSource());
      for (auto [coordinate, size] : llvm::zip(at, tensor.sizes()))
        isInside = isInside & (Number(b, coordinate) >= 0) & (Number(b, coordinate) < emitExpr(b, size, readSlot));
      return core.valueWhen(isInside, b.getI64Type(), [&] {
        Value element = readElement(read.getSource(), {b, tensor.emitOffset(b, at, readSlot)});
        return emitCast(b, element, elementOf(read.getSource()), b.getI64Type());
      });
    });
  if (markerOf(op) == Marker::Half)
    return core.named("(int64_t)get_subblockid()");
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return scalar(operand); });
  auto divide = dyn_cast<DivideOp>(op);
  if (divide && divide.getKind() != Division::Ceil && provablyAtMost(1, divide.getRhs()) &&
      provablyAtMost(0, divide.getLhs()))
    return divide.getKind() == Division::Remainder ? operands[0] % operands[1] : operands[0] / operands[1];
  return isa<DivideOp, GuardOp>(op) ? emitIndexOp(b, op, operands[0], operands[1])
                                    : b.clone(*op, scalars)->getResult(0);
}

void Walker::emitBlock(Block &block) {
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    if (isa<scf::ForOp, scf::IfOp>(op))
      emitControl(&op);
    else if (markerOf(&op) == Marker::Meet)
      meet();
    else if (op.getNumResults() == 1 && !isTile(op.getResult(0)))
      scalars.map(op.getResult(0), emitScalarOp(&op));
    else if (!isa<scf::YieldOp>(op))
      emitTileOp(&op);
  }
}

void Walker::emitControl(Operation *op) {
  auto withScalars = [&](ValueRange values) {
    return llvm::filter_to_vector(values, [&](Value value) { return core.isCube || !isTile(value); });
  };
  auto scalarsOf = [&](ValueRange values) {
    return llvm::map_to_vector(withScalars(values), [&](Value value) { return scalar(value).get(); });
  };
  startCarrying(op);
  SmallVector<Value> operands = scalarsOf(op->getOperands());
  Operation *copy;
  if (isa<scf::ForOp>(op))
    copy = scf::ForOp::create(b, operands[0], operands[1], operands[2], ArrayRef(operands).drop_front(3),
                              [](OpBuilder &, Location, Value, ValueRange) {});
  else
    copy = scf::IfOp::create(b, ValueRange(withScalars(op->getResults())).getTypes(), operands[0], true,
                             !op->getRegion(1).empty());
  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    b.setInsertionPointToEnd(&to.front());
    scalars.map(withScalars(from.getArguments()), to.getArguments());
    emitBlock(from.front());
    auto yield = cast<scf::YieldOp>(from.front().getTerminator());
    carry(yield);
    scf::YieldOp::create(b, scalarsOf(yield.getOperands()));
  }
  scalars.map(withScalars(op->getResults()), copy->getResults());
}

} // namespace tilec::ascend
