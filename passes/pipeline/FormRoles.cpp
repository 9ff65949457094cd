// Pipelining, by roles.
//
// The launch is copied: one copy keeps only the loads that feed
// matmuls, with the control flow and indices that they need; one keeps the multiplies, if the matrix unit has memory of
// its own for sums; and the last keeps the rest. All meet the same **handovers** in the same order, so a ring of slots
// between each two is all the synchronisation there is, for any iteration count and any nest. A role runs as far ahead
// as its ring is deep, across the ends of loops too, which is how one tile's epilogue overlaps the next one's
// multiplies. On a target that has no load role, the last copy keeps the loads too, and fills its own rings.
#include "passes/Passes.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"
#include "passes/launch/Parts.h"
#include "passes/pipeline/RingPlan.h"
#include "passes/pipeline/SkewLoop.h"

namespace tilec {
namespace {

void moveAhead(Value value, Operation *op) {
  Operation *source = value.getDefiningOp();
  if (!source || source->getBlock() != op->getBlock() || source->isBeforeInBlock(op))
    return;
  for (Value operand : source->getOperands())
    moveAhead(operand, op);
  source->moveBefore(op);
}

/// Moves the ops before `op` that use a tile to after it.
void sinkUsers(Value tile, Operation *op) {
  for (Operation *user : llvm::to_vector(tile.getUsers()))
    if (user->isBeforeInBlock(op)) {
      sinkUsers(user->getResult(0), op);
      user->moveAfter(op);
    }
}

/// The load that fills the buffer of a fetched operand, and how far along its lines the operand starts, if not at 0.
std::pair<Value, Value> storedFormOf(ImplicitLocOpBuilder &b, const Operand &operand) {
  auto load = operand.tile.getDefiningOp<LoadOp>();
  Access access(load);
  access.repeats = {1, 1};
  Value shift;
  if (operand.narrowLine) {
    int64_t fast = fastAxisOf(access.tensor);
    Value line = arith::ConstantIntOp::create(b, operand.type.getSize(operand.type.getContiguousAxis()), 64);
    Value first = arith::MulIOp::create(b, DivideOp::create(b, Division::Floor, access.offsets[fast], line), line);
    shift = arith::SubIOp::create(b, access.offsets[fast], first);
    access.offsets[fast] = first;
    access.extents[fast] = arith::SubIOp::create(b, sizesOf(access.tensor)[fast], first);
  }
  LoadOp copy = access.load(b, load.getLoc(), {operand.type.getRows(), operand.type.getColumns()});
  copy->setDiscardableAttrs(load->getDiscardableAttrDictionary());
  return {copy, shift};
}

FetchOp fetchOf(OpBuilder &builder, const Operand &operand, Value buffer, Value shift) {
  Location loc = operand.tile.getLoc();
  if (BufferType whole = operand.type; shift) {
    std::array sizes{whole.getRows(), whole.getColumns()};
    sizes[whole.getContiguousAxis()] = operand.narrowLine;
    auto part =
        BufferType::get(loc.getContext(), sizes[0], sizes[1], whole.getElementType(), whole.getContiguousAxis());
    buffer = SubviewOp::create(builder, loc, part, buffer, ArrayRef<int64_t>{0, 0});
  }
  return FetchOp::create(builder, loc, operand.tile.getType(), buffer, shift);
}

Value decodeAgain(OpBuilder &builder, Value tile, Operation *user, IRMapping &fetched) {
  if (!fetched.contains(tile) && RingPlan::decodesFor(tile, user)) {
    for (Value source : llvm::make_filter_range(tile.getDefiningOp()->getOperands(), isTile))
      decodeAgain(builder, source, user, fetched);
    builder.clone(*tile.getDefiningOp(), fetched);
  }
  return fetched.lookupOrDefault(tile);
}

Value partOf(ImplicitLocOpBuilder &b, Value buffer, SliceOp slice) {
  if (!slice)
    return buffer;
  auto whole = cast<BufferType>(buffer.getType());
  auto type = BufferType::get(b.getContext(), shapeOf(slice)[0], shapeOf(slice)[1], whole.getElementType(),
                              whole.getContiguousAxis(), whole.getPaddedBits());
  return SubviewOp::create(b, type, buffer, slice.getOffsets());
}

/// The engine that an op of the buffer level belongs to.
Engine engineOf(Operation *op) {
  if (auto write = dyn_cast<WriteOp>(op))
    op = write.getBuffer().getDefiningOp();
  if (!isa<AcquireOp, CommitOp, WaitOp, ReleaseOp>(op))
    return isa<AccumulateOp>(op) ? Engine::Matrix : Engine::Compute;
  auto ring = op->getOperand(0).getDefiningOp<RingOp>();
  return isa<AcquireOp, CommitOp>(op) ? ring.getProducer() : ring.getConsumer();
}

class RoleFormer {
public:
  RoleFormer(LaunchOp launch, const Target &target) : launch(launch), target(target), plan(launch, target) {}

