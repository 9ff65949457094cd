#include "codegen/metal/SkipEmptyWork.h"

#include "passes/analysis/Memory.h"

namespace tilec::metal {
namespace {

/// The ops of a loop's body that its stores' extents come from; nothing unless they can all go first.
std::optional<llvm::SetVector<Operation *>> sourcesOfExtents(scf::ForOp loop) {
  llvm::SetVector<Value> indices;
  for (StoreOp store : loop.getOps<StoreOp>())
    indices.insert_range(store.getExtents());
  llvm::SetVector<Operation *> sources;
  for (size_t i = 0; i < indices.size(); ++i) {
    Operation *op = indices[i].getDefiningOp();
    if (!op || op->getBlock() != loop.getBody())
      continue;
    auto read = dyn_cast<ReadOp>(op);
    if (op->getNumRegions() || (read ? Footprint(loop).writes.contains(rootOf(read.getSource())) : !isPure(op)))
      return std::nullopt;
    sources.insert(op);
    indices.insert_range(op->getOperands());
  }
  return sources;
}

void guardBody(scf::ForOp loop, const llvm::SetVector<Operation *> &sources) {
  SmallVector<Operation *> work;
  for (Operation &op : loop.getBody()->without_terminator())
    if (!sources.contains(&op))
      work.push_back(&op);
  ImplicitLocOpBuilder b(loop.getLoc(), loop.getBody()->getTerminator());
  Value zero = arith::ConstantIntOp::create(b, 0, 64), storesAny = arith::ConstantIntOp::create(b, 0, 1);
  for (StoreOp store : loop.getOps<StoreOp>()) {
    Value stores = arith::ConstantIntOp::create(b, 1, 1);
    for (Value extent : store.getExtents())
      stores = arith::AndIOp::create(b, stores, arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, extent, zero));
    storesAny = arith::OrIOp::create(b, storesAny, stores);
  }
  auto branch = scf::IfOp::create(b, storesAny, /*withElseRegion=*/false);
  for (Operation *op : work)
    op->moveBefore(branch.thenYield());
}

} // namespace

void skipEmptyWork(RoleOp role) {
  SmallVector<scf::ForOp> loops;
  role.walk([&](scf::ForOp loop) {
    bool multiplies = loop.walk([](MultiplyOp) { return WalkResult::interrupt(); }).wasInterrupted();
    bool storesDeeper =
        llvm::any_of(*loop.getBody(), [](Operation &op) { return op.getNumRegions() && isStatement(&op); });
    if (loop->hasAttr(kParallelAttr) && loop.getNumResults() == 0 && multiplies && !storesDeeper)
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    if (std::optional<llvm::SetVector<Operation *>> sources = sourcesOfExtents(loop))
      guardBody(loop, *sources);
}

} // namespace tilec::metal
