#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Roles.h"
#include "passes/analysis/Instructions.h"

#include "llvm/ADT/TypeSwitch.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

bool holdsSums(Value ring) { return ring.getDefiningOp<RingOp>().getProducer() == Engine::Matrix; }

} // namespace

Consumer::Consumer(PtxMachine &machine, RoleOp role, IRMapping scalars)
    : Producer(machine, role, std::move(scalars)), waitCursors(makeCursors(machine, launch())),
      releaseCursors(makeCursors(machine, launch())),
      needsProxyFence(machine.chip.hasWgmma && !multipliesByWarps(role, machine.chip) &&
                      copiesAsynchronously(launch())),
      takesTurns(holds<TakeTurnOp>(role)) {
  if (holds<AccumulateOp>(role))
    engine.emplace(machine, launch(), this->scalars, /*hasOwnThread=*/false);
  role.walk([&](StoreOp op) { gpu.entry.storesByTma |= op->hasAttr(kByTmaAttr); });
  if (gpu.groups > 1)
    dealtAhead = gpu.variable(gpu.group());
  // The second warpgroup gives the first its first turn, and so the first has one left over at the end.
  if (takesTurns)
    emitIf(b, gpu.warpgroup().equals(1), [&] { passTurn(); });
}

void Consumer::finish() {
  // The next launch waits only for this one, so this must not end before the last.
  earlierLaunch.await();
  if (takesTurns)
    emitIf(b, gpu.warpgroup().equals(0), [&] { takeTurn(/*isAmidArithmetic=*/false); });
  if (engine)
    engine->finish();
  // Shared memory must outlive the copies that read it.
  if (gpu.entry.storesByTma)
    gpu.awaitStoresRead(0);
}