  LogicalResult run() {
    if (failed(plan.make()))
      return failure();
    if (target.pairsCores && multiplies(launch))
      settlePair();
    rewrite();
    return success();
  }

private:
  /// Such cores share no copy, so a cluster that is not a pair is no use.
  void settlePair() {
    launch.setCluster(plan.paired ? 2 : 1);
    launch.walk([&](Operation *op) {
      op->removeAttr(kSharedAttr);
      if (auto matmul = dyn_cast<MatmulOp>(op); matmul && asksForPair(matmul, target) && !plan.paired)
        emitRemark(op->getLoc()) << target.name << " takes a tile of " << shapeOf(op->getResult(0))[0]
                                 << " along M, since no two cores have the same right operand to load";
    });
  }

  /// This core's half of a right operand.
  Value halfOf(ImplicitLocOpBuilder &b, const Operand &operand) {
    auto load = operand.tile.getDefiningOp<LoadOp>();
    int64_t axis = shapeOf(load)[0] == operand.type.getRows() ? 1 : 0;
    auto constant = [&](int64_t value) -> Value { return arith::ConstantIntOp::create(b, value, 64); };
    Value core = arith::MaxSIOp::create(b, launch.getBody()->getArgument(0), constant(0));
    Value shift = arith::MulIOp::create(b, DivideOp::create(b, Division::Remainder, core, constant(2)),
                                        constant(operand.type.getSize(axis)));
    Access access(load);
    if (int64_t along = access.axes[axis]; along >= 0) {
      access.offsets[along] = arith::AddIOp::create(b, access.offsets[along], shift);
      if (Value &start = access.starts[along])
        start = arith::SubIOp::create(b, start, shift);
      // An extent that is far below zero must not wrap.
      access.extents[along] =
          arith::SubIOp::create(b, arith::MaxSIOp::create(b, access.extents[along], constant(0)), shift);
    }
    return access.load(b, load.getLoc(), {operand.type.getRows(), operand.type.getColumns()});
  }

  /// Both sides of each handover go into the one body, and each role's copy then drops the other's.
  void handOverOperands(const Handover &handover, Value ring) {
    for (const Operand &operand : handover.operands)
      moveAhead(operand.tile, handover.first);
    ImplicitLocOpBuilder b(handover.first->getLoc(), handover.first);
    auto types = llvm::map_to_vector(handover.operands, [](const Operand &operand) -> Type { return operand.type; });
    SmallVector<Value> buffers, shifts;
    if (ring) {
      buffers = AcquireOp::create(b, types, ring).getResults();
    } else {
      int64_t address = plan.rings[handover.ring].address;
      for (const Operand &operand : handover.operands)
        buffers.push_back(BufferOp::create(b, operand.type, std::exchange(address, address + operand.type.getBytes())));
    }
    for (auto [operand, buffer] : llvm::zip(handover.operands, buffers)) {
      unsigned number = operand.uses[0]->getOperandNumber();
      Value source = operand.tile;
      if (Value &shift = shifts.emplace_back(); operand.isFetched)
        std::tie(source, shift) = storedFormOf(b, operand);
      else if (plan.paired && number == 1)
        source = halfOf(b, operand);
      auto write = WriteOp::create(b, operand.tile.getLoc(), source, buffer);
      // Later steps want the rest of a narrow operand's cache lines.
      if (plan.schedule.stream == number + 1 && !operand.narrowLine)
        write->setAttr(kStreamedAttr, b.getUnitAttr());
      if (number > 1)
        write->setAttr(kScalesAttr, b.getUnitAttr());
    }
    if (ring) {
      CommitOp::create(b, ring, ValueRange());
      auto wait = WaitOp::create(b, types, ring);
      if (handover.endsEarlyStage)
        cuts.push_back(wait);
      buffers = wait.getResults();
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointAfter(handover.last);
      ReleaseOp::create(b, ring);
    }
    llvm::MapVector<OpOperand *, IRMapping> fetched;
    for (auto [operand, buffer, shift] : llvm::zip(handover.operands, buffers, shifts))
      for (OpOperand *use : operand.uses) {
        if (!operand.isFetched) {
          use->set(partOf(b, buffer, use->get().getDefiningOp<SliceOp>()));
          continue;
        }
        OpBuilder beside(use->getOwner());
        FetchOp fetch = fetchOf(beside, operand, buffer, shift);
        if (!operand.isFactor) {
          fetched[use].map(operand.tile, fetch.getResult());
          continue;
        }
        Value(operand.tile).replaceAllUsesWith(fetch);
        sinkUsers(fetch, use->getOwner());
      }
    for (auto &[use, sources] : fetched) {
      OpBuilder beside(use->getOwner());
      use->set(decodeAgain(beside, use->get(), use->getOwner(), sources));
    }
  }

