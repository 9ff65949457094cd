// Positions are `i64`, and a GPU takes four instructions to add and compare those. But two tiles of positions differ by
// an index, which is the same for all elements, and by their iotas, which are small.
#include "passes/Passes.h"
#include "passes/analysis/IndexBuilder.h"
#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Positions.h"

namespace tilec {
namespace {

/// Beyond what the iotas of a hardware tile can add up to.
constexpr int64_t kFar = 1 << 30;

void narrow(CompareOp op, const Positions &difference, IndexBuilder &indices) {
  Value offset = indices.constant(static_cast<int64_t>(difference.offset.constant));
  for (auto [term, factor] : difference.offset.terms)
    offset = indices.add(offset, indices.mul(term, indices.constant(static_cast<int64_t>(factor))));
  offset = indices.max(indices.min(offset, indices.constant(kFar)), indices.constant(-kFar));

  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto narrowed = [&](Value tile) -> Value { return CastOp::create(b, tileType(tile).clone(b.getI32Type()), tile); };
  auto scalarType = RankedTensorType::get({}, b.getI64Type());
  std::array<Value, 2> sides{narrowed(SplatOp::create(b, scalarType, offset, ValueRange())),
                             FullOp::create(b, scalarType.clone(b.getI32Type()), b.getI32IntegerAttr(0), ValueRange())};
  for (auto [iota, isAdded] : difference.iotas) {
    Value &side = sides[isAdded ? 0 : 1];
    SmallVector<int64_t> shape(shapeOf(iota));
    for (auto [size, other] : llvm::zip(shape, shapeOf(side)))
      size = std::max(size, other);
    side = BinaryOp::create(b, RankedTensorType::get(shape, b.getI32Type()), BinaryKind::Add, narrowed(iota), side);
  }
  op->setOperands(sides);
}

/// Whether the iotas alone give the comparison its shape.
bool spansResult(const Positions &difference, CompareOp op) {
  return llvm::all_of(llvm::enumerate(shapeOf(op)), [&](auto axis) {
    return llvm::any_of(difference.iotas,
                        [&](auto entry) { return shapeOf(entry.first)[axis.index()] == axis.value(); });
  });
}

} // namespace

LogicalResult narrowComparisons(KernelOp kernel, const Target &target) {
  // It pays only where the matrix unit is fast enough to wait for the masks.
  if (target.maxRingDepth == 1)
    return success();
  IndexBuilder indices(kernel);
  SmallVector<CompareOp> comparisons;
  kernel.walk([&](CompareOp op) { comparisons.push_back(op); });
  auto isSmall = [](auto term) { return Interval{term.second, term.second}.isWithin(INT32_MAX); };
  for (CompareOp op : comparisons) {
    std::optional<Positions> lhs = positionsOf(op.getLhs()), rhs = lhs ? positionsOf(op.getRhs()) : std::nullopt;
    if (!rhs)
      continue;
    if (Positions difference = *lhs - *rhs; !difference.iotas.empty() && spansResult(difference, op) &&
                                            llvm::all_of(difference.offset.terms, isSmall) &&
                                            IndexRanges().of(difference.offset).fitsIndex())
      narrow(op, difference, indices);
  }
  removeUnused(kernel.getRegion());
  return success();
}

} // namespace tilec
