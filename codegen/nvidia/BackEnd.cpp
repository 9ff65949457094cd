#include "codegen/nvidia/BackEnd.h"

#include "codegen/gpu/Passes.h"
#include "codegen/nvidia/Chip.h"
#include "codegen/nvidia/Passes.h"

namespace tilec {
namespace {

/// No other multiply whose sum is in registers runs while its warps go on.
LogicalResult scheduleWgmma(KernelOp kernel, const Target &target) {
  return ptx::chipOf(target).hasWgmma ? scheduleLoops(kernel, target) : success();
}

constexpr std::array kGpuSteps{
    Step{"tile-narrow-comparisons", narrowComparisons},
    Step{"tile-unswitch-masks", unswitchMasks},
    Step{"tile-scale-extremes", scaleExtremes},
    Step{"tile-defer-sums", deferSums},
    Step{"tile-select-copies", ptx::selectCopies},
    Step{"tile-assign-warps", ptx::assignWarps},
    Step{"tile-split-depth-in-block", splitDepthInBlock},
    Step{"tile-pipeline-copies", pipelineCopies},
    Step{"tile-split-multiplies", splitMultiplies},
    Step{"tile-assign-layouts", ptx::assignLayouts},
    Step{"tile-narrow-early", narrowEarly},
    Step{"tile-select-stores", ptx::selectStores},
    Step{"tile-budget-registers", ptx::budgetRegisters},
    Step{"tile-hoist-loads", hoistLoads},
    Step{"tile-prefetch-loads", prefetchLoads},
    Step{"tile-schedule-loops", scheduleWgmma},
    Step{"tile-ping-pong", pingPong},
    Step{"tile-skip-unused-columns", skipUnusedColumns},
    Step{"tile-fold-fp4-bias", foldFp4Bias},
};

} // namespace

BackEnd nvidiaBackEnd() {
  auto targets = llvm::map_range(ptx::chips(), [](const ptx::Chip &chip) { return chip.target; });
  return {{targets.begin(), targets.end()}, compileForPtx, ".ptx", nullptr, kGpuSteps};
}

} // namespace tilec
