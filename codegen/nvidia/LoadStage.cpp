#include "codegen/nvidia/Bulk.h"
#include "codegen/nvidia/Stages.h"
#include "passes/analysis/Memory.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

namespace tilec::ptx {

LoadStage::LoadStage(PtxMachine &machine, StageOp stage, IRMapping scalars, bool looksAhead)
    : PtxStage(machine, stage, std::move(scalars)), threaded(loadsWithThreads(launch())) {
  if (looksAhead)
    earlyLoads = copyLookUps(stage);
}

void LoadStage::once(function_ref<void()> body) {
  if (threaded)
    emitIf(b, gpu.warp().equals(0), [&] { emitIf(b, gpu.elect(), body); });
  else
    body();
}

bool LoadStage::emitTargetOp(Operation *op) {
  if (auto take = dyn_cast<AcquireOp>(op)) {
    acquire(take);
  } else if (auto give = dyn_cast<CommitOp>(op)) {
    commit(give);
  } else {
    auto write = cast<WriteOp>(op);
    CopyKind kind = copyKindOf(write);
    if (write->hasAttr(kScalesAttr))
      copyScales(write);
    else if (write.getBuffer().getType().getPaddedBits())
      copyPadded(write);
    else if (kind == CopyKind::Bulk)
      once([&] { copyInBulk(write); });
    else if (kind == CopyKind::Gather)
      gatherInBulk(write);
    else if (kind == CopyKind::Async)
      copyAsync(write);
    else
      copyPlainly(write);
  }
  return true;
}

void LoadStage::acquire(AcquireOp op) {
  const Cursor &cursor = cursors.at(op.getChannel());
  cursor.awaitEmpty();
  cursor.placeBuffers(op, scalars);
  int64_t bytes = 0;
  kinds.clear();
  for (Operation *user : op->getUsers()) {
    auto write = cast<WriteOp>(user);
    SharedMatrix matrix(write.getBuffer().getType());
    kinds.push_back(copyKindOf(write));
    bytes += kinds.back() == CopyKind::Bulk || kinds.back() == CopyKind::Gather ? matrix.lines * matrix.lineBytes : 0;
  }
  once([&] {
    gpu.execute(llvm::formatv("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {0};", bytes),
                cursor.fullBarrier().get());
  });
}

void LoadStage::commit(CommitOp op) {
  const Cursor &cursor = cursors.at(op.getChannel());
  bool async = llvm::is_contained(kinds, CopyKind::Async), plain = llvm::is_contained(kinds, CopyKind::Plain);
  Value barrier = cursor.fullBarrier();
  if (async)
    gpu.execute(llvm::formatv("cp.async.mbarrier.arrive{0}.shared::cta.b64 [$0];", plain ? "" : ".noinc"), barrier);
  if (plain)
    gpu.fenceForAsyncReads();
  if (threaded && (plain || !async))
    gpu.execute("mbarrier.arrive.shared::cta.b64 _, [$0];", barrier);
  cursor.advance(gpu.boolean(true));
}

Number LoadStage::fullBarrierOf(WriteOp op) const {
  return cursors.at(op.getBuffer().getDefiningOp<AcquireOp>().getChannel()).fullBarrier();
}

Value LoadStage::cachePolicyOf(WriteOp op) {
  return op->hasAttr(kStreamedAttr)
             ? gpu.evaluate("createpolicy.fractional.L2::evict_first.b64 $0, 1.0;", {}, b.getI64Type())[0]
             : Value();
}

void LoadStage::copyInBulk(WriteOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  // Each block of a cluster fetches its share of the lines, for all of them.
  int64_t sharers = loadOf(op)->hasAttr(kSharedAttr) && matrix.lines % (8 * launch().getCluster()) == 0
                        ? launch().getCluster()
                        : 1,
          lines = matrix.lines / sharers;
  Number firstLine = sharers > 1 ? Number(b, gpu.entry.clusterRank) * lines : gpu.i32(0);
  BulkAccess bulk(gpu, Access(loadOf(op)), [&](Value value) { return scalar(value); }, matrix, lines);
  Value barrier = fullBarrierOf(op);
  Value receivers = gpu.i32((1 << sharers) - 1).resize(16), policy = cachePolicyOf(op);
  for (int64_t slab = 0; slab < matrix.slabs(); ++slab) {
    SmallVector<Value> operands{scalar(op.getBuffer()) + firstLine * matrix.width + slab * matrix.slabBytes(), barrier,
                                receivers};
    std::string box = bulk.appendBox(operands, firstLine, slab * matrix.slabElements());
    std::string text = llvm::formatv(
        "cp.async.bulk.tensor.{0}d.shared::cluster.global.mbarrier::complete_tx::bytes{1}{2} [$0], {3}, [$1]{4}",
        bulk.rank(), sharers > 1 ? ".multicast::cluster" : "", policy ? ".L2::cache_hint" : "", box,
        sharers > 1 ? ", $2" : "");
    if (policy) {
      text += ", $" + std::to_string(operands.size());
      operands.push_back(policy);
    }
    gpu.execute(text + ";", operands);
  }
}

void LoadStage::copyAsync(WriteOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Access access(loadOf(op));
  int64_t run = 128 / matrix.bits, across = matrix.width / 16, along = matrix.contiguousAxis;
  int64_t down = std::gcd(matrix.lines, gpu.threads / across);
  Layout layout(
      2, {{run, along, 1}, {matrix.slabs(), along, matrix.slabElements()}, {matrix.lines / down, 1 - along, down}},
      {{across, along, run}, {down, 1 - along, 1}, {gpu.threads / across / down, Layout::kNoAxis, 0}});
  ThreadAccess source = threadAccess(access, layout, /*isStore=*/false);
  // ptxas 13.0 makes an illegal instruction of a copy with a cache policy, if it can take the destination for the sum
  // of the thread's part and a part that the warp shares. So the place within a line is put in by `xor`.
  Number offset = matrix.offsetOf(threadCoordinates(gpu, layout));
  Number destination(b, gpu.evaluate("xor.b32 $0, $1, $2;", {scalar(op.getBuffer()) + (offset & -128), offset & 127},
                                     b.getI32Type())[0]);
  Number copier = isFirstHolder(gpu, layout);
  bool wholeRuns = source.run() == run;
  Value policy = cachePolicyOf(op);
  for (int64_t first = 0; first < layout.registerCount(); first += run) {
    Layout::Point point = layout.ofRegister(first);
    // What lies past the bytes that are read is filled with zeros.
    Number bytes = wholeRuns ? gpu.i32(16) : source.remaining(first).atMost(run) * (matrix.bits / 8);
    SmallVector<Value> operands{copier, destination + (matrix.bytesTo(0, point[0]) + matrix.bytesTo(1, point[1])),
                                source.address(first), gpu.i32(0).unless(source.exists(first), bytes)};
    if (policy)
      operands.push_back(policy);
    gpu.execute(policy ? "@$0 cp.async.cg.shared.global.L2::cache_hint.L2::128B [$1], [$2], 16, $3, $4;"
                       : "@$0 cp.async.cg.shared.global.L2::256B [$1], [$2], 16, $3;",
                operands);
  }
}

void LoadStage::copyPlainly(WriteOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Access access(loadOf(op));
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  // A piece at a time, in loops, since this stage has few registers. Indices are in registers, so no loop can go along
  // them. A thread writes whole bytes.
  int64_t fast = matrix.bits == 4                                    ? matrix.contiguousAxis
                 : access.tileAxisOf(fastAxisOf(access.tensor)) == 0 ? 0
                                                                     : 1,
          run = std::clamp<int64_t>(vectorRunOf(access, true), matrix.bits == 4 ? 2 : 1, 8);
  SmallVector<int64_t, 2> piece(2);
  for (int64_t axis : {fast, 1 - fast})
    piece[axis] =
        access.indices && shapeOf(access.indices)[axis] != 1
            ? shape[axis]
            : std::gcd(shape[axis], axis == fast ? (access.indices ? 4 : 32) * run
                                                 : 8 * gpu.threads / llvm::bit_floor<uint64_t>(piece[fast]) * run);
  Layout layout = Layout::blocked(piece, gpu.threads, fast, run);
  emitLoop(b, gpu.i32(0), shape[0], piece[0], {}, [&](Number row, ValueRange) {
    return emitLoop(b, gpu.i32(0), shape[1], piece[1], {}, [&](Number column, ValueRange) {
      Fragment elements =
          threadAccess(access, layout, /*isStore=*/false, {row, column}).load(isReadOnly(access.tensor));
      writeShared(gpu, matrix, scalar(op.getBuffer()), elementOf(op.getSource()), layout, elements, {row, column});
      return Fragment();
    });
  });
}

} // namespace tilec::ptx
