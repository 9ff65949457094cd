#include "passes/Passes.h"
#include "passes/analysis/IndexBuilder.h"

#include "mlir/IR/Iterators.h"

namespace tilec {

LogicalResult simplifyIndices(KernelOp kernel, const Target &) {
  SmallVector<Operation *> movable;
  kernel.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (IndexBuilder::isMovable(op))
      movable.push_back(op);
  });
  IndexBuilder indices(kernel);
  for (Operation *op : movable)
    indices.simplify(op);
  // An op may be moved after what it was built from has been visited, so only now are the dead ones known.
  kernel.getBody()->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (IndexBuilder::isMovable(op) && op->use_empty())
      op->erase();
  });
  return success();
}

} // namespace tilec