bool Consumer::emitTargetOp(Operation *op) {
  if (engine && engine->emit(op))
    return true;
  if (!gpu.chip.target.hasLoadRole && emitOnOwnRing(op))
    return true;
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](WaitOp take) { wait(take); })
      .Case([&](ReleaseOp give) { release(give); })
      .Case([&](AcquireOp take) {
        const Cursor &cursor = fillCursors.at(take.getRing());
        cursor.awaitEmpty();
        cursor.placeBuffers(op, scalars);
      })
      .Case([&](CommitOp give) {
        const Cursor &cursor = fillCursors.at(give.getRing());
        gpu.syncWarp();
        gpu.execute("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {gpu.lane().equals(0), cursor.fullBarrier()});
        cursor.advance(gpu.boolean(true));
      })
      .Case([&](BufferOp buffer) { scalars.map(buffer.getResult(), gpu.sharedAt(buffer.getAddress()).get()); })
      .Case<SubviewOp, NoTokenOp>([](auto) {})
      .Case([&](WriteOp fill) { write(fill); })
      .Case([&](FetchOp read) { fetch(read); })
      .Case([&](CollectOp sum) {
        // The whole sum goes to registers at once, so the next tile's multiplies run under all that is done with it.
        define(sum, readSum(gpu, sum.getSum().getType(), scalar(sum.getSum()), scalar(sum.getStarted()),
                            sum.getAddend() ? fragmentOf(sum.getAddend()) : Fragment()));
      })
      .Case([&](MultiplyOp product) {
        tilec::instructionOf(product, gpu.chip.target) ? multiplyByWarps(product) : multiplyPlainly(product);
      })
      .Case([&](StartMultiplyOp product) { startMultiply(product); })
      .Case([&](AwaitOp await) {
        passThrough(fmt::format("wgmma.wait_group.sync.aligned {};", await.getPending()), await.getTiles(),
                    await.getResults());
      })
      .Case([&](PinOp pin) { passThrough("", pin.getSource(), pin.getResult()); })
      .Case([&](TakeTurnOp) { takeTurn(/*isAmidArithmetic=*/!isa<AwaitOp, StartMultiplyOp>(op->getNextNode())); })
      .Case([&](PassTurnOp) { passTurn(); })
      .Case([&](GroupOp group) { scalars.map(group.getResult(), gpu.group().resize(64, false).get()); })
      .Case([&](DealOp iterations) { deal(iterations); })
      .Case([&](SumGroupsOp sum) { sumGroups(sum); })
      .Case([&](WarpMaxOp greatest) { warpMax(greatest); })
      .Case([&](MeetOp) {
        if (gpu.entry.storesByTma)
          gpu.execute("cp.async.bulk.wait_group 0;");
        if (launch().getCluster() == 1)
          return gpu.barrier();
        NVVM::ClusterArriveOp::create(b, UnitAttr());
        NVVM::ClusterWaitOp::create(b, UnitAttr());
      })
      .Case([&](ArriveOp counted) { arrive(counted); })
      .Case([&](StoreOp store) {
        if (store->hasAttr(kByTmaAttr))
          storeByTma(store);
        else if (int64_t bins = binsFor(store))
          addThroughBins(store, bins);
        else
          isOwn = false;
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

/// Whether the threads read a buffer themselves, and the tensor cores do not.
static bool onlyFetches(Operation *user) {
  return isa<FetchOp>(user) || (isa<SubviewOp>(user) && llvm::all_of(user->getUsers(), onlyFetches));
}

void Consumer::wait(WaitOp op) {
  const Cursor &cursor = waitCursors.at(op.getRing());
  cursor.awaitFull();
  if (holdsSums(op.getRing())) {
    gpu.syncWarp();
    fenceAfterSync(gpu);
  } else if (needsProxyFence && !llvm::all_of(op->getUsers(), onlyFetches)) {
    gpu.fenceForAsyncReads();
  }
  cursor.placeBuffers(op, scalars);
  cursor.advance(gpu.boolean(true));
}

void Consumer::release(ReleaseOp op) {
  const Cursor &cursor = releaseCursors.at(op.getRing());
  if (holdsSums(op.getRing())) {
    fenceBeforeSync(gpu);
    gpu.syncWarp();
  }
  // Only the first block of a pair waits for room for a sum.
  int64_t waiters = holdsSums(op.getRing()) ? 1 : launch().getCluster();
  Number condition = op.getCondition() ? scalar(op.getCondition()) : gpu.boolean(true);
  Number arrives = condition & (gpu.lane() < waiters);
  if (launch().getCluster() == 1)
    gpu.execute("@$0 mbarrier.arrive.shared::cta.b64 _, [$1];", {arrives, cursor.emptyBarrier()});
  else
    arriveInBlock(gpu, cursor.emptyBarrier(), gpu.lane() & (waiters - 1), arrives);
  cursor.advance(condition);
}

void Consumer::fetch(FetchOp op) {
  BufferType type = op.getBuffer().getType();
  BufferPart part(op.getBuffer());
  SharedMatrix matrix(part.whole.getType());
  // Lines of 16 bytes are not swizzled.
  Number address = addressOf(op.getBuffer());
  if (op.getShift())
    address = address + scalar(op.getShift()).resize(32) * (matrix.bits / 8);
  int64_t longestRead = op.getShift() ? type.getSize(matrix.contiguousAxis) : matrix.pieceElements();
  define(op,
         readShared(gpu, matrix, address, type.getElementType(), layoutOf(op),
                    {shapeOf(op)[0] / type.getRows(), shapeOf(op)[1] / type.getColumns()}, part.offsets, longestRead));
}

void Consumer::write(WriteOp op) {
  Value tile = op.getSource();
  if (isInTensorMemory(op.getBuffer())) {
    gpu.syncWarp();
    fenceAfterSync(gpu);
    return writeLeftOperand(gpu, scalar(op.getBuffer()), pack(b, fragmentOf(tile), elementOf(tile)));
  }
  if (op->hasAttr(kScalesAttr))
    writeScales(gpu, op.getBuffer().getType(), scalar(op.getBuffer()), layoutOf(tile), fragmentOf(tile));
  else
    writeShared(gpu, SharedMatrix(op.getBuffer().getType()), scalar(op.getBuffer()), elementOf(tile), layoutOf(tile),
                fragmentOf(tile));
  gpu.fenceForAsyncReads();
}

} // namespace tilec::ptx
