// All the warps of a block start with as many registers each. Where that is too few for two warpgroups of multiplies,
// in one block or in two, the loading warpgroup gives up what it does not need. A block with no multiply takes few
// enough to share its SM.
#include "codegen/gpu/Roles.h"
#include "codegen/nvidia/Block.h"
#include "codegen/nvidia/Copies.h"
#include "codegen/nvidia/Passes.h"
#include "passes/analysis/Instructions.h"

namespace tilec::ptx {
namespace {

constexpr int64_t kMostOfThread = 255, kMostToShareSm = 128, kUnit = 8;
/// Beyond its tiles, a consumer needs the first for addresses, and the assembler makes good use of up to the second.
constexpr int64_t kLeastOfConsumer = 32, kAmpleOfConsumer = 88;
/// With fewer than the first, a producer spills, which still costs less than if a chain of multiplies did.
constexpr int64_t kUsualOfProducer = 40, kLeastOfProducer = 24;

/// For its indices and tiles, and for the addresses of the copies that its threads make.
int64_t needOf(RoleOp role) {
  constexpr int64_t ofRings = 16, ofCalls = 8, ofAddresses = 32, ofScales = 48;
  auto sizeOf = [&](Value value) -> int64_t {
    // Arguments and constants are read from the constant bank.
    bool isOwnIndex = value.getType().isInteger(64) && !isHostIndex(value);
    return isOwnIndex ? 2 : registersOf(value);
  };
  auto extraOf = [](Operation *op) -> int64_t {
    auto copy = dyn_cast<CopyOp>(op);
    return !copy || copy.getKind() == CopyKind::Tma ? 0 : op->hasAttr(kScalesAttr) ? ofScales : ofAddresses;
  };
  // Work items that are counted from data are found by 64-bit divisions, which are calls.
  return ofRings + (holds<ReadOp>(role) ? ofCalls : 0) + Pressure{sizeOf, extraOf}.peakIn(*role.getBody());
}

/// Of the largest operand that is computed from an accumulator, whose own block of registers is not free for it.
int64_t operandRegistersOf(RoleOp consumer) {
  int64_t operand = 0;
  consumer.walk([&](MultiplyOp op) {
    if (isTile(op.getA()) && comesFromProduct(op.getA()))
      operand = std::max(operand, registersOf(op.getA()));
  });
  // A sum that is added to another comes out of tensor memory in parts, of which the largest needs twice this.
  consumer.walk([&](CollectOp op) { operand = std::max<int64_t>(operand, op.getAddend() ? 20 : 0); });
  return operand;
}

} // namespace

LogicalResult budgetRegisters(KernelOp kernel, const Target &target) {
  for (LaunchOp launch : kernel.getOps<LaunchOp>()) {
    ThreadBlock block(launch, target);
    if (!block.consumer || !block.consumer.getThreads())
      return launch.emitOpError("needs a compute role that has threads");
    int64_t even = std::min(kRegistersOfSm / block.blocksOfSm / block.threads() / kUnit * kUnit, kMostOfThread),
            ofOthers = even;
    int64_t ofConsumer = even;
    // Nothing but other blocks hides such a block's waits for memory.
    if (!block.producer && !holds<MultiplyOp, AccumulateOp>(launch) &&
        peakRegistersOf(block.consumer) + kLeastOfConsumer <= kMostToShareSm)
      ofConsumer = kMostToShareSm;
    if (int64_t groups = block.consumer.getThreads() / kWarpgroup, all = (groups + 1) * even;
        block.chip.movesRegisters && block.threads() == (groups + 1) * kWarpgroup && groups * block.blocksOfSm == 2) {
      auto leftBeside = [&](int64_t more) { return all - groups * (peakRegistersOf(block.consumer) + more); };
      // A matrix role also holds descriptors, and its places in the rings.
      int64_t ofMatrix =
          block.multiplier ? 8 * std::clamp<int64_t>(llvm::range_size(launch.getOps<RingOp>()), 2, 6) : 0;
      int64_t need = std::max(block.producer ? needOf(block.producer) : 0, kUsualOfProducer + ofMatrix);
      if (loadsWithThreads(launch))
        need = std::max(need, leftBeside(kAmpleOfConsumer));
      int64_t operand = operandRegistersOf(block.consumer);
      need = std::clamp(std::min(need, std::max(leftBeside(kLeastOfConsumer + 2 * operand), need / 2)),
                        operand ? kLeastOfProducer : kUsualOfProducer, even);
      ofConsumer = (all - need) / groups / kUnit * kUnit;
      ofOthers = all - groups * ofConsumer;
    }
    for (RoleOp role : launch.getOps<RoleOp>())
      role.setRegisters(role == block.consumer ? ofConsumer : ofOthers);
  }
  return success();
}

} // namespace tilec::ptx
