#include "codegen/ptx/Stages.h"

#include "llvm/Support/FormatVariadic.h"

namespace tilec::ptx {
namespace {

/// As wgmma spells it; empty for a type that it does not take.
StringRef operandName(MultiplyOp op) {
  switch (*dtypeOf(op.getB().getType().getElementType())) {
  case tile::f16:
    return "f16";
  case tile::bf16:
    return "bf16";
  case tile::f8e4m3:
    return "e4m3";
  case tile::f8e5m2:
    return "e5m2";
  case tile::i8:
    return "s8";
  default:
    return "";
  }
}

} // namespace

MultiplyOp overlappedMultiplyOf(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop || !llvm::hasSingleElement(loop.getOps<MultiplyOp>()))
    return nullptr;
  MultiplyOp product = *loop.getOps<MultiplyOp>().begin();
  auto sum = dyn_cast_or_null<BlockArgument>(product.getAccumulator());
  if (operandName(product).empty() || isTile(product.getA()) || !sum || sum.getOwner() != loop.getBody() ||
      !sum.hasOneUse() || !product->hasOneUse() || loop.getTiedLoopYieldedValue(sum)->get() != product)
    return nullptr;
  for (Operation &other : loop.getBody()->without_terminator()) {
    auto release = dyn_cast<ReleaseOp>(other);
    if (release ? release.getChannel().getDefiningOp<ChannelOp>().getDepth() < 2
                : other.getNumRegions() || isa<WriteOp, BarrierOp, StoreOp, ReduceOp>(other))
      return nullptr;
  }
  return product;
}

void ComputeStage::multiply(MultiplyOp op) {
  Layout layout = layouts.naturalLayoutOf(op);
  Fragment sum = op.getAccumulator() ? get(op.getAccumulator(), layout) : Fragment();
  define(op, layout, operandName(op).empty() ? multiplyPlainly(op, layout, sum) : multiplyOnTensorCores(op, sum));
}

/// The whole sequence, from the fence to the wait, is one piece of PTX, so that LLVM can put nothing inside it.
Fragment ComputeStage::multiplyOnTensorCores(MultiplyOp op, Fragment sum) {
  SharedMatrix right(op.getB().getType());
  Type element = op.getB().getType().getElementType();
  int64_t aDepth = op.getATrans() ? 0 : 1, bDepth = op.getBTrans() ? 1 : 0;
  int64_t rows = shapeOf(op)[0], columns = shapeOf(op)[1], registers = columns / 2;
  int64_t depth = op.getB().getType().getSize(bDepth), step = 32 / right.elementBytes;
  bool accumulates = !sum.empty();

  SmallVector<Value> operands = sum;
  operands.push_back(right.descriptor(scalar(op.getB()), bDepth));
  std::optional<SharedMatrix> left;
  if (auto type = dyn_cast<BufferType>(op.getA().getType())) {
    left.emplace(type);
    Number warpgroup = (gpu.warp() >> 2) & (rows / 64 - 1);
    operands.push_back(left->descriptor(scalar(op.getA()) + warpgroup * left->bytesTo(1 - aDepth, 64), aDepth));
  } else {
    // An accumulator's layout is also that of a left operand of 16 bits.
    Layout layout = gpu.accumulatorLayout(rows, depth).rearranged(std::array{1 - aDepth, aDepth});
    operands.append(pack(b, get(op.getA(), layout), element));
  }

  std::string modifiers = isa<FloatType>(element) ? ", 1, 1" : "";
  if (right.elementBytes == 2 && left)
    modifiers += left->contiguousAxis == aDepth ? ", 0" : ", 1";
  if (right.elementBytes == 2)
    modifiers += right.contiguousAxis == bDepth ? ", 0" : ", 1";
  std::string text = "{\n.reg .b64 left, right;\n.reg .pred keep, drop;\nsetp.eq.u32 keep, 0, 0;\nsetp.ne.u32 drop, 0, "
                     "0;\nwgmma.fence.sync.aligned;\n";
  for (int64_t k = 0; k < depth; k += step) {
    text += llvm::formatv("add.s64 right, ${0}, {1};\n", registers, right.bytesTo(bDepth, k) >> 4);
    if (left)
      text += llvm::formatv("add.s64 left, ${0}, {1};\n", registers + 1, left->bytesTo(aDepth, k) >> 4);
    text += llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, right, {6}{7};\n", columns,
                          step, isa<FloatType>(element) ? "f32" : "s32", operandName(op), operandList(0, registers),
                          left ? "left" : operandList(registers + 1 + k / 4, 4), accumulates || k ? "keep" : "drop",
                          modifiers);
  }
  text += "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned ";
  text += overlappedMultiplyOf(op->getParentOp()) ? "1;\n}" : "0;\n}";
  return gpu.execute(text, operands, SmallVector<Type>(registers, elementOf(op)), sum.size());
}

Fragment ComputeStage::multiplyPlainly(MultiplyOp op, const Layout &layout, Fragment sum) {
  if (sum.empty())
    sum.assign(layout.registerCount(), arith::ConstantOp::create(b, b.getF32FloatAttr(0)));
  SmallVector<Number> origin = threadCoordinates(gpu, layout);
  int64_t depth = op.getB().getType().getSize(op.getBTrans() ? 1 : 0);
  sum = emitLoop(b, gpu.i32(0), depth, 1, sum, [&](Number k, ValueRange sofar) {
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
