#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// What a run of a scan's elements does to the running value: it multiplies that by `factor`, unless this is null, and
/// then combines it with `term`. Both are scalars, or vectors of one length.
struct ScanStep {
  Value term, factor;
};

/// The running value after a step.
Value emitStep(ImplicitLocOpBuilder &b, ScanOp op, Value running, ScanStep step);
/// The step that does what two do in turn.
ScanStep emitJoinedSteps(ImplicitLocOpBuilder &b, ScanOp op, ScanStep first, ScanStep second);

} // namespace tilec
