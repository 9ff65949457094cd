// An FP4 code whose bits have been moved to their places in a bf16 is 2^126 times too small. One multiplication mends
// that, and another applies the scale. An MX scale of at most 2 can take the 2^126 itself, and nearly all weights have
// such scales. So where dequantising bounds a loop, each warp checks its scales at each step, and takes the shorter way
// if it can. Both ways give the same bits.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace tilec {
namespace {

constexpr int64_t kCodeOfTwo = 128;

template <typename From> CastOp asCastToBf16(Value tile) {
  auto op = tile.getDefiningOp<CastOp>();
  return op && op->hasOneUse() && isa<From>(elementOf(op.getSource())) && elementOf(op).isBF16() ? op : nullptr;
}

/// The ops of a step from its first cast to its last multiply, if they only read buffers and compute.
SmallVector<Operation *> stretchOf(ArrayRef<CastOp> casts, MultiplyOp last) {
  Operation *first = *llvm::min_element(casts, [](CastOp lhs, CastOp rhs) { return lhs->isBeforeInBlock(rhs); });
  auto ops = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(first->getIterator(), ++last->getIterator())));
  auto isPlain = [&](Operation *op) {
    if (isa<SubviewOp>(op))
      return llvm::all_of(op->getUsers(), [&](Operation *user) { return llvm::is_contained(ops, user); });
    return isa<FetchOp, MultiplyOp>(op) || (isPure(op) && !op->getNumRegions() && !synchronizesRole(op));
  };
  return llvm::all_of(ops, isPlain) ? ops : SmallVector<Operation *>();
}

/// The multiplies of a step that take their scales from one tile.
struct Group {
  SmallVector<CastOp> casts;
  MultiplyOp last;
};

llvm::MapVector<Value, Group> groupsByScales(scf::ForOp loop) {
  llvm::MapVector<Value, Group> groups;
  for (MultiplyOp op : loop.getOps<MultiplyOp>()) {
    auto product = op.getA().getDefiningOp<BinaryOp>();
    if (!product || product.getKind() != BinaryKind::Mul || product->getBlock() != loop.getBody())
      continue;
    CastOp codes = asCastToBf16<Float4E2M1FNType>(product.getLhs());
    CastOp scales = asCastToBf16<Float8E8M0FNUType>(product.getRhs());
    if (!codes || !scales || codes->getBlock() != loop.getBody() || scales->getBlock() != loop.getBody())
      continue;
    auto slice = scales.getSource().getDefiningOp<SliceOp>();
    Group &group = groups[slice ? slice.getSource() : scales.getSource()];
    group.casts.append({codes, scales});
    group.last = op;
  }
  return groups;
}

void branchOn(Value scales, ArrayRef<CastOp> casts, ArrayRef<Operation *> stretch) {
  SmallVector<Value> results;
  for (Operation *op : stretch)
    if (llvm::any_of(op->getUsers(), [&](Operation *user) { return !llvm::is_contained(stretch, user); }))
      llvm::append_range(results, op->getResults());
  ImplicitLocOpBuilder b(stretch.back()->getLoc(), stretch[0]);
  Number greatest(b, WarpMaxOp::create(b, b.getI64Type(), scales));
  auto branch = scf::IfOp::create(b, ValueRange(results).getTypes(), greatest <= kCodeOfTwo, true, true);
  for (Block *arm : {branch.thenBlock(), branch.elseBlock()}) {
    b.setInsertionPointToEnd(arm);
    IRMapping mapping;
    for (Operation *op : stretch)
      b.clone(*op, mapping);
    scf::YieldOp::create(b, llvm::map_to_vector(results, [&](Value each) { return mapping.lookup(each); }));
    for (CastOp cast : arm == branch.thenBlock() ? casts : ArrayRef<CastOp>())
      mapping.lookup(cast.getOperation())->setAttr(kBiasInScaleAttr, b.getUnitAttr());
  }
  for (auto [before, after] : llvm::zip(results, branch.getResults()))
    before.replaceAllUsesWith(after);
  for (Operation *op : llvm::reverse(stretch))
    op->erase();
}

void foldIn(scf::ForOp loop) {
  llvm::MapVector<Value, Group> groups = groupsByScales(loop);
  SmallVector<SmallVector<Operation *>> stretches;
  for (auto &[scales, group] : groups) {
    SmallVector<Operation *> stretch = stretchOf(group.casts, group.last);
    auto isInStretch = [](Value tile, ArrayRef<Operation *> ops) {
      return llvm::is_contained(ops, tile.getDefiningOp());
    };
    if (stretch.empty() || !DominanceInfo().properlyDominates(scales, stretch[0]) ||
        (!stretches.empty() && (!stretches.back().back()->isBeforeInBlock(stretch[0]) ||
                                llvm::any_of(stretches, std::bind_front(isInStretch, scales)))))
      return;
    stretches.push_back(stretch);
  }
  for (auto [entry, stretch] : llvm::zip(groups, stretches))
    branchOn(entry.first, entry.second.casts, stretch);
}

} // namespace

LogicalResult foldFp4Bias(KernelOp kernel, const Target &target) {
  // Warps that load for themselves start their copies amid their multiplies.
  for (RoleOp role : target.hasLoadRole ? rolesOf(kernel, Engine::Compute) : SmallVector<RoleOp>())
    if (role->hasAttr(kFewColumnsAttr))
      role.walk(foldIn);
  return success();
}

} // namespace tilec
