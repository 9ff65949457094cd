// Hopper's multiplies, whose sums are in the registers of the warps that make them.
#include "codegen/nvidia/Stages.h"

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

/// The FP8 units keep 13 bits of a sum, so they never add to an earlier one.
bool sumsInFewerBits(MultiplyOp op) { return operandName(op).starts_with("e"); }

int64_t depthOf(MultiplyOp op) { return op.getB().getType().getSize(op.getBTrans() ? 1 : 0); }

constexpr llvm::StringLiteral kFinish = "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n";
constexpr llvm::StringLiteral kFinishEarlier = "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;\n";

bool canWait(Operation *op) {
  auto assembly = dyn_cast<LLVM::InlineAsmOp>(op);
  return assembly ? !assembly.getHasSideEffects() || assembly.getAsmString().starts_with("ld.shared")
                  : op->getNumRegions() == 0 && isMemoryEffectFree(op);
}

/// Moves what computes each piece's operands down to just before it, so that it runs while the pieces before it do.
void interleave(ArrayRef<Operation *> pieces) {
  DenseMap<Operation *, size_t> turnOf;
  for (auto [turn, piece] : llvm::enumerate(pieces))
    turnOf[piece] = turn;
  SmallVector<Operation *> next(pieces);
  for (Operation *op = pieces.back()->getPrevNode(), *earlier = nullptr; op; op = earlier) {
    earlier = op->getPrevNode();
    if (turnOf.contains(op))
      continue;
    if (!canWait(op))
      break;
    size_t turn = pieces.size() - 1;
    for (Operation *user : op->getUsers())
      if (auto found = turnOf.find(user); found != turnOf.end())
        turn = std::min(turn, found->second);
    turnOf[op] = turn;
    op->moveBefore(next[turn]);
    next[turn] = op;
  }
}

} // namespace

SmallVector<MultiplyOp> overlappedMultipliesOf(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return {};
  SmallVector<MultiplyOp> products(loop.getOps<MultiplyOp>());
  if (products.empty() || products.size() != loop.getNumResults())
    return {};
  for (MultiplyOp product : products) {
    auto sum = dyn_cast_or_null<BlockArgument>(product.getAccumulator());
    if (operandName(product).empty() || sumsInFewerBits(product) || isTile(product.getA()) || !sum ||
        sum.getOwner() != loop.getBody() || !sum.hasOneUse() || !product->hasOneUse() ||
        loop.getTiedLoopYieldedValue(sum)->get() != product)
      return {};
  }
  llvm::SmallDenseSet<Value> channels;
  for (Operation &other : loop.getBody()->without_terminator()) {
    auto release = dyn_cast<ReleaseOp>(other);
    if (release ? release.getChannel().getDefiningOp<ChannelOp>().getDepth() < 2 ||
                      release->isBeforeInBlock(products.back()) || !channels.insert(release.getChannel()).second
                : other.getNumRegions() || isa<WriteOp, BarrierOp, StoreOp, ReduceOp>(other))
      return {};
  }
  return products;
}

std::string instructionOf(MultiplyOp op) {
  if (operandName(op).empty())
    return "fma.rn.f32";
  return llvm::formatv("wgmma.mma_async.{0}.{1}.{1}", elementOf(op).isF32() ? "f32" : "s32", operandName(op));
}

Fragment ComputeStage::multiplyByWgmma(MultiplyOp op, const Fragment &sum) {
  return sumsInFewerBits(op) && !sum.empty() ? multiplyAndPromote(op, sum) : multiplyOnTensorCores(op, sum);
}

