#include "frontend/Tidy.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/CSE.h"

namespace tilec {
namespace {

/// A variable that a body uses as scratch would otherwise tie each trip to the one before.
struct DropUnusedCarries : OpRewritePattern<scf::ForOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(scf::ForOp loop, PatternRewriter &rewriter) const override {
    for (unsigned i = 0; i < loop.getNumResults(); ++i) {
      if (!loop.getResult(i).use_empty() || !loop.getRegionIterArg(i).use_empty())
        continue;
      SmallVector<Value> inits(loop.getInitArgs());
      inits.erase(inits.begin() + i);
      auto shorter = scf::ForOp::create(rewriter, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(),
                                        loop.getStep(), inits);
      shorter->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
      shorter.getRegion().takeBody(loop.getRegion());
      Operation *yield = shorter.getBody()->getTerminator();
      Value dropped = yield->getOperand(i);
      rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperand(i); });
      shorter.getBody()->eraseArgument(i + 1);
      SmallVector<Value> results(shorter.getResults());
      results.insert(results.begin() + i, dropped);
      rewriter.replaceOp(loop, results);
      return success();
    }
    return failure();
  }
};

} // namespace

void tidy(KernelOp kernel) {
  RewritePatternSet patterns(kernel.getContext());
  patterns.add<DropUnusedCarries>(kernel.getContext());
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // Stopping short of a fixed point still leaves a valid program.
  (void)applyPatternsGreedily(kernel.getRegion(), std::move(patterns), config);
  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance(kernel);
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

std::optional<int64_t> constantThroughPlaceholders(Value index) {
  Operation *op = index.getDefiningOp();
  if (isa_and_nonnull<UnrealizedConversionCastOp>(op))
    return constantThroughPlaceholders(op->getOperand(0));
  if (!isa_and_nonnull<DivideOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp>(op))
    return getConstantIntValue(index);
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> value = constantThroughPlaceholders(operand);
    if (!value)
      return std::nullopt;
    operands.push_back(IntegerAttr::get(operand.getType(), *value));
  }
  SmallVector<OpFoldResult> folded;
  if (failed(op->fold(operands, folded)) || folded.empty())
    return std::nullopt;
  auto same = dyn_cast<Value>(folded.front());
  return same ? constantThroughPlaceholders(same) : getConstantIntValue(folded.front());
}

} // namespace tilec
