// What a row or a column shares, such as a gather's index or a norm's weight, is computed by each thread that holds any
// of it. And an access that cannot move a run as one vector has the warp touch all the run's lines again for each
// element. So the best form depends on the work, and each is tried on it.
#include "codegen/gpu/Blocking.h"

#include "codegen/gpu/Anchors.h"
#include "codegen/gpu/Roles.h"
#include "codegen/gpu/TensorAccess.h"
#include "cost/PlanCount.h"
#include "passes/analysis/Memory.h"

#include <set>

namespace tilec {
namespace {

bool isLarge(Value tile, int64_t threads) { return tileType(tile).getNumElements() > 2 * threads; }

/// Counts about how many instructions a thread runs.
class Counter {
public:
  Counter(Blocking blocking, int64_t threads) : blocking(blocking), threads(threads) {}

  double count(RoleOp role) {
    role.walk([&](Operation *op) {
      if (auto store = dyn_cast<StoreOp>(op)) {
        Layout layout = naturalLayoutOf(store.getSource(), Access(store).tileAxisOf(fastAxisOf(store.getTensor())));
        add(op, ofAccess(Access(store), store.getSource(), layout));
        visit(store.getSource(), layout);
      } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
        Layout layout = naturalLayoutOf(reduce.getSource(), -1);
        add(op, ofReduction(reduce, layout));
        visit(reduce.getSource(), layout);
      } else if (isa<scf::YieldOp>(op)) {
        for (Value tile : llvm::make_filter_range(op->getOperands(), isTile))
          visit(tile, naturalLayoutOf(tile, -1));
      }
    });
    return total;
  }

private:
  Layout naturalLayoutOf(Value tile, int64_t fastAxis) const {
    return blocking.of(tile, threads, fastAxisOfLoads(tile, fastAxis));
  }

  void add(Operation *op, double instructions) {
    constexpr double usualIterations = 8;
    for (auto loop = op->getParentOfType<scf::ForOp>(); loop; loop = loop->getParentOfType<scf::ForOp>())
      instructions *= usualIterations;
    total += instructions;
  }

  void visit(Value tile, const Layout &layout) {
    Operation *op = tile.getDefiningOp();
    if (!op || op->getNumRegions() || isa<ReduceOp, StoreOp>(op) || !seen.emplace(op, layout).second)
      return;
    if (auto load = dyn_cast<LoadOp>(op))
      add(op, ofAccess(Access(load), tile, layout));
    else if (op->hasTrait<Pointwise>())
      add(op, static_cast<double>(layout.registerCount()) * workOf(op));
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
      visit(operand, isa<TransposeOp, ReshapeOp, SliceOp>(op) ? sourceLayoutOf(op, layout)
                                                              : layout.collapsedTo(shapeOf(operand)));
  }

  static double ofAccess(const Access &access, Value tile, const Layout &layout) {
    constexpr double ofInstruction = 3, ofLine = 4, ofRow = 3, lineBits = 1024;
    int64_t fast = access.tileAxisOf(fastAxisOf(access.tensor)), last = layout.rank() - 1;
    bool isAlongLanes = fast >= 0 || (last >= 0 && access.indexedAxis == fastAxisOf(access.tensor));
    int64_t along = fast < 0 ? last : fast, run = isAlongLanes ? layout.runAlong(along) : 1, rows = 1;
    for (const Layout::Digit &digit : layout.registerDigits())
      rows *= digit.axis == along ? 1 : digit.size;
    double lines = static_cast<double>(Layout::kWarpSize * run * storageBits(elementOf(tile))) / lineBits;
    int64_t instructions = layout.registerCount() / std::min(run, vectorRunOf(access, /*wholeRuns=*/true));
    return static_cast<double>(instructions) * (ofInstruction + ofLine * std::max(lines, 1.0)) +
           ofRow * static_cast<double>(rows);
  }

  double ofReduction(ReduceOp op, const Layout &layout) const {
    constexpr double ofStep = 4, ofBarriers = 24;
    double steps = 0, parts = 1;
    for (int64_t bit = 1; bit < threads; bit *= 2)
      if (layout.ofThread(bit)[op.getAxis()] != 0)
        bit < Layout::kWarpSize ? steps += 1 : parts *= 2;
    auto results = static_cast<double>(layout.collapsedTo(shapeOf(op)).registerCount());
    return results * ofStep * (steps + parts - 1) + (parts > 1 ? ofBarriers : 0);
  }

  Blocking blocking;
  int64_t threads;
  std::set<std::pair<Operation *, Layout>> seen;
  double total = 0;
};

} // namespace

Blocking chooseBlocking(RoleOp role, int64_t threads) {
  Blocking widest;
  role.walk([&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    Value tile = load && load.getRepeats().empty() ? load.getResult() : isa<StoreOp>(op) ? op->getOperand(0) : Value();
    if (tile && isLarge(tile, threads))
      widest.run = std::min<int64_t>(widest.run, 128 / storageBits(elementOf(tile)));
  });
  if (holds<MultiplyOp, CollectOp, ScanOp, SortRunsOp>(role))
    return widest;
  constexpr double leastGain = 0.1;
  Blocking best = widest;
  double least = Counter(widest, threads).count(role) * (1 - leastGain);
  for (int64_t run = widest.run; run >= 1; run /= 2)
    for (int64_t warps = 1; warps * Layout::kWarpSize <= threads; warps *= 2)
      if (double instructions = Counter({run, warps}, threads).count(role); instructions < least) {
        least = instructions;
        best = {run, warps};
      }
  return best;
}

} // namespace tilec