/// From the fence to the ending is one piece of PTX, so that LLVM can put nothing inside it.
Fragment ComputeStage::issue(MultiplyOp op, const Piece &piece, const Fragment &sum, StringRef ending) {
  SharedMatrix right(op.getB().getType());
  Type element = op.getB().getType().getElementType();
  int64_t aDepth = op.getATrans() ? 0 : 1, bDepth = op.getBTrans() ? 1 : 0;
  int64_t rows = shapeOf(op)[0], registers = piece.columns / 2, step = 256 / right.bits;

  SmallVector<Value> operands = sum;
  operands.push_back(descriptorAt(scalar(op.getB()), right.atoms(bDepth).wgmmaFields()));
  std::optional<SharedMatrix> left;
  if (auto type = dyn_cast<BufferType>(op.getA().getType())) {
    left.emplace(type);
    Number warpgroup = (gpu.warp() >> 2) & (rows / 64 - 1);
    operands.push_back(
        descriptorAt(scalar(op.getA()) + warpgroup * left->bytesTo(1 - aDepth, 64), left->atoms(aDepth).wgmmaFields()));
  } else {
    // An accumulator's layout is also that of a left operand of 16 bits.
    Layout layout = gpu.accumulatorLayout(rows, depthOf(op)).rearranged(std::array{1 - aDepth, aDepth});
    operands.append(pack(b, ArrayRef(get(op.getA(), layout)).slice(piece.firstDepth / 2, piece.depth / 2), element));
  }

  std::string modifiers = isa<FloatType>(element) ? ", 1, 1" : "";
  if (right.bits == 16 && left)
    modifiers += left->contiguousAxis == aDepth ? ", 0" : ", 1";
  if (right.bits == 16)
    modifiers += right.contiguousAxis == bDepth ? ", 0" : ", 1";
  std::string text = "{\n.reg .b64 left, right;\n.reg .pred keep, drop;\nsetp.eq.u32 keep, 0, 0;\n"
                     "setp.ne.u32 drop, 0, 0;\nwgmma.fence.sync.aligned;\n";
  for (int64_t k = 0; k < piece.depth; k += step) {
    text += llvm::formatv(
        "add.s64 right, ${0}, {1};\n", registers,
        (right.bytesTo(bDepth, piece.firstDepth + k) + right.bytesTo(1 - bDepth, piece.firstColumn)) >> 4);
    if (left)
      text +=
          llvm::formatv("add.s64 left, ${0}, {1};\n", registers + 1, left->bytesTo(aDepth, piece.firstDepth + k) >> 4);
    text += llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {4}, {5}, right, {6}{7};\n",
                          piece.columns, step, isa<FloatType>(element) ? "f32" : "s32", operandName(op),
                          operandList(0, registers), left ? "left" : operandList(registers + 1 + k / 4, 4),
                          !sum.empty() || k ? "keep" : "drop", modifiers);
  }
  return gpu.execute(text + ending + "}", operands, SmallVector<Type>(registers, elementOf(op)), sum.size());
}

Fragment ComputeStage::multiplyOnTensorCores(MultiplyOp op, Fragment sum) {
  int64_t columns = shapeOf(op)[1], depth = depthOf(op);
  if (SmallVector<MultiplyOp> overlapped = overlappedMultipliesOf(op->getParentOp()); !overlapped.empty())
    return issue(op, {0, columns, 0, depth}, sum, op == overlapped.back() ? StringRef(kFinishEarlier) : "");
  if (!isTile(op.getA()) || op->getBlock()->getOps<FetchOp>().empty())
    return issue(op, {0, columns, 0, depth}, sum, kFinish);

  constexpr int64_t pieceDepth = 64;
  SmallVector<Operation *> pieces;
  for (int64_t first = 0; first < depth; first += pieceDepth) {
    sum = issue(op, {0, columns, first, std::min(pieceDepth, depth - first)}, sum,
                first + pieceDepth < depth ? StringRef() : StringRef(kFinish));
    pieces.push_back(sum[0].getDefiningOp()->getOperand(0).getDefiningOp());
  }
  interleave(pieces);
  return sum;
}

/// A second accumulator as wide as the first might not fit, so the columns take turns.
Fragment ComputeStage::multiplyAndPromote(MultiplyOp op, Fragment sum) {
  int64_t columns = shapeOf(op)[1], width = columns > 128 ? columns / 2 : columns;
  for (int64_t first = 0; first < columns; first += width) {
    Fragment part = issue(op, {first, width, 0, depthOf(op)}, {}, kFinish);
    // In PTX, which stays in order, so that this part's registers are free before the next is started.
    for (auto [number, value] : llvm::enumerate(part)) {
      Value &total = sum[first / 2 + number];
      total = gpu.execute("add.rn.f32 $0, $0, $1;", {total, value}, total.getType(), 1)[0];
    }
  }
  return sum;
}

} // namespace tilec::ptx
