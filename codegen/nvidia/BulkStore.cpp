// A warp's 16 rows of an accumulator leave a slab at a time, through two buffers of its own, so warps never wait for
// each other, and the last slabs drain while the next tile is being multiplied.
#include "codegen/nvidia/Bulk.h"
#include "codegen/nvidia/Stages.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include "llvm/Support/FormatVariadic.h"

namespace tilec::ptx {
namespace {

constexpr int64_t kWarpRows = 16;
constexpr int64_t kSlabBytes = kWarpRows * 128;

} // namespace

bool canStoreInBulk(StoreOp op) {
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  return shape.size() == 2 && shape[0] % 64 == 0 && shape[1] % 16 == 0 &&
         shape[1] * storageBits(elementOf(op.getSource())) % 256 == 0 && storageBits(elementOf(op.getSource())) >= 8 &&
         !op.getAdd() && isIsolated(op) && isBulkAddressable(Access(op), 1);
}

void ComputeStage::stageSlab(const SharedMatrix &slab, Number address, Type element, ArrayRef<Value> elements) {
  if (slab.bits != 16) {
    Layout layout(2, {{2, 1, 1}, {2, 0, 8}, {slab.slabElements() / 8, 1, 8}}, {{4, 1, 2}, {8, 0, 1}});
    return writeShared(gpu, slab, address, element, layout, elements);
  }
  for (int64_t column = 0; column < slab.slabElements(); column += 16) {
    SmallVector<Value> operands{address + slab.offsetOf({gpu.lane() & 15, (gpu.lane() >> 4) * 8 + column})};
    operands.append(pack(b, elements.slice(column / 2, 8), element));
    gpu.execute("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};", operands);
  }
}

bool ComputeStage::storeInBulk(StoreOp op) {
  if (!gpu.entry.storesInBulk || !canStoreInBulk(op))
    return false;
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  Layout layout = layoutOf(op);
  if (shape[0] != gpu.threads / 2 || layout != gpu.accumulatorLayout(shape[0], shape[1]))
    return false;
  Type element = elementOf(op.getSource());
  Access access(op);
  int64_t bits = storageBits(element);
  Fragment fragment = get(op.getSource(), layout);
  // Pairs are packed before the first branch, past which LLVM would convert each element alone.
  if (bits == 16)
    fragment = unpack(b, pack(b, fragment, element), element, std::ssize(fragment));
  Number firstRow = gpu.firstRowOfWarp();

  // The engine clips at the end of the tensor alone, and only to a multiple of 16 bytes. A tile that is cut elsewhere
  // is copied out by the warp itself.
  Number engineClips = gpu.boolean(true);
  bool alwaysClips = true;
  for (auto [axis, offset, extent, size] : llvm::enumerate(access.offsets, access.extents, sizesOf(access.tensor))) {
    int64_t tileAxis = access.tileAxisOf(axis), piece = tileAxis == 1 ? 128 / bits : 1;
    Value start = access.starts[axis];
    if (!start && provablyAtMost(0, offset) && isCutOnlyByTensor(access, shape, axis) &&
        knownDivisor(size) % piece == 0)
      continue;
    if (start)
      engineClips = engineClips & (scalar(start) <= 0);
    Number end = tileAxis == 0 ? (firstRow + kWarpRows).resize(64) : Number::index(b, tileAxis < 0 ? 1 : shape[1]);
    end = end.atMost(scalar(size) - scalar(offset));
    engineClips = engineClips & (scalar(offset) >= 0) & (scalar(extent) >= end) & (end & (piece - 1)).equals(0);
    alwaysClips = false;
  }

  Number own = gpu.scratch(gpu.threads / Layout::kWarpSize * 2 * kSlabBytes) + gpu.warp() * (2 * kSlabBytes);
  std::map<int64_t, BulkAccess> byWidth;
  for (int64_t slab = 0, firstColumn = 0, columns = 0; firstColumn < shape[1]; ++slab, firstColumn += columns) {
    // Slabs are 128 bytes wide while that much is left.
    columns = std::min<int64_t>(llvm::bit_floor<uint64_t>(shape[1] - firstColumn), 1024 / bits);
    SharedMatrix matrix(BufferType::get(b.getContext(), kWarpRows, columns, element, 1));
    const BulkAccess &bulk =
        byWidth.try_emplace(
                   columns, gpu, access, [&](Value value) { return scalar(value); }, matrix, kWarpRows)
            .first->second;
    Number address = own + slab % 2 * kSlabBytes;
    if (slab >= 2)
      gpu.execute("cp.async.bulk.wait_group.read 1;");
    gpu.syncWarp();
    stageSlab(matrix, address, element, ArrayRef(fragment).slice(firstColumn / 2, columns / 2));
    gpu.fenceForAsyncReads();
    gpu.syncWarp();
    SmallVector<Value> operands{gpu.elect() & engineClips, address};
    std::string box = bulk.appendBox(operands, firstRow, firstColumn);
    gpu.execute(
        llvm::formatv(
            "@$0 cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group {1}, [$1];\ncp.async.bulk.commit_group;",
            bulk.rank(), box),
        operands);
    if (alwaysClips)
      continue;
    emitIf(b, engineClips ^ 1, [&] {
      int64_t run = std::min(vectorRunOf(access, /*wholeRuns=*/true), 128 / matrix.bits),
              across = matrix.slabElements() / run;
      Layout oneRun(2, {{run, 1, 1}}, {});
      emitLoop(b, gpu.lane(), kWarpRows * across, Layout::kWarpSize, {}, [&](Number item, ValueRange) {
        Number row = item >> llvm::Log2_64(across), column = (item & (across - 1)) * run;
        Words words = gpu.loadShared(address + matrix.offsetOf({row, column}), run * matrix.bits);
        threadAccess(access, oneRun, /*isStore=*/true, {firstRow + row, column + firstColumn})
            .store(unpack(b, words, element, run), /*add=*/false);
        return Fragment();
      });
    });
  }
  return true;
}

} // namespace tilec::ptx
