#include "codegen/gpu/Anchors.h"

#include "passes/analysis/Memory.h"

namespace tilec {
namespace {

/// The tiles of the same shape that one is computed from element by element, or carried as.
SmallVector<Value> alignedSourcesOf(Value tile) {
  if (auto argument = dyn_cast<BlockArgument>(tile))
    return {cast<scf::ForOp>(argument.getOwner()->getParentOp()).getTiedLoopResult(argument)};
  Operation *op = tile.getDefiningOp();
  if (isa<scf::ForOp, scf::IfOp>(op))
    return SmallVector<Value>(llvm::reverse(carriedAs(cast<OpResult>(tile))));
  if (!op->hasTrait<Pointwise>() && !isa<MaskOp, PinOp, SumGroupsOp>(op))
    return {};
  return llvm::filter_to_vector<6>(op->getOperands(),
                                   [&](Value operand) { return isTile(operand) && shapeOf(operand) == shapeOf(tile); });
}

} // namespace

int64_t fastAxisOfLoads(Value tile, int64_t otherwise) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (auto load = sources[i].getDefiningOp<LoadOp>(); load && load.getRepeats().empty())
      if (int64_t axis = Access(load).tileAxisOf(fastAxisOf(load.getTensor())); axis >= 0)
        return axis;
    sources.insert_range(alignedSourcesOf(sources[i]));
  }
  return otherwise;
}

Layout sourceLayoutOf(Operation *op, const Layout &result) {
  if (isa<SliceOp>(op)) {
    Layout whole = result;
    for (auto [axis, size, part] : llvm::enumerate(shapeOf(op->getOperand(0)), shapeOf(op->getResult(0))))
      whole = whole.repeated(axis, part, size / part);
    return whole;
  }
  SmallVector<int64_t> inverse(shapeOf(op->getOperand(0)).size(), Layout::kNoAxis);
  for (auto [axis, sourceAxis] : llvm::enumerate(sourceAxesOf(op)))
    if (sourceAxis >= 0)
      inverse[sourceAxis] = axis;
  return result.rearranged(inverse);
}

Anchors::Anchors(const LayoutRules &rules, RoleOp role) : rules(rules), blocking(chooseBlocking(role, rules.threads)) {}

std::optional<Layout> Anchors::findAnchor(Value tile, DenseSet<Value> &seen) {
  if (auto found = known.find(tile); found != known.end())
    return found->second;
  if (!seen.insert(tile).second)
    return std::nullopt;
  if (std::optional<Layout> wanted = rules.ofTile(tile))
    return wanted;
  Operation *op = tile.getDefiningOp();
  if (auto product = dyn_cast_or_null<MultiplyOp>(op))
    return rules.ofProduct(product);
  if (isa_and_nonnull<CollectOp>(op))
    return rules.ofAccumulator(shapeOf(tile)[0], shapeOf(tile)[1]);
  if (auto join = dyn_cast_or_null<JoinOp>(op)) {
    Value first = join.getParts()[0];
    std::optional<Layout> part = findAnchor(first, seen);
    return part ? std::optional(part->repeated(part->rank() - 1, shapeOf(first).back(), join.getNumOperands()))
                : std::nullopt;
  }
  if (isa_and_nonnull<ReduceOp, ScanOp, SortRunsOp, TransposeOp, ReshapeOp>(op)) {
    std::optional<Layout> source = findAnchor(op->getOperand(0), seen);
    if (isa<ReduceOp, ScanOp, SortRunsOp>(op))
      return (source ? *source : blockedLayoutOf(op->getOperand(0), fastAxisOfLoads(op->getOperand(0), -1)))
          .collapsedTo(shapeOf(tile));
    return source ? std::optional(source->rearranged(sourceAxesOf(op))) : std::nullopt;
  }
  for (Value source : alignedSourcesOf(tile))
    if (std::optional<Layout> layout = findAnchor(source, seen))
      return layout;
  return std::nullopt;
}

std::optional<Layout> Anchors::anchoredLayoutOf(Value tile) {
  DenseSet<Value> seen;
  std::optional<Layout> layout = findAnchor(tile, seen);
  // Or else a long chain would be searched again from each of its links.
  if (!layout)
    for (Value source : seen)
      known[source] = std::nullopt;
  return known[tile] = layout;
}

Layout Anchors::naturalLayoutOf(Value tile, int64_t fastAxis) {
  if (std::optional<Layout> layout = anchoredLayoutOf(tile))
    return *layout;
  return blockedLayoutOf(tile, fastAxisOfLoads(tile, fastAxis));
}

Layout Anchors::blockedLayoutOf(Value tile, int64_t fastAxis) const {
  return blocking.of(tile, rules.threads, fastAxis);
}

} // namespace tilec
