#include "codegen/nvidia/Turns.h"

#include "llvm/Support/FormatVariadic.h"

namespace tilec::ptx {
namespace {

/// Each warpgroup has a named barrier, at which it waits and the other arrives.
constexpr int kFirstTurnBarrier = 12;
/// With fewer for each thread, a stretch is over before the other warpgroup's multiply.
constexpr int kLeastExponentials = 16;
constexpr llvm::StringLiteral kLastWait = "wgmma.wait_group.sync.aligned 0;";

bool holds(Operation *op, StringRef text) {
  auto interrupts = [&](LLVM::InlineAsmOp assembly) {
    return assembly.getAsmString().contains(text) ? WalkResult::interrupt() : WalkResult::advance();
  };
  return op->walk(interrupts).wasInterrupted();
}

/// The wait for the next multiply's operands, if a stretch that is worth a turn lies between.
Operation *endOfStretchAfter(Operation *multiply) {
  int exponentials = 0;
  Operation *op = multiply->getNextNode();
  for (; op && !holds(op, "mbarrier.try_wait") && !holds(op, "wgmma."); op = op->getNextNode())
    exponentials += holds(op, "ex2.");
  // A barrier of both would put them back in step at each trip.
  return op && !op->getNumRegions() && holds(op, "mbarrier.try_wait") && exponentials >= kLeastExponentials &&
                 !holds(op->getParentOp(), "bar.sync")
             ? op
             : nullptr;
}

/// A warpgroup that waits for its turn keeps one slot of a channel, so the other must never be waiting for that slot.
bool hasSpareSlots(StageOp stage) {
  bool hasMultiplied = false, hasSpare = true;
  stage.walk([&](Operation *op) {
    hasMultiplied |= isa<MultiplyOp>(op);
    if (auto wait = dyn_cast<WaitOp>(op); wait && hasMultiplied)
      hasSpare &= wait.getChannel().getDefiningOp<ChannelOp>().getDepth() > 1;
  });
  return hasSpare;
}

/// PTX that waits for a turn, or passes it on.
std::string turnText(bool passes) {
  return llvm::formatv("{{\n.reg .b32 turn;\nmov.u32 turn, %tid.x;\nshr.u32 turn, turn, 7;\nxor.b32 turn, turn, {0};\n"
                       "bar.{1} turn, {2};\n}\n",
                       kFirstTurnBarrier + passes, passes ? "arrive" : "sync", 2 * kWarpgroup);
}

} // namespace

void takeTurns(PtxMachine &gpu, StageOp stage) {
  if (gpu.threads != 2 * kWarpgroup || gpu.teams != 1 || !hasSpareSlots(stage))
    return;
  ImplicitLocOpBuilder &b = gpu.b;
  SmallVector<std::pair<LLVM::InlineAsmOp, Operation *>> stretches;
  b.getBlock()->walk([&](LLVM::InlineAsmOp op) {
    if (Operation *end = op.getAsmString().contains(kLastWait) ? endOfStretchAfter(op) : nullptr)
      stretches.emplace_back(op, end);
  });
  if (stretches.empty())
    return;

  // The second warpgroup gives the first its first turn, and so the first has one left over at the end.
  emitIf(b, gpu.warp() < 4, [&] { gpu.execute(turnText(/*passes=*/false)); });
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(gpu.warp());
  emitIf(b, gpu.warp() >= 4, [&] { gpu.execute(turnText(/*passes=*/true)); });
  for (auto [multiply, end] : stretches) {
    // The assembler moves arithmetic freely across a barrier, but not across these two waits.
    std::string text = multiply.getAsmString().str();
    multiply.setAsmString(text.insert(text.find(kLastWait), turnText(/*passes=*/false)));
    b.setInsertionPointAfter(end);
    gpu.execute(turnText(/*passes=*/true));
  }
}

} // namespace tilec::ptx
