// A warp's 16 rows of an accumulator leave a slab at a time, through two buffers of its own, so warps never wait for
// each other, and the last slabs drain while the next tile is being multiplied.
#include "codegen/nvidia/Block.h"
#include "codegen/nvidia/Passes.h"
#include "codegen/nvidia/Roles.h"
#include "codegen/nvidia/Tma.h"
#include "passes/analysis/IndexAnalysis.h"
#include "passes/analysis/Memory.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

constexpr int64_t kWarpRows = 16;
constexpr int64_t kSlabBytes = kWarpRows * 128;
/// Of a transposed slab.
constexpr int64_t kSlabRows = 64;

/// As the result of a matmul whose operands were swapped is. Each warp has 16 columns.
bool isTransposedAccumulator(Value tile, const PtxLayouts &layouts) {
  ArrayRef<int64_t> shape = shapeOf(tile);
  return storageBits(elementOf(tile)) == 16 && shape[0] >= kSlabRows && shape[0] % 8 == 0 &&
         shape[1] == layouts.threads / Layout::kWarpSize * kWarpRows &&
         layoutOf(tile) ==
             layouts.byWholeRows(shape[1], shape[0], /*sharesColumns=*/true).rearranged(std::array<int64_t, 2>{1, 0});
}

bool canStoreByTma(StoreOp op, const PtxLayouts &layouts) {
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  int64_t bits = storageBits(elementOf(op.getSource()));
  if (shape.size() != 2 ||
      (op.getAdd() && (!elementOf(op.getSource()).isF32() || op.getCombiner() != ReduceKind::Sum || op.getBefore())))
    return false;
  if (!op.getAdd() && isTransposedAccumulator(op.getSource(), layouts))
    return isIsolated(op) && isTmaAddressable(Access(op), 1);
  // Additions cost so much otherwise that it pays even where two warpgroups share the rows.
  int64_t rows = layouts.threads / Layout::kWarpSize * kWarpRows;
  bool isShared = op.getAdd() && 2 * shape[0] == rows && shape[0] == kWarpgroupRows && shape[1] % 128 == 0;
  return (shape[0] == rows || isShared) && shape[1] % 16 == 0 && shape[1] * bits % 256 == 0 && bits >= 8 &&
         layoutOf(op.getSource()) == layouts.byWholeRows(shape[0], shape[1], /*sharesColumns=*/true) &&
         isIsolated(op) && isTmaAddressable(Access(op), 1);
}

/// How many slabs each warp has room for. Only additions gain from the engine with just one.
int64_t slabsOfWarp(int64_t threads, int64_t room) {
  return std::min<int64_t>(room / (threads / Layout::kWarpSize * kSlabBytes), 2);
}

} // namespace

LogicalResult selectStores(KernelOp kernel, const Target &target) {
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    ThreadBlock block(launch, target);
    if (!block.consumer)
      return launch.emitOpError("needs a compute role");
    PtxLayouts layouts(block.consumer, target);
    if (!block.chip.hasTma || launch.getOps<RingOp>().empty() || block.consumer.getGroups() > 1)
      continue;
    block.consumer.walk([&](StoreOp op) {
      if (slabsOfWarp(layouts.threads, block.scratchBytes()) >= (op.getAdd() ? 1 : 2) && canStoreByTma(op, layouts))
        op->setAttr(kByTmaAttr, UnitAttr::get(op.getContext()));
    });
  }
  return success();
}

void Consumer::stageSlab(const SharedMatrix &slab, Number address, Type element, ArrayRef<Value> elements,
                         bool isTransposed) {
  if (slab.bits != 16) {
    Layout layout(2, {{2, 1, 1}, {2, 0, 8}, {slab.slabElements() / 8, 1, 8}}, {{4, 1, 2}, {8, 0, 1}});
    return writeShared(gpu, slab, address, element, layout, elements);
  }
  Number lane = gpu.lane();
  for (int64_t column = 0; column < 2 * std::ssize(elements); column += 16) {
    Value row =
        gpu.sharedPointer(address + (isTransposed ? slab.offsetOf({(lane & 7) + (lane >> 4) * 8 + column, lane & 8})
                                                  : slab.offsetOf({lane & 15, (lane >> 4) * 8 + column})));
    NVVM::StMatrixOp::create(b, row, pack(b, elements.drop_front(column / 2).take_front(8), element),
                             isTransposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
                             NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8), NVVM::LdStMatrixEltType::B16);
  }
}

