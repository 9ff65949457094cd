// Multiplies of f32, which no tensor core has. They are the same on every chip.
#include "codegen/nvidia/Roles.h"

namespace tilec::ptx {

void Consumer::multiplyPlainly(MultiplyOp op) {
  Layout layout = layoutOf(op);
  Fragment sum = op.getAccumulator() ? fragmentOf(op.getAccumulator()) : Fragment();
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
                       SharedMatrix matrix(BufferPart(buffer).whole.getType());
                       Number other = origin[side] + position;
                       auto [row, column] = BufferPart(buffer).offsets;
                       Number offset = depthFirst ? matrix.offsetOf({k + row, other + column})
                                                  : matrix.offsetOf({other + row, k + column});
                       value = Number(b, gpu.loadShared(addressOf(buffer) + offset, 32)[0]).asF32();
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
  define(op, sum);
}

} // namespace tilec::ptx
