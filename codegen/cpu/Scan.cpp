#include "codegen/common/Arithmetic.h"
#include "codegen/common/ScanSteps.h"
#include "codegen/cpu/Tiles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tilec::cpu {
namespace {

/// Gives each lane the step of all the lanes up to it, by joining it with those from twice as far back in each round.
ScanStep joinAcrossLanes(Core &core, ScanOp op, ScanStep step, int64_t lanes) {
  for (int64_t reach = 1; reach < lanes; reach *= 2) {
    auto shifted = [&](Value own, ScanKind kind) -> Value {
      if (!own)
        return nullptr;
      Value filler = core.spread(emitConstant(core.b, identityOf(kind, elementOf(op.getSource()))), lanes);
      return vector::ShuffleOp::create(core.b, filler, own,
                                       llvm::to_vector(llvm::seq(lanes - reach, 2 * lanes - reach)));
    };
    step =
        emitJoinedSteps(core.b, op, {shifted(step.term, op.getKind()), shifted(step.factor, ScanKind::Product)}, step);
  }
  return step;
}

} // namespace

void emitScan(Tiles &tiles, ScanOp op) {
  Core &core = tiles.core;
  Type element = elementOf(op.getSource());
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  int64_t axis = op.getAxis(), laneAxis = tiles.preferredAxis(op.getSource()), lanes = core.lanesAlong(shape, laneAxis);
  bool acrossLanes = laneAxis == axis;
  SmallVector<int64_t> slice(shape);
  slice[axis] = 1;
  Buffer result = core.allocate(element, shape, laneAxis), last;
  tiles.bind(op.getResult(), result);
  if (op.getLast()) {
    last = core.allocate(element, slice, laneAxis);
    tiles.bind(op.getLast(), last);
  }

  Core::ScratchScope scope(core);
  std::map<void *, Tiles::Reader> readers;
  for (Value operand : op->getOperands())
    readers.try_emplace(operand.getAsOpaquePointer(), tiles, operand, laneAxis);
  core.sweep(core.constants(slice), acrossLanes ? -1 : laneAxis, acrossLanes ? 1 : lanes, [&](const Point &first) {
    Point point{first.at, laneAxis, lanes};
    auto read = [&](Value operand) {
      return operand ? core.spread(readers.at(operand.getAsOpaquePointer()).at(point), lanes) : Value();
    };
    Value initial = op.getInitial() ? read(op.getInitial())
                                    : core.spread(emitConstant(core.b, identityOf(op.getKind(), element)), lanes);
    core.loop(core.constant(0), core.constant(shape[axis]), acrossLanes ? lanes : 1, initial,
              [&](Number position, ValueRange before) {
                point.at[axis] = position;
                ScanStep step{read(op.getSource()), read(op.getFactors())};
                Value after =
                    emitStep(core.b, op, before[0], acrossLanes ? joinAcrossLanes(core, op, step, lanes) : step);
                core.write(after, result, point);
                if (acrossLanes && lanes > 1)
                  after = vector::ShuffleOp::create(core.b, after, after, SmallVector<int64_t>(lanes, lanes - 1));
                return SmallVector<Value>{after};
              });
    if (op.getLast()) {
      Point end = first;
      end.at[axis] = core.constant(shape[axis] - 1);
      core.write(core.read(result, end), last, first);
    }
  });
}

} // namespace tilec::cpu
