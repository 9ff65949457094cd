#include "cost/Spreads.h"

#include "passes/analysis/Memory.h"
#include "passes/analysis/Signature.h"

namespace tilec {
namespace {

using tile::core::Expr;
using tile::core::IntegerOp;
using tile::cost::Spread;

Attribute keyOf(ReadOp read) {
  auto argument = rootOf(read.getSource()).getDefiningOp<ArgumentOp>();
  return argument ? Attribute(argument.getArgumentNameAttr()) : LocationAttr(read.getLoc());
}

/// An index that has a part in an offset. `spread` is what to assume of it, should it come from data.
struct Term {
  Value value;
  Spread spread;
};

SmallVector<Term> partsOf(const Term &term) {
  const auto &[kind, extent] = term.spread;
  SmallVector<Term> parts;
  auto add = [&](ValueRange values, const Spread &spread) {
    for (Value value : values)
      parts.push_back({value, spread});
  };
  Operation *op = term.value.getDefiningOp();
  if (auto argument = dyn_cast<BlockArgument>(term.value)) {
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (loop && argument == loop.getInductionVar()) {
      add(loop.getLowerBound(), term.spread);
      add(loop.getUpperBound(), {Spread::Lengths, extent});
    } else if (loop && kind != Spread::Lengths) {
      add(loop.getTiedLoopYieldedValue(argument)->get(), {Spread::Sizes, extent});
    }
  } else if (isa<arith::AddIOp, arith::MaxSIOp, arith::SelectOp>(op) ||
             (isa<arith::MinSIOp>(op) && kind != Spread::Lengths)) { // A length that is cut needs no other limit.
    add(op->getOperands().take_back(2), term.spread);
  } else if (isa<arith::SubIOp>(op)) {
    add(op->getOperand(0), term.spread);
  } else if (isa<arith::MulIOp>(op)) {
    for (int side : {0, 1})
      if (std::optional<int64_t> factor = getConstantIntValue(op->getOperand(side)); factor > 0)
        add(op->getOperand(1 - side), {kind, Expr::combine(IntegerOp::Div, extent, *factor)});
  } else if (auto divide = dyn_cast<DivideOp>(op); divide && divide.getKind() != Division::Remainder) {
    if (std::optional<int64_t> divisor = getConstantIntValue(op->getOperand(1)); divisor > 0)
      add(op->getOperand(0), {kind, extent * *divisor});
  }
  return parts;
}

} // namespace

Spreads::Spreads(KernelOp program) {
  if (!program.walk([](ReadOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return;
  program.walk([&](Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op); read && !isTile(read.getSource())) {
      traceOffsets(read.getIndices(), read.getSource());
    } else if (isa<LoadOp, StoreOp>(op)) {
      Access access = isa<LoadOp>(op) ? Access(cast<LoadOp>(op)) : Access(cast<StoreOp>(op));
      traceOffsets(access.offsets, access.tensor);
    }
  });
  // One that is read twice gives both ends of each range.
  DenseSet<Attribute> seen;
  program.walk([&](ReadOp read) {
    if (auto found = known.find(keyOf(read));
        found != known.end() && !seen.insert(found->first).second && found->second.kind == Spread::Starts)
      found->second.kind = Spread::Bounds;
  });
}

void Spreads::traceOffsets(ValueRange offsets, Value tensor) {
  SmallVector<Term> terms;
  for (auto [offset, size] : llvm::zip(offsets, sizesOf(tensor)))
    if (isHostIndex(size))
      terms.push_back({offset, {Spread::Starts, hostExprOf(size)}});
  std::array<DenseSet<Value>, Spread::Sizes + 1> visited;
  while (!terms.empty()) {
    Term term = terms.pop_back_val();
    if (!visited[term.spread.kind].insert(term.value).second)
      continue;
    terms.append(partsOf(term));
    if (auto read = term.value.getDefiningOp<ReadOp>(); read && !read.getIndices().empty())
      if (Spread &spread = known[keyOf(read)]; term.spread.kind > spread.kind)
        spread = term.spread;
  }
}

Spread Spreads::of(ReadOp read) const {
  auto found = known.find(keyOf(read));
  return found != known.end() ? found->second : known.lookup(LocationAttr(read.getLoc()));
}

} // namespace tilec
