// Some instructions need K to be their operands' contiguous axis. No copy engine transposes, and threads that did would
// do it again for each tile of the result, so an argument that is stored the other way is turned once, in the
// workspace. So are scales that are read a column at a time, and a batch whose matrices are interleaved.
#pragma once

#include "dialect/Access.h"
#include "dialect/Target.h"
#include "passes/analysis/IndexBuilder.h"

namespace tilec {

class AheadTransposer {
public:
  AheadTransposer(KernelOp kernel, IndexBuilder &indices) : kernel(kernel), indices(indices) {}

  /// Has a matmul load its operands from such copies, where its instruction needs them.
  void run(MatmulOp op, const MatrixInstruction &instruction);
  /// The same elements in such a copy, if they are an input's that is not contiguous along that axis of the tile.
  Access contiguousAlong(Access access, int64_t tileAxis, Operation *user);

private:
  /// A temporary that holds a tensor with one axis and its last exchanged, filled before the statement of `user`.
  Value copyOf(Value tensor, int64_t axis, Operation *user);

  KernelOp kernel;
  IndexBuilder &indices;
  DenseMap<std::pair<Value, int64_t>, Value> copies;
};

} // namespace tilec
