#include "codegen/gpu/Anchors.h"
#include "codegen/gpu/Roles.h"
#include "codegen/gpu/SpreadOverLanes.h"
#include "dialect/Access.h"
#include "passes/analysis/Memory.h"

#include <map>

namespace tilec {
namespace {

/// Whether an op is copied for each layout that is wanted of it. Any other stays, and its results have one layout each.
bool isMadeOnDemand(Operation *op) {
  return op->getNumResults() == 1 && isTile(op->getResult(0)) && !op->getNumRegions() &&
         !isa<StoreOp, MultiplyOp, CollectOp, ReduceOp, ScanOp, SortRunsOp, JoinOp, PinOp, SumGroupsOp>(op);
}

class LayoutAssigner {
public:
  LayoutAssigner(RoleOp role, const LayoutRules &rules) : role(role), rules(rules), anchors(rules, role) {}

  void run() {
    // All is decided before anything changes, since anchors are found through the ops as they were.
    SmallVector<Operation *> originals;
    role.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isMadeOnDemand(op))
        return decide(op);
      originals.push_back(op);
      if (std::optional<Layout> layout = anchors.anchoredLayoutOf(op->getResult(0)))
        own[op->getResult(0)] = *layout;
    });
    for (Value tile : fixed) {
      tile.setType(withLayout(tileType(tile), own[tile]));
      made[tile][own[tile]] = tile;
    }
    for (const auto &[use, layout] : demands)
      use->set(get(use->get(), layout));
    for (Operation *op : llvm::reverse(originals))
      op->erase();
  }

