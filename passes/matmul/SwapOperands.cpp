#include "passes/matmul/SwapOperands.h"

#include "passes/analysis/Instructions.h"
#include "passes/analysis/Schedules.h"

namespace tilec {
namespace {

Value transposed(ImplicitLocOpBuilder &b, Value tile) {
  RankedTensorType type = tileType(tile).clone({shapeOf(tile)[1], shapeOf(tile)[0]});
  if (auto full = tile.getDefiningOp<FullOp>())
    return FullOp::create(b, type, full.getValue(), llvm::to_vector(llvm::reverse(full.getSizes())));
  return TransposeOp::create(b, type, tile, ArrayRef<int64_t>{1, 0});
}

/// If a loop only adds up a product, it adds up the swapped one instead, so that the matrix unit can do the adding.
bool carryTransposed(MatmulOp product, MatmulOp swapped) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  auto sum = loop && product->hasOneUse() ? dyn_cast<BinaryOp>(*product->user_begin()) : nullptr;
  if (!sum || sum.getKind() != BinaryKind::Add || sum.getType() != product.getType() || !sum->hasOneUse() ||
      *sum->user_begin() != loop.getBody()->getTerminator())
    return false;
  unsigned number = sum->use_begin()->getOperandNumber();
  Value carried = loop.getRegionIterArg(number), result = loop.getResult(number);
  if (!carried.hasOneUse() || *carried.user_begin() != sum)
    return false;
  ImplicitLocOpBuilder b(product.getLoc(), loop);
  loop.getInitArgsMutable()[number].assign(transposed(b, loop.getInitArgs()[number]));
  for (Value tile : {carried, result, Value(sum)})
    tile.setType(swapped.getType());
  product.replaceAllUsesWith(swapped.getResult());
  b.setInsertionPointAfter(loop);
  Value back = transposed(b, result);
  result.replaceAllUsesExcept(back, back.getDefiningOp());
  return true;
}

} // namespace

bool swapsOperands(Operation *matmul, const Target &target) {
  return scheduleOf(matmul, target).swap && shapeOf(matmul->getResult(0)).size() == 2;
}

DenseSet<Operation *> chainsOfFewRows(KernelOp kernel, const Target &target) {
  llvm::MapVector<size_t, SmallVector<MatmulOp>> byStatement;
  kernel.walk([&](MatmulOp op) {
    if (std::optional<size_t> statement = statementOf(op); statement)
      byStatement[*statement].push_back(op);
  });
  int64_t few = 2 * target.columnMultiple;
  auto isChained = [](MatmulOp op) { return comesFromProduct(op.getA()); };
  auto isFree = [&](MatmulOp op) {
    return shapeOf(op).size() == 2 && op.getType().hasStaticShape() && !op.getHint() && !op.getScaleA() &&
           !scheduleOf(op, target).rows && storageBits(elementOf(op.getA())) == 16;
  };
  auto suitsSwapping = [&](MatmulOp op) {
    ArrayRef<int64_t> shape = shapeOf(op);
    return isFree(op) && shape[0] <= few && few < target.rowMultiple && shape[1] > few && shape[1] <= target.maxRows;
  };
  // Its rows are another matmul's columns, which would be padded along with them.
  auto padsChain = [&](MatmulOp op) {
    ArrayRef<int64_t> shape = shapeOf(op);
    return isFree(op) && isChained(op) && op.getATrans() && shape[0] < target.rowMultiple &&
           shape[1] % target.rowMultiple == 0;
  };
  DenseSet<Operation *> chosen;
  for (const auto &[statement, matmuls] : byStatement)
    if (llvm::any_of(matmuls, isChained) && llvm::all_of(matmuls, suitsSwapping))
      chosen.insert_range(matmuls);
    else
      chosen.insert_range(llvm::make_filter_range(matmuls, padsChain));
  return chosen;
}

MatmulOp swapOperands(MatmulOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType type = op.getType();
  auto swapped = MatmulOp::create(b, type.clone({type.getDimSize(1), type.getDimSize(0)}), op.getB(), op.getA(),
                                  nullptr, op.getDepth(), !op.getBTrans(), !op.getATrans(), op.getTf32(), nullptr);
  inheritStatement(op, swapped);
  if (!carryTransposed(op, swapped))
    op.replaceAllUsesWith(transposed(b, swapped));
  op.erase();
  return swapped;
}

} // namespace tilec
