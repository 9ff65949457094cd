// The assembler moves what is invariant out of loops, but not an integer division, which has a branch.
#include "codegen/gpu/Passes.h"
#include "codegen/gpu/Roles.h"

namespace tilec {
namespace {

/// A larger result would take more registers than it saves time.
constexpr int64_t kMostElements = 256;

bool isInvariant(Value value, scf::ForOp loop) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (loop.isDefinedOutsideOfLoop(sources[i]))
      continue;
    Operation *op = sources[i].getDefiningOp();
    if (!op || !isPure(op) || op->getNumRegions())
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

void hoist(Value value, scf::ForOp loop) {
  if (loop.isDefinedOutsideOfLoop(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    hoist(operand, loop);
  value.getDefiningOp()->moveBefore(loop);
}

} // namespace

LogicalResult hoistDivisions(KernelOp kernel, const Target &) {
  if (getenv("NOHOIST"))
    return success();
  SmallVector<BinaryOp> divisions;
  kernel.walk([&](BinaryOp op) {
    if (isIntegerDivision(op) && op.getType().getNumElements() <= kMostElements)
      divisions.push_back(op);
  });
  for (BinaryOp op : divisions)
    for (auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
         loop && !loop->hasAttr(kParallelAttr) && isInvariant(op, loop); loop = dyn_cast<scf::ForOp>(op->getParentOp()))
      hoist(op, loop);
  return success();
}

} // namespace tilec
