#include "codegen/nvidia/Stages.h"
#include "passes/analysis/Memory.h"

namespace tilec::ptx {

namespace {

/// Whether a loop of multiplies reads a column at a time, as it does with the scales of sums. No channel can carry so
/// little, and each trip would wait for memory whenever the column is in a new sector.
bool creepsAlongRows(LoadOp load) {
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  int64_t axis = TensorAddress(load.getTensor()).contiguousAxis();
  if (!loop || llvm::none_of(loop.getOps(), llvm::IsaPred<MultiplyOp, CollectOp>) || axis < 0 || load.getIndices() ||
      loop->hasAttr(kParallelAttr))
    return false;
  int64_t tileAxis = Access(load).tileAxisOf(axis);
  return (tileAxis < 0 || shapeOf(load)[tileAxis] == 1) && !loop.isDefinedOutsideOfLoop(load.getOffsets()[axis]);
}

bool holdsSums(Value channel) { return channel.getDefiningOp<ChannelOp>().getProducer() == Engine::Matrix; }

} // namespace

ComputeStage::ComputeStage(PtxMachine &machine, StageOp stage, IRMapping scalars)
    : PtxStage(machine, stage, std::move(scalars)), releaseCursors(makeCursors(machine, launch())),
      needsProxyFence(copiesAsynchronously(launch())) {
  if (stage.walk([](AccumulateOp) { return WalkResult::interrupt(); }).wasInterrupted())
    engine.emplace(machine, launch(), this->scalars, /*hasOwnThread=*/false);
  stage.walk([&](StoreOp op) { gpu.entry.storesInBulk |= !cursors.empty() && gpu.teams == 1 && canStoreInBulk(op); });
}

void ComputeStage::finish() {
  if (engine)
    engine->finish();
  // Shared memory must outlive the copies that read it.
  if (gpu.entry.storesInBulk)
    gpu.execute("cp.async.bulk.wait_group.read 0;");
}

bool ComputeStage::emitTargetOp(Operation *op) {
  if (engine && engine->emit(op))
    return true;
  if (auto take = dyn_cast<WaitOp>(op)) {
    wait(take);
  } else if (isa<AcquireOp>(op)) {
    const Cursor &cursor = cursors.at(op->getOperand(0));
    cursor.awaitEmpty();
    cursor.placeBuffers(op, scalars);
  } else if (isa<CommitOp>(op)) {
    const Cursor &cursor = cursors.at(op->getOperand(0));
    gpu.syncWarp();
    gpu.execute("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {gpu.lane().equals(0), cursor.fullBarrier()});
    cursor.advance(gpu.boolean(true));
  } else if (auto sum = dyn_cast<CollectOp>(op)) {
    collect(sum);
  } else if (auto give = dyn_cast<ReleaseOp>(op)) {
    // With a multiply still running, it is the last trip's slot that is free.
    auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
    release(give.getChannel(), !overlappedMultipliesOf(op->getParentOp()).empty()
                                   ? scalar(loop.getInductionVar()).differs(scalar(loop.getLowerBound()))
                                   : gpu.boolean(true));
  } else if (auto buffer = dyn_cast<BufferOp>(op)) {
    scalars.map(buffer.getResult(), gpu.sharedAt(buffer.getAddress()).get());
  } else if (auto fill = dyn_cast<WriteOp>(op)) {
    write(fill);
  } else if (auto product = dyn_cast<MultiplyOp>(op)) {
    multiply(product);
  } else if (gpu.teams > 1) {
    emitIf(b, gpu.team().equals(0), [&] { emitStore(cast<StoreOp>(op)); });
  } else {
    return storeInBulk(cast<StoreOp>(op));
  }
  return true;
}

void ComputeStage::wait(WaitOp op) {
  const Cursor &cursor = cursors.at(op.getChannel());
  cursor.awaitFull();
  if (holdsSums(op.getChannel())) {
    gpu.syncWarp();
    gpu.execute(kFenceAfter);
  } else if (needsProxyFence) {
    gpu.fenceForAsyncReads();
  }
  cursor.placeBuffers(op, scalars);
  cursor.advance(gpu.boolean(true));
}

void ComputeStage::release(Value channel, Number condition) {
  const Cursor &cursor = releaseCursors.at(channel);
  if (holdsSums(channel)) {
    gpu.execute(kFenceBefore);
    gpu.syncWarp();
  }
  // Only the first block of a pair waits for room for a sum.
  int64_t waiters = holdsSums(channel) ? 1 : launch().getCluster();
  Number arrives = condition & (gpu.lane() < waiters);
  if (launch().getCluster() == 1)
    gpu.execute("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {arrives, cursor.emptyBarrier()});
  else
    arriveInBlock(gpu, cursor.emptyBarrier(), gpu.lane() & (waiters - 1), arrives);
  cursor.advance(condition);
}

/// The whole sum goes to registers at once, so the next tile's multiplies run under all that is done with it.
void ComputeStage::collect(CollectOp op) {
  Layout layout = layouts.naturalLayoutOf(op);
  Fragment addend = op.getAddend() ? get(op.getAddend(), layout) : Fragment();
  define(op, layout, readSum(gpu, op.getSum().getType(), scalar(op.getSum()), scalar(op.getStarted()), addend));
}

void ComputeStage::emitControl(Operation *op) {
  if (overlappedMultipliesOf(op).empty()) {
    StageEmitter::emitControl(op);
    if (gpu.teams > 1 && !op->getRegion(0).getOps<WaitOp>().empty())
      addPartsOfTeams(op->getResult(0));
    return;
  }
  // The assembler serialises the multiplies if any path joins between the last of them and the wait.
  auto loop = cast<scf::ForOp>(op);
  auto flatten = [&](ValueRange tiles) {
    Fragment flat;
    for (auto [tile, result] : llvm::zip(tiles, loop.getResults()))
      flat.append(get(tile, layouts.naturalLayoutOf(result)));
    return flat;
  };
  Fragment initial = flatten(loop.getInitArgs());
  TypeRange types = ValueRange(initial).getTypes();
  auto runs = scf::IfOp::create(b, types, scalar(loop.getLowerBound()) < scalar(loop.getUpperBound()), true, true);
  b.setInsertionPointToEnd(runs.elseBlock());
  scf::YieldOp::create(b, initial);
  b.setInsertionPointToEnd(runs.thenBlock());
  StageEmitter::emitControl(op);
  // The accumulators pass through the wait, or LLVM would be free to use them before it.
  Fragment sums = gpu.execute("wgmma.wait_group.sync.aligned 0;", flatten(loop.getResults()), types, initial.size());
  for (ReleaseOp last : loop.getOps<ReleaseOp>())
    release(last.getChannel(), gpu.boolean(true));
  scf::YieldOp::create(b, sums);
  b.setInsertionPointAfter(runs);
  ValueRange flat = runs.getResults();
  for (Value result : loop.getResults()) {
    Layout layout = layouts.naturalLayoutOf(result);
    define(result, layout, flat.take_front(layout.registerCount()));
    flat = flat.drop_front(layout.registerCount());
  }
}

Fragment ComputeStage::compute(Operation *op, const Layout &layout) {
  // Only the scales of a thread's two rows. Every warp has those of the columns, and prefetching them halves the speed.
  if (auto load = dyn_cast<LoadOp>(op); load && creepsAlongRows(load) && layout.registerCount() <= 2) {
    constexpr int64_t sectorBytes = 32;
    ThreadAccess access = threadAccess(Access(load), layout, /*isStore=*/false);
    for (int64_t number = 0; number < layout.registerCount(); ++number)
      gpu.execute("@$0 prefetch.global.L1 [$1];", {access.exists(number), access.address(number) + sectorBytes});
  }
  auto fetch = dyn_cast<FetchOp>(op);
  if (!fetch)
    return StageEmitter::compute(op, layout);
  BufferType type = fetch.getBuffer().getType();
  return readShared(gpu, SharedMatrix(type), scalar(fetch.getBuffer()), type.getElementType(), layout,
                    {shapeOf(fetch)[0] / type.getRows(), shapeOf(fetch)[1] / type.getColumns()});
}

void ComputeStage::write(WriteOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Layout layout = layouts.naturalLayoutOf(op.getSource(), matrix.contiguousAxis);
  // A thread writes whole bytes.
  if (matrix.bits == 4 && layout.runAlong(matrix.contiguousAxis) == 1)
    layout = Layout::blocked(shapeOf(op.getSource()), gpu.threads, matrix.contiguousAxis, 8);
  Fragment elements = get(op.getSource(), layout);
  if (op->hasAttr(kScalesAttr))
    writeScales(gpu, op.getBuffer().getType(), scalar(op.getBuffer()), layout, elements);
  else
    writeShared(gpu, matrix, scalar(op.getBuffer()), elementOf(op.getSource()), layout, elements);
  gpu.fenceForAsyncReads();
}

} // namespace tilec::ptx
