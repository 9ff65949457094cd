#include "codegen/nvidia/Layouts.h"
#include "codegen/nvidia/Roles.h"
#include "codegen/nvidia/Tma.h"

#include <fmt/core.h>

namespace tilec::ptx {

void Producer::once(function_ref<void()> body) {
  if (threaded)
    emitIf(b, gpu.warp().equals(0), [&] { emitIf(b, gpu.elect(), body); });
  else
    body();
}

bool Producer::emitTargetOp(Operation *op) {
  if (emitBesideEarlyCopies(op))
    return true;
  if (auto take = dyn_cast<AcquireOp>(op))
    acquire(take);
  else if (auto give = dyn_cast<CommitOp>(op))
    commit(give);
  else if (auto fill = dyn_cast<CopyOp>(op))
    copy(fill);
  else
    return false;
  return true;
}

void Producer::copy(CopyOp op) {
  if (op->hasAttr(kScalesAttr))
    return copyScales(op);
  if (op.getBuffer().getType().getPaddedBits())
    return copyPadded(op);
  switch (op.getKind()) {
  case CopyKind::Tma:
    return once([&] { copyByTma(op); });
  case CopyKind::TmaIfWhole:
    return copyByTmaIfWhole(op);
  case CopyKind::Gather:
    return gatherByTma(op);
  case CopyKind::Async:
    return copyAsync(op);
  case CopyKind::Plain:
    return copyPlainly(op);
  }
}

void Producer::acquire(AcquireOp op) {
  const Cursor &cursor = fillCursors.at(op.getRing());
  cursor.awaitEmpty();
  cursor.placeBuffers(op, scalars);
  int64_t bytes = 0;
  for (Operation *user : op->getUsers()) {
    auto copy = cast<CopyOp>(user);
    SharedMatrix matrix(copy.getBuffer().getType());
    bytes +=
        copy.getKind() == CopyKind::Tma || copy.getKind() == CopyKind::Gather ? matrix.lines * matrix.lineBytes : 0;
  }
  once([&] {
    NVVM::MBarrierArriveExpectTxOp::create(b, TypeRange(), gpu.sharedPointer(cursor.fullBarrier()), gpu.i32(bytes),
                                           NVVM::MemScopeKind::CTA, /*relaxed=*/false, /*predicate=*/nullptr);
  });
}

void Producer::commit(CommitOp op) {
  const Cursor &cursor = fillCursors.at(op.getRing());
  bool async = false, plain = false;
  for (Value token : op.getCopies()) {
    auto copy = token.getDefiningOp<CopyOp>();
    async |= mayUseCpAsync(copy);
    plain |= copy.getKind() == CopyKind::Plain;
  }
  Value barrier = gpu.sharedPointer(cursor.fullBarrier());
  // Each thread arrives once. One that has waited for its own loads may as well wait for its copies.
  if (async && plain)
    gpu.execute("cp.async.wait_all;");
  else if (async)
    NVVM::CpAsyncMBarrierArriveOp::create(b, barrier, /*noinc=*/true);
  if (plain)
    gpu.fenceForAsyncReads();
  if (threaded && (plain || !async))
    NVVM::MBarrierArriveOp::create(b, TypeRange(), barrier, /*count=*/nullptr);
  cursor.advance(gpu.boolean(true));
}

Number Producer::fullBarrierOf(CopyOp op) const {
  return fillCursors.at(op.getBuffer().getDefiningOp<AcquireOp>().getRing()).fullBarrier();
}

Value Producer::cachePolicyOf(CopyOp op) {
  return op->hasAttr(kStreamedAttr)
             ? gpu.evaluate("createpolicy.fractional.L2::evict_first.b64 $0, 1.0;", {}, b.getI64Type())[0]
             : Value();
}

void Producer::copyByTma(CopyOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  // Each block of a cluster fetches its share of the lines, for all of them.
  int64_t sharers = op->hasAttr(kSharedAttr) && op.getKind() != CopyKind::TmaIfWhole &&
                            matrix.lines % (8 * launch().getCluster()) == 0
                        ? launch().getCluster()
                        : 1,
          lines = matrix.lines / sharers;
  Number firstLine = sharers > 1 ? Number(b, gpu.entry.clusterRank) * lines : gpu.i32(0);
  TmaAccess tma(gpu, Access(op), [&](Value value) { return scalar(value); }, matrix, lines);
  Value barrier = fullBarrierOf(op);
  Value receivers = gpu.i32((1 << sharers) - 1).resize(16), policy = cachePolicyOf(op);
  for (int64_t slab = 0; slab < matrix.slabs(); ++slab) {
    SmallVector<Value> operands{scalar(op.getBuffer()) + firstLine * matrix.width + slab * matrix.slabBytes(), barrier,
                                receivers};
    std::string box = tma.appendBox(operands, firstLine, slab * matrix.slabElements());
    std::string text =
        fmt::format("cp.async.bulk.tensor.{0}d.{5}.global.mbarrier::complete_tx::bytes{1}{2} [$0], {3}, [$1]{4}",
                    tma.rank(), sharers > 1 ? ".multicast::cluster" : "", policy ? ".L2::cache_hint" : "", box,
                    sharers > 1 ? ", $2" : "", gpu.chip.tmaDestination());
    if (policy) {
      text += fmt::format(", ${}", operands.size());
      operands.push_back(policy);
    }
    gpu.execute(text + ";", operands);
  }
}

void Producer::prefetchByTma(CopyOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  TmaAccess tma(gpu, Access(op), [&](Value value) { return scalar(value); }, matrix, matrix.lines);
  for (int64_t slab = 0; slab < matrix.slabs(); ++slab) {
    SmallVector<Value> operands;
    std::string box = tma.appendBox(operands, gpu.i32(0), slab * matrix.slabElements());
    gpu.execute(fmt::format("cp.async.bulk.prefetch.tensor.{0}d.L2.global {1};", tma.rank(), box), operands);
  }
}

void Producer::byTmaIf(CopyOp op, Number condition, function_ref<void()> byTma, function_ref<void()> otherwise) {
  BufferType type = op.getBuffer().getType();
  int64_t bytes = type.getRows() * type.getColumns() * storageBits(type.getElementType()) / 8;
  auto announced = [&] {
    NVVM::MBarrierExpectTxOp::create(b, gpu.sharedPointer(fullBarrierOf(op)), gpu.i32(bytes));
    byTma();
  };
  emitIf(b, condition, [&] { once(announced); }, otherwise);
}

Number Producer::isWholeAlong(CopyOp op, ArrayRef<int64_t> axes) {
  Access access(op);
  Number isWhole = gpu.boolean(true);
  for (int64_t axis : axes) {
    int64_t along = access.tileAxisOf(axis);
    isWhole = isWhole & (scalar(access.extents[axis]) >= (along < 0 ? 1 : op.getBuffer().getType().getSize(along)));
    if (access.starts[axis])
      isWhole = isWhole & (scalar(access.starts[axis]) <= 0);
  }
  return isWhole;
}

void Producer::copyByTmaIfWhole(CopyOp op) {
  Number isWhole = isWholeAlong(op, axesZeroedInside(Access(op), op.getBuffer().getType()));
  byTmaIf(op, isWhole, [&] { copyByTma(op); }, [&] { copyPieces(op, /*isWhole=*/false); });
}

void Producer::copyAsync(CopyOp op) {
  // Masks take most of a copy's instructions, which matters only in a loop whose multiplies cannot hide them.
  auto loop = op->getParentOfType<scf::ForOp>();
  if (copiesIf || op.getIndices() || !loop || loop->hasAttr(kParallelAttr) || loop.getOps<MultiplyOp>().empty())
    return copyPieces(op, /*isWhole=*/false);
  Number isWhole = isWholeAlong(op, llvm::to_vector(llvm::seq<int64_t>(std::ssize(op.getOffsets()))));
  emitIf(b, isWhole, [&] { copyPieces(op, /*isWhole=*/true); }, [&] { copyPieces(op, /*isWhole=*/false); });
}

void Producer::copyPieces(CopyOp op, bool isWhole) {
  SharedMatrix matrix(op.getBuffer().getType());
  Access access(op);
  int64_t run = 128 / matrix.bits;
  Layout layout = layoutOfCopy(op, gpu.threads);
  ThreadAccess source = threadAccess(access, layout, /*isStore=*/false);
  // ptxas 13.0 makes an illegal instruction of a copy with a cache policy, if it can take the destination for the sum
  // of the thread's part and a part that the warp shares. So the place within a line is put in by `xor`.
  Number offset = matrix.offsetOf(threadCoordinates(gpu, layout));
  Number destination(b, gpu.evaluate("xor.b32 $0, $1, $2;", {scalar(op.getBuffer()) + (offset & -128), offset & 127},
                                     b.getI32Type())[0]);
  Number copier = copiesIf ? isFirstHolder(gpu, layout) & copiesIf : isFirstHolder(gpu, layout);
  Value policy = cachePolicyOf(op);
  for (int64_t first = 0; first < layout.registerCount(); first += run) {
    Layout::Point point = layout.ofRegister(first);
    SmallVector<Value> operands{copier, destination, source.address(first)};
    // What lies past the bytes that are read is filled with zeros. A predicate says to read none.
    if (!isWhole)
      operands.push_back(
          source.run() == run
              ? source.exists(first) ^ 1
              : gpu.i32(0).unless(source.exists(first), (source.remaining(first).atMost(run) * matrix.bits) >> 3));
    if (policy)
      operands.push_back(policy);
    std::string text = fmt::format("@$0 cp.async.cg.shared.global.{} [$1+{}], [$2], 16",
                                   policy ? "L2::cache_hint.L2::128B" : "L2::256B",
                                   matrix.bytesTo(0, point[0]) + matrix.bytesTo(1, point[1]));
    for (size_t number = 3; number < operands.size(); ++number)
      text += fmt::format(", ${}", number);
    if (copiesIf)
      delayed.push_back({text + ";", operands});
    else
      gpu.execute(text + ";", operands);
  }
}

void Producer::copyPlainly(CopyOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Access access(op);
  BufferType type = op.getBuffer().getType();
  std::array<int64_t, 2> piece = plainPieceOf(op, gpu.threads);
  Layout layout = layoutOfCopy(op, gpu.threads);
  emitLoop(b, gpu.i32(0), type.getRows(), piece[0], {}, [&](Number row, ValueRange) {
    return emitLoop(b, gpu.i32(0), type.getColumns(), piece[1], {}, [&](Number column, ValueRange) {
      Fragment elements =
          threadAccess(access, layout, /*isStore=*/false, {row, column}).load(isReadOnly(access.tensor));
      writeShared(gpu, matrix, scalar(op.getBuffer()), type.getElementType(), layout, elements, {row, column});
      return Fragment();
    });
  });
}

} // namespace tilec::ptx
