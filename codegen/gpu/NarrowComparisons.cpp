// Positions are `i64`, and a GPU takes four instructions and two registers to add and compare those. But two tiles of
// positions differ by an index, which is the same for all elements, and by their iotas, which are small and mostly
// constant. So each element's comparison is one of a constant with the same 32-bit register.
#include "codegen/common/Number.h"
#include "codegen/gpu/Passes.h"
#include "passes/Passes.h"
#include "passes/analysis/IndexRange.h"
#include "passes/analysis/Positions.h"

namespace tilec {
namespace {

/// What is not negative exactly where a comparison holds.
std::optional<Positions> marginOf(CompareOp op) {
  Relation relation = op.getRelation();
  std::optional<Positions> lhs = positionsOf(op.getLhs()), rhs = lhs ? positionsOf(op.getRhs()) : std::nullopt;
  if (!rhs || relation == Relation::Eq || relation == Relation::Ne)
    return std::nullopt;
  Positions margin = relation == Relation::Lt || relation == Relation::Le ? *rhs - *lhs : *lhs - *rhs;
  margin.offset = margin.offset - (relation == Relation::Lt || relation == Relation::Gt ? 1 : 0);
  auto isSmall = [](auto term) { return Interval{term.second, term.second}.isWithin(INT32_MAX); };
  if (margin.iotas.empty() || !llvm::all_of(margin.offset.terms, isSmall) ||
      !IndexRanges().of(margin.offset).fitsIndex())
    return std::nullopt;
  return margin;
}

Operation *narrow(CompareOp op, const Positions &margin) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Number offset = Number::index(b, static_cast<int64_t>(margin.offset.constant));
  for (auto [term, factor] : margin.offset.terms)
    offset = offset + Number(b, term) * static_cast<int64_t>(factor);
  SmallVector<int64_t> slopes(shapeOf(op).size());
  for (auto [iota, isAdded] : margin.iotas)
    if (shapeOf(iota)[iota.getAxis()] > 1)
      slopes[iota.getAxis()] += isAdded ? 1 : -1;
  auto triangle = TriangleOp::create(b, op.getType(), offset, slopes);
  op.replaceAllUsesWith(triangle.getResult());
  return triangle;
}

/// A mask takes no register until it is made, so that is put off until it is wanted.
void sink(llvm::SetVector<Operation *> masks) {
  auto isMask = [&](Value tile) { return masks.contains(tile.getDefiningOp()); };
  for (size_t i = 0; i < masks.size(); ++i)
    for (Operation *user : masks[i]->getUsers())
      if (user->hasTrait<Pointwise>() && llvm::all_of(user->getOperands(), isMask))
        masks.insert(user);
  for (Operation *mask : llvm::reverse(masks)) {
    Operation *firstUser = mask->getNextNode();
    while (firstUser && llvm::none_of(mask->getUsers(), [&](Operation *user) { return firstUser->isAncestor(user); }))
      firstUser = firstUser->getNextNode();
    if (firstUser)
      mask->moveBefore(firstUser);
  }
}

} // namespace

LogicalResult narrowComparisons(KernelOp kernel, const Target &) {
  llvm::SetVector<Operation *> triangles;
  kernel.walk([&](CompareOp op) {
    if (std::optional<Positions> margin = marginOf(op))
      triangles.insert(narrow(op, *margin));
  });
  if (triangles.empty())
    return success();
  sink(triangles);
  kernel.walk<WalkOrder::PreOrder>([](RoleOp role) {
    removeUnused(role.getRegion());
    return WalkResult::skip();
  });
  return success();
}

} // namespace tilec