void Consumer::storeByTma(StoreOp op) {
  ArrayRef<int64_t> shape = shapeOf(op.getSource());
  Type element = elementOf(op.getSource());
  Access access(op);
  int64_t bits = storageBits(element);
  Fragment fragment = fragmentOf(op.getSource());
  // Pairs are packed before the first branch, past which LLVM would convert each element alone.
  if (bits == 16)
    fragment = unpack(b, pack(b, fragment, element), element, std::ssize(fragment));
  // A warp has 16 of the accumulator's rows, which run along one of the tile's axes, and `width` of its columns.
  int64_t width = 2 * std::ssize(fragment), ofWarp = layoutOf(op.getSource()).runAlong(1) == 1 ? 1 : 0;
  Number firstRow = gpu.firstRowOfWarp(), ownColumn = gpu.i32(0);
  if (width < shape[1 - ofWarp]) {
    firstRow = firstRow & (shape[0] - 1);
    ownColumn = gpu.warpgroup() * width;
  }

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
    Number end =
        tileAxis == ofWarp ? (firstRow + kWarpRows).resize(64) : Number::index(b, tileAxis < 0 ? 1 : shape[tileAxis]);
    end = end.atMost(scalar(size) - scalar(offset));
    engineClips = engineClips & (scalar(offset) >= 0) & (scalar(extent) >= end) & (end & (piece - 1)).equals(0);
    alwaysClips = false;
  }

  int64_t slabs = slabsOfWarp(gpu.threads, gpu.scratchLimit);
  Number own = gpu.scratch(gpu.threads / Layout::kWarpSize * slabs * kSlabBytes) + gpu.warp() * (slabs * kSlabBytes);
  std::map<int64_t, TmaAccess> byWidth;
  for (int64_t slab = 0, firstColumn = 0, columns = 0; firstColumn < width; ++slab, firstColumn += columns) {
    // Slabs are 128 bytes wide while that much is left.
    columns = std::min<int64_t>(llvm::bit_floor<uint64_t>(width - firstColumn), 1024 / bits);
    SharedMatrix matrix(
        BufferType::get(b.getContext(), ofWarp ? columns : kWarpRows, ofWarp ? kWarpRows : columns, element, 1));
    std::array corner{firstRow, ownColumn + firstColumn};
    if (ofWarp)
      std::swap(corner[0], corner[1]);
    const TmaAccess &tma =
        byWidth
            .try_emplace(
                columns, gpu, access, [&](Value value) { return scalar(value); }, matrix, matrix.lines, op.getAdd())
            .first->second;
    Number address = own + slab % slabs * kSlabBytes;
    if (slab >= slabs)
      gpu.awaitStoresRead(static_cast<int>(slabs - 1));
    gpu.syncWarp();
    stageSlab(matrix, address, element, ArrayRef(fragment).slice(firstColumn / 2, columns / 2),
              /*isTransposed=*/ofWarp == 1);
    gpu.fenceForAsyncReads();
    gpu.syncWarp();
    SmallVector<Value> operands{gpu.elect() & engineClips, address};
    std::string box = tma.appendBox(operands, corner[0], corner[1]);
    gpu.execute(
        fmt::format(
            "@$0 cp{2}.async.bulk.tensor.{0}d.global.shared::cta{3}.bulk_group {1}, [$1];\ncp.async.bulk.commit_group;",
            tma.rank(), box, op.getAdd() ? ".reduce" : "", op.getAdd() ? ".add" : ""),
        operands);
    if (alwaysClips)
      continue;
    emitIf(b, engineClips ^ 1, [&] {
      int64_t run = std::min(vectorRunOf(access, /*wholeRuns=*/true), 128 / matrix.bits),
              across = matrix.slabElements() / run;
      Layout oneRun(2, {{run, 1, 1}}, {});
      emitLoop(b, gpu.lane(), matrix.lines * across, Layout::kWarpSize, {}, [&](Number item, ValueRange) {
        Number row = item >> llvm::Log2_64(across), column = (item & (across - 1)) * run;
        Words words = gpu.loadShared(address + matrix.offsetOf({row, column}), run * matrix.bits);
        threadAccess(access, oneRun, /*isStore=*/true, {corner[0] + row, corner[1] + column})
            .store(unpack(b, words, element, run), op.getAdd());
        return Fragment();
      });
    });
  }
}

} // namespace tilec::ptx
