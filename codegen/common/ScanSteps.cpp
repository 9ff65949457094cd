#include "codegen/common/ScanSteps.h"

#include "codegen/common/Arithmetic.h"
#include "codegen/common/Number.h"

namespace tilec {

Value emitStep(ImplicitLocOpBuilder &b, ScanOp op, Value running, ScanStep step) {
  Type element = elementOf(op.getSource());
  if (!step.factor)
    return emitBinary(b, combinerOf(op.getKind()), element, running, step.term);
  Number before(b, running), after = before * step.factor + step.term;
  // A product of many factors may be infinite where the running value has stayed 0.
  return isa<FloatType>(element) ? after.unless(before.equals(0), step.term) : after;
}

ScanStep emitJoinedSteps(ImplicitLocOpBuilder &b, ScanOp op, ScanStep first, ScanStep second) {
  return {emitStep(b, op, first.term, second),
          first.factor ? (Number(b, first.factor) * second.factor).get() : Value()};
}

} // namespace tilec
