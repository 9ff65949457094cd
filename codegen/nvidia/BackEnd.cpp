#include "codegen/nvidia/BackEnd.h"

#include "codegen/gpu/Passes.h"
#include "codegen/nvidia/Passes.h"

namespace tilec {
namespace {

using tile::DType;

Target hopper() {
  return {.name = "sm_90a",
          .cores = 132,
          .matrixInstructions = {{DType::bf16, 16, 0, true, true},
                                 {DType::f16, 16, 0, true, true},
                                 {DType::f8e4m3, 32, 128, false},
                                 {DType::f8e5m2, 32, 128, false},
                                 {DType::i8, 32, 0, false}},
          .tf32Instruction = MatrixInstruction{.operand = DType::f32, .depthMultiple = 8, .transposes = false},
          .rowMultiple = 64,
          .columnMultiple = 16,
          .maxRows = 128,
          .maxColumns = 256,
          .accumulatorElements = 128 * 256,
          // Of the 232 registers that a consumer's thread can have.
          .groupRegisterBytes = 208 * 128 * 4,
          .depthBytes = 128,
          .vectorElements = 4096,
          // 16 bytes of bf16 for each thread of a warpgroup.
          .rowPadding = 1024,
          .partSumElements = 256,
          .decodesAhead = true,
          // Of 227 KiB. The back end keeps the rest for barriers and for staging stores.
          .bufferBytes = 194 * 1024,
          .spareBufferBytes = 30 * 1024,
          .maxRingDepth = 16,
          .maxClusterSize = 2,
          .vectorSharesPerCore = kManyShares,
          .countsArrivals = true,
          .fetchesTiles = true,
          .profile = "h200"};
}

Target blackwell() {
  Target target = hopper();
  target.name = "sm_100a";
  target.cores = 148;
  target.matrixInstructions = {
      {DType::bf16, 16}, {DType::f16, 16}, {DType::f8e4m3, 32}, {DType::f8e5m2, 32}, {DType::i8, 32}};
  // Scales move in chunks of 128 rows by 4 blocks.
  for (DType left : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1})
    for (DType right : {DType::f8e4m3, DType::f8e5m2, DType::f4e2m1}) {
      bool packed = left == DType::f4e2m1 && right == left;
      target.scaledInstructions.push_back({{.operand = left,
                                            .depthMultiple = 4 * 32,
                                            .transposes = !packed,
                                            .columnMultiple = 128,
                                            .paddedBits = packed ? 0 : 8},
                                           right,
                                           DType::f8e8m0});
    }
  target.scaledInstructions.push_back(
      {{.operand = DType::f4e2m1, .depthMultiple = 4 * 16, .transposes = false, .columnMultiple = 128},
       DType::f4e2m1,
       DType::f8e4m3});
  target.rowMultiple = 128;
  target.groupRegisterBytes = target.spareBufferBytes = 0;
  target.maxRingDepth = 8;
  target.pairsCores = true;
  // Tensor memory has 512 columns of 128 words.
  target.sumBytes = 512 * 512;
  target.scaleBytes = 128 * 512;
  target.fetchesTiles = false;
  target.profile = "b200";
  return target;
}

constexpr std::array kGpuSteps{
    Step{"tile-narrow-comparisons", narrowComparisons},
    Step{"tile-select-copies", ptx::selectCopies},
    Step{"tile-assign-warps", ptx::assignWarps},
    Step{"tile-split-depth-in-block", splitDepthInBlock},
    Step{"tile-split-multiplies", splitMultiplies},
    Step{"tile-assign-layouts", ptx::assignLayouts},
    Step{"tile-select-stores", ptx::selectStores},
    Step{"tile-budget-registers", ptx::budgetRegisters},
    Step{"tile-prefetch-loads", prefetchLoads},
    Step{"tile-schedule-loops", scheduleLoops},
    Step{"tile-ping-pong", pingPong},
};

} // namespace

BackEnd nvidiaBackEnd() { return {{hopper(), blackwell()}, compileForPtx, ".ptx", nullptr, kGpuSteps}; }

} // namespace tilec
