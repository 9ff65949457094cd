#include "codegen/nvidia/Layouts.h"

#include "codegen/gpu/Roles.h"
#include "codegen/gpu/SpreadOverLanes.h"
#include "codegen/gpu/TensorAccess.h"
#include "codegen/nvidia/Block.h"
#include "codegen/nvidia/Passes.h"
#include "codegen/nvidia/SharedMatrix.h"
#include "codegen/nvidia/Tcgen05.h"
#include "passes/analysis/Instructions.h"
#include "passes/analysis/Memory.h"

#include <numeric>

namespace tilec::ptx {
namespace {

/// The tile axis along which the threads of a `plain` copy lie, and how many elements each takes at once.
std::pair<int64_t, int64_t> plainRunOf(CopyOp op) {
  SharedMatrix matrix(op.getBuffer().getType());
  Access access(op);
  // A thread writes whole bytes.
  int64_t fast = matrix.bits == 4 ? matrix.contiguousAxis : access.tileAxisOf(fastAxisOf(access.tensor)) == 0 ? 0 : 1;
  return {fast, std::clamp<int64_t>(vectorRunOf(access, true), matrix.bits == 4 ? 2 : 1, 8)};
}

/// Whether the left operand is made of bytes that lie in their buffer with its rows side by side.
bool transposesBytes(MultiplyOp op) {
  Operation *source = isTile(op.getA()) ? op.getA().getDefiningOp() : nullptr;
  while (isa_and_present<CastOp, MaskOp>(source))
    source = source->getOperand(0).getDefiningOp();
  auto fetch = dyn_cast_or_null<FetchOp>(source);
  return fetch && !fetch.getShift() && storageBits(elementOf(fetch)) == 8 &&
         fetch.getBuffer().getType().getContiguousAxis() == op.getATrans();
}

/// A multiply does not care which row is which. If a thread's two are neighbours, and not 8 apart, `ldmatrix` can
/// transpose them as one element of 16 bits.
Layout withRowsPaired(const Layout &layout) {
  std::vector<Layout::Digit> registers = layout.registerDigits(), threads = layout.threadDigits();
  registers[1].stride = 1;
  threads[1].stride = 2;
  return {2, registers, threads};
}

} // namespace

PtxLayouts::PtxLayouts(RoleOp role, const Target &target)
    : LayoutRules(role), sumsInTensorMemory(target.sumBytes > 0),
      multipliesByWarps(ptx::multipliesByWarps(role, chipOf(target))), hasFewColumns(role->hasAttr(kFewColumnsAttr)),
      keepsRowsWhole(holds<CollectOp>(role)) {
  // A reduction after the loop over K is not worth slowing that loop for.
  role.walk([&](MultiplyOp op) {
    keepsRowsWhole |= (!multipliesByWarps && instructionOf(op, target)) || isTile(op.getA()) ||
                      llvm::any_of(*op->getBlock(), llvm::IsaPred<ReduceOp, ScanOp>);
  });
}

Layout PtxLayouts::byWholeRows(int64_t rows, int64_t columns, bool sharesColumns) const {
  // A warp reaches only the quarter of tensor memory that its place in its warpgroup gives, so two share each quarter.
  if (sumsInTensorMemory)
    return {2, {{2, 1, 1}, {2, 0, 8}, {columns / 8, 1, 8}}, {{4, 1, 2}, {8, 0, 1}, {4, 0, 32}, {2, 0, 16}}};
  if (int64_t ofAllWarps = threads / 2; ofAllWarps < rows)
    return {2,
            {{2, 1, 1}, {2, 0, 8}, {columns / 8, 1, 8}, {rows / ofAllWarps, 0, ofAllWarps}},
            {{4, 1, 2}, {8, 0, 1}, {threads / Layout::kWarpSize, 0, 16}}};
  int64_t down = rows / kWarpgroupRows, across = threads / kWarpgroup / down, width = columns / across;
  // A warpgroup's columns must start a slab of the right operand, or lie within one; see SharedMatrix.h.
  sharesColumns &= width % 64 == 0 || width == 32 || width == 16;
  return {2,
          {{2, 1, 1}, {2, 0, 8}, {(sharesColumns ? width : columns) / 8, 1, 8}},
          {{4, 1, 2},
           {8, 0, 1},
           {4, 0, 16},
           {down, 0, kWarpgroupRows},
           sharesColumns ? Layout::Digit{across, 1, width} : Layout::Digit{across, Layout::kNoAxis, 0}}};
}

Layout PtxLayouts::ofAccumulator(int64_t rows, int64_t columns) const {
  // A warp that reads its own operands reads the least for a part that is square.
  constexpr int64_t side = 16;
  int64_t warps = threads / Layout::kWarpSize, across = 0;
  auto readsWith = [&](int64_t ways) { return rows / (warps / ways) + columns / ways; };
  for (int64_t ways = warps; ways > 1 && !keepsRowsWhole; ways /= 2)
    if (columns % (side * ways) == 0 && rows % (side * warps / ways) == 0 &&
        readsWith(ways) < (across ? readsWith(across) : side + columns))
      across = ways;
  if (across == 0)
    return byWholeRows(rows, columns, /*sharesColumns=*/true);
  int64_t down = warps / across;
  return {2,
          {{2, 1, 1},
           {2, 0, 8},
           {2, 1, 8},
           {rows / down / side, 0, side * down},
           {columns / across / side, 1, side * across}},
          {{4, 1, 2}, {8, 0, 1}, {across, 1, side}, {down, 0, side}}};
}

Layout PtxLayouts::ofProduct(MultiplyOp op) const {
  Layout layout = ofAccumulator(shapeOf(op)[0], shapeOf(op)[1]);
  return !multipliesByWarps && transposesBytes(op) ? withRowsPaired(layout) : layout;
}

/// An accumulator's layout is also that of a left operand of 16 bits.
Layout PtxLayouts::ofLeftOperand(MultiplyOp op) const {
  int64_t depthAxis = op.getATrans() ? 0 : 1;
  int64_t depth = shapeOf(op.getA())[depthAxis];
  Layout layout = byWholeRows(shapeOf(op)[0], depth, false);
  if (!multipliesByWarps && transposesBytes(op))
    layout = withRowsPaired(layout);
  if (multipliesByWarps && !comesFromProduct(op.getA()) && depth % (4 * kLongRun) == 0 &&
      op.getB().getType().getContiguousAxis() == op.getBTrans()) {
    std::vector<Layout::Digit> lanes = layout.threadDigits();
    int64_t run = hasFewColumns && depth % (8 * kLongRun) == 0 ? 2 * kLongRun : kLongRun;
    lanes[0].stride = run;
    std::vector<Layout::Digit> registers{{run, 1, 1}};
    // Codes that are half a word apart go to the two halves of a register at once. The right operand then has to be
    // put in that order, which costs little only if it is narrow.
    if (hasFewColumns)
      registers = {{2, 1, 4}, {4, 1, 1}, {run / 8, 1, 8}};
    int64_t ofAllWarps = std::min(threads / 2, shapeOf(op)[0]);
    registers.insert(registers.end(),
                     {{2, 0, 8}, {shapeOf(op)[0] / ofAllWarps, 0, ofAllWarps}, {depth / 4 / run, 1, 4 * run}});
    layout = {2, registers, lanes};
  }
  return layout.rearranged(std::array{1 - depthAxis, depthAxis});
}

Layout PtxLayouts::ofWrite(WriteOp op, const Layout &natural, bool) const {
  if (isInTensorMemory(op.getBuffer()))
    return ofAccumulator(shapeOf(op.getSource())[0], shapeOf(op.getSource())[1]);
  SharedMatrix matrix(op.getBuffer().getType());
  // A thread writes whole bytes.
  if (matrix.bits == 4 && natural.runAlong(matrix.contiguousAxis) == 1)
    return Layout::blocked(shapeOf(op.getSource()), threads, matrix.contiguousAxis, 8);
  return natural;
}

/// The scales of a thread's two rows, at each step of K, then take one load of its warp rather than two. And
/// beside sums that take half the registers, a number for each column would take the rest while it is on its way.
bool PtxLayouts::spreadsLoad(LoadOp op, const Layout &wanted) const {
  constexpr int64_t leastColumns = 16;
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  int64_t carried = 0;
  for (Value tile : loop ? ValueRange(loop.getResults()) : ValueRange())
    carried += isTile(tile) ? tileType(tile).getNumElements() : 0;
  if (carried >= kManyCarriedRegisters * threads && !multipliesByWarps && !sumsInTensorMemory &&
      wanted.registerCount() >= leastColumns && spreadOverLanes(wanted) != wanted && storageBits(elementOf(op)) == 32)
    return true;
  return multipliesByWarps && !holds<CopyOp>(op->getParentOfType<RoleOp>()) &&
         (wanted.registerCount() == 2 || (hasFewColumns && wanted.registerCount() == 4)) && loop &&
         !loop.getOps<FetchOp>().empty();
}

std::optional<Layout> PtxLayouts::ofCopy(CopyOp op) const { return layoutOfCopy(op, threads); }

std::array<int64_t, 2> plainPieceOf(CopyOp op, int64_t threads) {
  // A producer has few registers. Indices are in those, so no loop can go along them.
  auto [fast, run] = plainRunOf(op);
  Value indices = op.getIndices();
  std::array<int64_t, 2> piece{};
  for (int64_t axis : {fast, 1 - fast}) {
    int64_t size = op.getBuffer().getType().getSize(axis);
    piece[axis] =
        indices && shapeOf(indices)[axis] != 1
            ? size
            : std::gcd(size, axis == fast
                                 ? (indices ? 4 : 32) * run
                                 : 8 * threads / static_cast<int64_t>(llvm::bit_floor<uint64_t>(piece[fast])) * run);
  }
  return piece;
}

Layout layoutOfCopy(CopyOp op, int64_t threads) {
  SharedMatrix matrix(op.getBuffer().getType());
  int64_t along = matrix.contiguousAxis;
  if (op.getKind() == CopyKind::Plain) {
    auto [fast, run] = plainRunOf(op);
    return Layout::blocked(plainPieceOf(op, threads), threads, fast, run);
  }
  if (op.getKind() == CopyKind::Gather) {
    int64_t down = std::gcd(matrix.lines, threads);
    return {2, {{matrix.lines / down, 1 - along, down}}, {{down, 1 - along, 1}, {threads / down, Layout::kNoAxis, 0}}};
  }
  int64_t run = 128 / matrix.bits, across = matrix.width / 16, down = std::gcd(matrix.lines, threads / across);
  return {2,
          {{run, along, 1}, {matrix.slabs(), along, matrix.slabElements()}, {matrix.lines / down, 1 - along, down}},
          {{across, along, run}, {down, 1 - along, 1}, {threads / across / down, Layout::kNoAxis, 0}}};
}

LogicalResult assignLayouts(KernelOp kernel, const Target &target) {
  for (Engine engine : {Engine::Load, Engine::Compute})
    for (RoleOp role : rolesOf(kernel, engine))
      tilec::assignLayouts(role, PtxLayouts(role, target));
  return success();
}

} // namespace tilec::ptx