  void handOverSums(const Handover &handover, Value ring) {
    auto types = llvm::map_to_vector(handover.sums, [](const Sum &sum) -> Type { return sum.bufferType(); });
    ImplicitLocOpBuilder b(handover.first->getLoc(), handover.first);
    auto filled = AcquireOp::create(b, types, ring);
    b.setInsertionPointAfter(handover.last);
    CommitOp::create(b, ring, ValueRange());
    auto drained = WaitOp::create(b, types, ring);
    for (auto [sum, from, to] : llvm::zip(handover.sums, filled.getResults(), drained.getResults()))
      keepInBuffer(sum, from, to, plan.paired, b);
    ReleaseOp::create(b, ring);
  }

  void rewrite() {
    Block *body = launch.getBody();
    SmallVector<Operation *> original(llvm::make_pointer_range(*body));
    auto b = ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), body);
    SmallVector<Value> ringOps;
    SmallVector<Engine> ahead;
    for (const SlotRing &ring : plan.rings)
      ringOps.push_back(ring.route.joinsRoles()
                            ? RingOp::create(b, ring.address, ring.slotBytes, ring.depth, ring.route.from,
                                             ring.route.to, ring.isInSumMemory && !ring.route.holdsSums())
                            : Value());
    for (Engine engine : {Engine::Load, Engine::Matrix})
      if (plan.canRunAhead && (engine != Engine::Load || target.hasLoadRole) &&
          llvm::any_of(plan.rings, [&](const SlotRing &ring) { return ring.route.from == engine; }))
        ahead.push_back(engine);
    auto computer = RoleOp::create(b, Engine::Compute);
    Block &computing = computer.getRegion().emplaceBlock();
    for (Operation *op : original)
      op->moveBefore(&computing, computing.end());

    // Sums go last, since they replace tiles that the operands name.
    for (const Handover &handover : plan.handovers)
      if (handover.endsEarlyStage)
        handOverOperands(handover, ringOps[handover.ring]);
    for (const Handover &handover : plan.handovers)
      if (!handover.route.holdsSums() && !handover.endsEarlyStage)
        handOverOperands(handover, ringOps[handover.ring]);
    for (const Handover &handover : plan.handovers)
      if (handover.route.holdsSums())
        handOverSums(handover, ringOps[handover.ring]);
    computer.walk([](MatmulOp op) {
      OpBuilder builder(op);
      if (!op->use_empty())
        op.replaceAllUsesWith(MultiplyOp::create(builder, op.getLoc(), op.getType(), op->getOperand(0),
                                                 op->getOperand(1), op.getAccumulator(), op.getATrans(), op.getBTrans(),
                                                 op.getTf32(), scaleOf(op, 0), scaleOf(op, 1))
                                  .getResult());
      op.erase();
    });
    for (Operation *cut : cuts)
      skewLoopAt(cut);
    b.setInsertionPoint(computer);
    for (Engine engine : ahead) {
      IRMapping mapping;
      Region &region = RoleOp::create(b, engine).getRegion();
      computer.getRegion().cloneInto(&region, mapping);
      keepOnly(region, [&](Operation *op) { return engineOf(op) == engine; });
    }
    keepOnly(computer.getRegion(),
             [&](Operation *op) { return !llvm::is_contained(ahead, engineOf(op)) && !wouldOpBeTriviallyDead(op); });
  }

  LaunchOp launch;
  const Target &target;
  RingPlan plan;
  /// For each loop that is to be skewed, the first op of its late stage.
  SmallVector<Operation *> cuts;
};

} // namespace

LogicalResult formRoles(KernelOp kernel, const Target &target) {
  if (target.bufferBytes == 0)
    return emitError(kernel.getLoc()) << target.name << " has no buffer level; its last shared level is 'scheduled'";
  for (LaunchOp launch : kernel.getOps<LaunchOp>())
    if (failed(RoleFormer(launch, target).run()))
      return failure();
  return success();
}

} // namespace tilec
