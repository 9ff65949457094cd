#include "passes/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace tilec {
namespace {

/// Upstream's dead code elimination keeps a carried value that only feeds itself, which is what is left of an
/// accumulator once its store is gone.
class Liveness {
public:
  Liveness(Region &region, function_ref<bool(Operation *)> isWanted) : region(region) {
    region.walk([&](Operation *op) {
      if (op->getNumRegions() == 0 && !isa<scf::YieldOp>(op) && isWanted(op))
        mark(op);
    });
    while (!pending.empty())
      visit(pending.pop_back_val());
  }

  void sweep() {
    SmallVector<Operation *> dead, control;
    region.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!ops.contains(op) && !isa<scf::YieldOp>(op)) {
        dead.push_back(op);
        return WalkResult::skip();
      }
      if (isa<scf::ForOp, scf::IfOp>(op))
        control.push_back(op);
      return WalkResult::advance();
    });
    for (Operation *op : dead)
      op->dropAllReferences();
    SmallVector<BitVector> unused;
    for (Operation *op : control) {
      BitVector &results = unused.emplace_back(op->getNumResults());
      for (unsigned number = op->getNumResults(); number-- > 0;)
        if (!values.contains(op->getResult(number))) {
          results.set(number);
          for (Region &body : op->getRegions())
            body.front().getTerminator()->eraseOperand(number);
          if (auto loop = dyn_cast<scf::ForOp>(op))
            loop.getInitArgsMutable().erase(number);
        }
    }
    for (auto [op, results] : llvm::zip(control, unused))
      if (results.any())
        dropResults(op, results);
    for (Operation *op : dead)
      op->erase();
  }

private:
  void need(Value value) {
    if (values.insert(value).second)
      pending.push_back(value);
  }

  void mark(Operation *op) {
    if (!region.isAncestor(op->getParentRegion()) || !ops.insert(op).second)
      return;
    for (Value operand : isa<scf::ForOp>(op) ? op->getOperands().take_front(3) : op->getOperands())
      need(operand);
    if (op->getParentRegion() != &region)
      mark(op->getParentOp());
  }

  void visit(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
      if (loop && argument != loop.getInductionVar())
        need(loop.getTiedLoopResult(argument));
      return;
    }
    Operation *op = value.getDefiningOp();
    mark(op);
    unsigned number = cast<OpResult>(value).getResultNumber();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      need(loop.getInitArgs()[number]);
    if (isa<scf::ForOp, scf::IfOp>(op))
      for (Region &body : op->getRegions())
        need(body.front().getTerminator()->getOperand(number));
  }

  static void dropResults(Operation *op, const BitVector &unused) {
    auto kept =
        llvm::filter_to_vector(op->getResults(), [&](OpResult result) { return !unused[result.getResultNumber()]; });
    OperationState state(op->getLoc(), op->getName(), op->getOperands(), {}, op->getAttrs());
    for (Value result : kept)
      state.addTypes(result.getType());
    for (Region &body : op->getRegions()) {
      if (isa<scf::ForOp>(op))
        for (int number = unused.find_last(); number >= 0; number = unused.find_prev(number))
          body.front().eraseArgument(number + 1);
      state.addRegion()->takeBody(body);
    }
    for (auto [result, replacement] : llvm::zip(kept, OpBuilder(op).create(state)->getResults()))
      result.replaceAllUsesWith(replacement);
    op->erase();
  }

  Region &region;
  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  SmallVector<Value> pending;
};

} // namespace

void keepOnly(Region &region, function_ref<bool(Operation *)> isWanted) { Liveness(region, isWanted).sweep(); }

void removeUnused(Region &region) {
  keepOnly(region, [](Operation *op) { return !wouldOpBeTriviallyDead(op); });
}

void removeRedundancy(KernelOp kernel) {
  IRRewriter rewriter(kernel.getContext());
  kernel.walk([&](Operation *op) {
    SmallVector<Value, 1> folded;
    if (isa<BroadcastOp, CastOp, ReshapeOp, MaskOp>(op) && succeeded(rewriter.tryFold(op, folded)))
      rewriter.replaceOp(op, folded);
  });
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  removeUnused(kernel.getRegion());
}

} // namespace tilec
