// A multiply whose sum is in registers. Those of f32, which no tensor core has, are the same on every chip.
#include "codegen/nvidia/Stages.h"

namespace tilec::ptx {

void ComputeStage::multiply(MultiplyOp op) {
  Layout layout = layouts.naturalLayoutOf(op);
  Fragment sum = op.getAccumulator() ? get(op.getAccumulator(), layout) : Fragment();
  define(op, layout,
         op.getB().getType().getElementType().isF32() ? multiplyPlainly(op, layout, sum) : multiplyByWgmma(op, sum));
}

Fragment ComputeStage::multiplyPlainly(MultiplyOp op, const Layout &layout, Fragment sum) {
  if (sum.empty())
    sum.assign(layout.registerCount(), arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
  SmallVector<Number> origin = threadCoordinates(gpu, layout);
  sum = emitLoop(b, gpu.i32(0), op.getB().getType().getSize(op.getBTrans() ? 1 : 0), 1, sum,
                 [&](Number k, ValueRange sofar) {
                   std::map<std::pair<int, int64_t>, Value> loaded;
                   auto factor = [&](int side, int64_t position) {
                     Value &value = loaded[{side, position}];
                     Value buffer = op->getOperand(side);
                     bool depthFirst = side == 0 ? op.getATrans() : !op.getBTrans();
                     if (!value) {
                       SharedMatrix matrix(cast<BufferType>(buffer.getType()));
                       Number other = origin[side] + position;
                       Number offset = depthFirst ? matrix.offsetOf({k, other}) : matrix.offsetOf({other, k});
                       value = Number(b, gpu.loadShared(scalar(buffer) + offset, 32)[0]).asF32();
                     }
                     return Number(b, value);
                   };
                   Fragment next;
                   for (auto [number, value] : llvm::enumerate(sofar)) {
                     Layout::Point point = layout.ofRegister(number);
                     Number lhs = factor(0, point[0]);
                     next.push_back(lhs.fma(factor(1, point[1]), value));
                   }
                   return next;
                 });
  // One thread frees the buffers for its whole warp.
  gpu.syncWarp();
  return sum;
}

} // namespace tilec::ptx
