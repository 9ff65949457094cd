#include "codegen/gpu/Roles.h"

#include "codegen/gpu/SpreadOverLanes.h"
#include "dialect/Access.h"

namespace tilec {
namespace {

/// The registers that a role has for tiles, beyond those for addresses and indices.
int64_t roomIn(RoleOp role) {
  constexpr int64_t ofConsumer = 24, ofProducer = 64;
  return static_cast<int64_t>(role.getRegisters()) - (role.getEngine() == Engine::Compute ? ofConsumer : ofProducer);
}

} // namespace

SmallVector<RoleOp> rolesOf(KernelOp kernel, Engine engine) {
  SmallVector<RoleOp> roles;
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    for (RoleOp role : launch.getOps<RoleOp>())
      if (role.getEngine() == engine)
        roles.push_back(role);
  return roles;
}

SmallVector<FetchOp> fetchesOf(Value tile) {
  llvm::SetVector<Value> sources;
  sources.insert(tile);
  SmallVector<FetchOp> fetches;
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (auto fetch = dyn_cast_or_null<FetchOp>(op))
      fetches.push_back(fetch);
    else if (op && (op->hasTrait<Pointwise>() || isa<MaskOp, SliceOp>(op)))
      sources.insert_range(llvm::make_filter_range(op->getOperands(), isTile));
  }
  return fetches;
}

int64_t threadsForLargestTile(RoleOp role, int64_t most) {
  constexpr int64_t longRow = 2048, run = 8;
  int64_t elements = 1;
  role.walk([&](Operation *op) {
    for (Value tile : llvm::make_filter_range(op->getResults(), isTile)) {
      elements = std::max(elements, tileType(tile).getNumElements());
      // The threads must share a long row's runs evenly, or some would repeat the others' work.
      if (int64_t row = shapeOf(tile).empty() ? 1 : shapeOf(tile).back(); row > longRow)
        most = std::clamp((row & -row) / run, Layout::kWarpSize, most);
    }
  });
  return std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(elements)) / 16, Layout::kWarpSize, most);
}

int64_t registersOf(Value value) {
  if (!isTile(value) || !hasLayout(value))
    return 0;
  Layout layout = layoutOf(value);
  int64_t elements = layout.registerCount();
  // A scale stands for a block of elements, of which a thread may have only some.
  SmallVector<int64_t> repeats;
  if (auto load = value.getDefiningOp<LoadOp>())
    repeats = Access(load).repeats;
  else if (auto fetch = value.getDefiningOp<FetchOp>())
    for (auto [axis, size] : llvm::enumerate(shapeOf(value)))
      repeats.push_back(size / fetch.getBuffer().getType().getSize(axis));
  repeats.resize(layout.rank(), 1);
  for (const Layout::Digit &digit : layout.registerDigits())
    elements /= std::clamp<int64_t>(repeats[digit.axis] / digit.stride, 1, digit.size);
  return llvm::divideCeilSigned(std::max<int64_t>(elements, 1) * storageBits(elementOf(value)), 32);
}

Pressure registerPressure() {
  // What is loaded to be combined with a multiply's result is on its way while that runs.
  auto loadedAfter = [](Operation *op) {
    int64_t registers = 0;
    if (!isa<MultiplyOp, StartMultiplyOp>(op))
      return registers;
    for (op = op->getNextNode(); op && !isa<MultiplyOp, StartMultiplyOp>(op); op = op->getNextNode())
      if (isa<LoadOp>(op) && !isa<RoleOp>(op->getParentOp()) && !op->getParentOp()->hasAttr(kParallelAttr))
        registers += registersOf(op->getResult(0));
    return registers;
  };
  return {registersOf, loadedAfter};
}

DenseMap<Operation *, int64_t> spareRegistersAt(RoleOp role) {
  DenseMap<Operation *, int64_t> spare;
  registerPressure().measure(*role.getBody(), [&](Operation *op, int64_t used) { spare[op] = roomIn(role) - used; });
  return spare;
}

int64_t spareRegistersOf(RoleOp role) { return roomIn(role) - peakRegistersOf(role); }

bool isIntegerDivision(Operation *op) {
  auto binary = dyn_cast<BinaryOp>(op);
  return binary && (binary.getKind() == BinaryKind::Div || binary.getKind() == BinaryKind::Rem) &&
         isa<IntegerType>(elementOf(binary)) && !binary.getRhs().getDefiningOp<FullOp>();
}

bool synchronizesRole(Operation *op) {
  auto synchronizes = [](Operation *inner) {
    if (auto convert = dyn_cast<ConvertLayoutOp>(inner))
      return layoutOf(convert).registersIn(layoutOf(convert.getSource()), shapeOf(convert)).empty() &&
             !laneSourcesOf(layoutOf(convert.getSource()), layoutOf(convert));
    if (isa<ReduceOp, ScanOp>(inner)) {
      Layout layout = layoutOf(inner->getOperand(0));
      uint64_t axis = isa<ScanOp>(inner) ? cast<ScanOp>(inner).getAxis() : cast<ReduceOp>(inner).getAxis();
      int64_t threads = 1;
      return llvm::any_of(layout.threadDigits(), [&](const Layout::Digit &digit) {
        threads *= digit.size;
        return digit.axis == static_cast<int64_t>(axis) && threads > Layout::kWarpSize;
      });
    }
    return isa<BarrierOp, ArriveOp, MeetOp, SortRunsOp, SumGroupsOp>(inner);
  };
  return op
      ->walk([&](Operation *inner) { return synchronizes(inner) ? WalkResult::interrupt() : WalkResult::advance(); })
      .wasInterrupted();
}

void requireIteration(scf::ForOp loop) {
  auto around = dyn_cast<scf::IfOp>(loop->getParentOp());
  auto known = around ? around.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (known && loop->getBlock() == around.thenBlock() && known.getPredicate() == arith::CmpIPredicate::slt &&
      known.getLhs() == loop.getLowerBound() && known.getRhs() == loop.getUpperBound())
    return;
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value runs = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, loop.getLowerBound(), loop.getUpperBound());
  auto branch = scf::IfOp::create(b, loop.getResultTypes(), runs, true, true);
  loop->replaceAllUsesWith(branch.getResults());
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());
  b.setInsertionPointToEnd(branch.thenBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
}

} // namespace tilec
