#include "codegen/common/Arithmetic.h"
#include "codegen/cpu/Tiles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec::cpu {

void emitReduce(Tiles &tiles, ReduceOp op) {
  Core &core = tiles.core;
  Type element = elementOf(op);
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  int64_t axis = op.getAxis(), size = shape[axis];
  int64_t laneAxis = tiles.preferredAxis(op.getSource()), lanes = core.lanesAlong(shape, laneAxis);
  bool acrossLanes = laneAxis == axis;
  Buffer result = core.allocate(element, shapeOf(op), laneAxis);
  tiles.bind(op, result);

  Core::ScratchScope scope(core);
  Tiles::Reader reader(tiles, op.getSource(), laneAxis);
  Number identity(core.b, core.spread(emitConstant(core.b, identityOf(op.getKind(), element)), lanes));
  auto combine = [&](Value lhs, Value rhs) { return emitBinary(core.b, combinerOf(op.getKind()), element, lhs, rhs); };

  core.sweep(
      core.constants(result.shape), acrossLanes ? -1 : laneAxis, acrossLanes ? 1 : lanes, [&](const Point &first) {
        auto accumulate = [&](Number position, ValueRange total) {
          Point point{first.at, laneAxis, lanes};
          point.at[axis] = position;
          Value term = core.spread(reader.at(point), lanes);
          if (acrossLanes && size % lanes != 0)
            term = identity.unless(core.lanesBelow(core.constant(size) - position, lanes), term);
          return SmallVector<Value>{combine(total[0], term)};
        };
        Value total =
            core.loop(core.constant(0), core.constant(size), acrossLanes ? lanes : 1, identity.get(), accumulate)[0];
        if (acrossLanes) {
          for (int64_t half = lanes / 2; half > 0; half /= 2) {
            auto part = [&](int64_t from) -> Value {
              return vector::ShuffleOp::create(core.b, total, total, llvm::to_vector(llvm::seq(from, from + half)));
            };
            total = combine(part(0), part(half));
          }
          total = vector::ExtractOp::create(core.b, total, 0);
        }
        core.write(total, result, first);
      });
}

} // namespace tilec::cpu
