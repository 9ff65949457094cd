#pragma once

#include "cost/PlanCount.h"

namespace tilec {

/// Plans the count of a kernel that is lowered while this lives, so that counting needs no lowering of its own.
class PlanRecorder {
public:
  PlanRecorder(KernelOp program, const Target &target);
  PlanRecorder(const PlanRecorder &) = delete;
  PlanRecorder &operator=(const PlanRecorder &) = delete;
  ~PlanRecorder() { context.registerActionHandler(nullptr); }

  /// Of the last kernel to have reached the scheduled level; null if none has.
  std::shared_ptr<const tile::cost::CountPlan> plan;

private:
  MLIRContext &context;
  WrittenProgram written;
};

} // namespace tilec