private:
  void fix(Value tile, const Layout &layout) {
    fixed.push_back(tile);
    own[tile] = layout;
  }

  /// An operand that broadcasts has the layout less the axes along which it does.
  void demand(OpOperand &use, const Layout &layout) {
    if (isTile(use.get()))
      demands.emplace_back(&use, layout.collapsedTo(shapeOf(use.get())));
  }

  void demandOfAll(Operation *op, const Layout &layout) {
    for (OpOperand &use : op->getOpOperands())
      demand(use, layout);
  }

  void decide(Operation *op) {
    if (isa<scf::ForOp, scf::IfOp>(op)) {
      for (OpResult result : llvm::make_filter_range(op->getOpResults(), isTile))
        decideCarried(result);
    } else if (auto multiply = dyn_cast<MultiplyOp>(op)) {
      fix(multiply, anchors.naturalLayoutOf(multiply));
      if (isTile(multiply.getA()))
        demand(multiply.getAMutable(), rules.ofLeftOperand(multiply));
      for (OpOperand &use : multiply.getAccumulatorMutable())
        demand(use, own[multiply]);
    } else if (isa<ReduceOp, JoinOp, PinOp, SumGroupsOp, CollectOp>(op)) {
      Value result = op->getResult(0);
      Layout layout = anchors.naturalLayoutOf(isa<CollectOp>(op) ? result : op->getOperand(0));
      demandOfAll(op, layout);
      fix(result, isa<JoinOp>(op) ? anchors.naturalLayoutOf(result) : layout.collapsedTo(shapeOf(result)));
    } else if (isa<ScanOp, SortRunsOp>(op)) {
      Layout layout = anchors.naturalLayoutOf(op->getOperand(0));
      demandOfAll(op, layout);
      for (Value result : op->getResults())
        fix(result, layout.collapsedTo(shapeOf(result)));
    } else if (auto store = dyn_cast<StoreOp>(op)) {
      Layout layout = layoutOfStore(store);
      demandOfAll(op, layout);
      if (store.getBefore())
        fix(store.getBefore(), layout);
    } else if (auto write = dyn_cast<WriteOp>(op)) {
      Value tile = write.getSource();
      Layout natural = anchors.naturalLayoutOf(tile, write.getBuffer().getType().getContiguousAxis());
      demandOfAll(op, rules.ofWrite(write, natural, anchors.anchoredLayoutOf(tile).has_value()));
    } else if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getIndices()) {
      demandOfAll(op, *rules.ofCopy(copy));
    }
  }

  void decideCarried(OpResult result) {
    Layout layout = anchors.naturalLayoutOf(result);
    fix(result, layout);
    if (auto loop = dyn_cast<scf::ForOp>(result.getOwner())) {
      fix(loop.getRegionIterArg(result.getResultNumber()), layout);
      demand(*loop.getTiedLoopInit(result), layout);
    }
    for (Region &region : result.getOwner()->getRegions())
      demand(region.front().getTerminator()->getOpOperand(result.getResultNumber()), layout);
  }

  /// `wanted`, unless a tile is contiguous along `fast` and a warp would use less than half of each sector.
  Layout coalesced(Value tile, int64_t fast, const Layout &wanted) {
    constexpr int64_t sectorBits = 256;
    int64_t bits = storageBits(elementOf(tile));
    if (fast < 0 || shapeOf(tile)[fast] * bits < sectorBits || tileType(tile).getNumElements() < 4 * rules.threads)
      return wanted;
    int64_t adjacent = wanted.runAlong(fast);
    for (int64_t lane = 1; lane < Layout::kWarpSize; lane *= 2)
      adjacent *= wanted.ofThread(lane)[fast] == adjacent ? 2 : 1;
    return 2 * adjacent * bits >= sectorBits ? wanted : anchors.blockedLayoutOf(tile, fast);
  }

  Layout layoutOfStore(StoreOp op) {
    if (op.getSource().getDefiningOp<StoreOp>())
      return own[op.getSource()];
    int64_t fast = Access(op).tileAxisOf(fastAxisOf(op.getTensor()));
    Layout layout = anchors.naturalLayoutOf(op.getSource(), fast);
    if (!anchors.anchoredLayoutOf(op.getSource()) && !op.getIndices())
      layout = coalesced(op.getSource(), fast, layout);
    // Short rows that lie end to end are written in their own order, though the loads would like another.
    if (fast >= 0 && !anchors.anchoredLayoutOf(op.getSource()) && !op.getIndices() && layout.runAlong(fast) == 1 &&
        layout.ofThread(1)[fast] == 0 && shapeOf(op.getSource())[fast] > 1 && llvm::is_sorted(op.getAxes()) &&
        shapeOf(op.getTensor())[op.getAxes()[fast]] == shapeOf(op.getSource())[fast])
      layout = anchors.blockedLayoutOf(op.getSource(), fast);
    // Half a byte takes two atomics to store, which costs more than loads that are not coalesced.
    if (storageBits(elementOf(op.getSource())) == 4 && fast >= 0 && layout.runAlong(fast) == 1 &&
        !anchors.anchoredLayoutOf(op.getSource()))
      return Layout::blocked(shapeOf(op.getSource()), rules.threads, fast, 8);
    return layout;
  }

  /// Whether a tile takes a division or a dependent load for each element.
  bool isCostly(Value tile) {
    Operation *op = tile.getDefiningOp();
    if (!op || !isMadeOnDemand(op))
      return false;
    if (auto found = costly.find(tile); found != costly.end())
      return found->second;
    bool result = isIntegerDivision(op) || (isa<LoadOp>(op) && cast<LoadOp>(op).getIndices()) ||
                  llvm::any_of(op->getOperands(), [&](Value each) { return isTile(each) && isCostly(each); });
    return costly[tile] = result;
  }

  /// A tile that is wanted transposed is loaded as it lies. A row of an accumulator is held by a quarter of the threads
  /// at once, so one that is costly is computed once and handed round. A producer has no barrier to spare for either,
  /// so it hands indices round only within each warp.
  Layout cheapestLayoutFor(Value tile, const Layout &wanted) {
    if (auto load = tile.getDefiningOp<LoadOp>();
        load && !load.getIndices() && load.getRepeats().empty() && role.getEngine() == Engine::Compute)
      return rules.spreadsLoad(load, wanted)
                 ? spreadOverLanes(wanted)
                 : coalesced(tile, Access(load).tileAxisOf(fastAxisOf(load.getTensor())), wanted);
    if (!isCostly(tile))
      return wanted;
    if (role.getEngine() != Engine::Compute)
      return spreadOverLanes(wanted);
    constexpr int64_t leastSaving = 8;
    Layout spread = Layout::blocked(shapeOf(tile), rules.threads, -1, 1);
    return wanted.registerCount() >= leastSaving * spread.registerCount() ? spread : wanted;
  }

  /// What is made goes where the tile was, so it stays outside the loops that it was outside.
  Value get(Value tile, const Layout &layout) {
    if (auto found = made[tile].find(layout); found != made[tile].end())
      return found->second;
    OpBuilder builder(tile.getContext());
    RankedTensorType type = withLayout(tileType(tile), layout);
    // An anchored tile is converted as late as can be, when it is usually narrowest.
    if (Layout best = own.contains(tile) ? own[tile] : cheapestLayoutFor(tile, layout); best != layout) {
      Value source = get(tile, best);
      builder.setInsertionPointAfterValue(source);
      return made[tile][layout] = ConvertLayoutOp::create(builder, tile.getLoc(), type, source);
    }
    Operation *op = tile.getDefiningOp(), *copy = op->clone();
    for (OpOperand &use : copy->getOpOperands())
      if (isTile(use.get()))
        use.set(get(use.get(), isa<TransposeOp, ReshapeOp, SliceOp>(op) ? sourceLayoutOf(op, layout)
                                                                        : layout.collapsedTo(shapeOf(use.get()))));
    copy->getResult(0).setType(type);
    builder.setInsertionPoint(op);
    return made[tile][layout] = builder.insert(copy)->getResult(0);
  }

  RoleOp role;
  const LayoutRules &rules;
  Anchors anchors;
  SmallVector<Value> fixed;
  std::vector<std::pair<OpOperand *, Layout>> demands;
  DenseMap<Value, Layout> own;
  DenseMap<Value, bool> costly;
  DenseMap<Value, std::map<Layout, Value>> made;
};

} // namespace

void assignLayouts(RoleOp role, const LayoutRules &rules) { LayoutAssigner(role, rules).run(); }

} // namespace tilec
