#include "passes/analysis/Schedules.h"

namespace tilec {

std::optional<size_t> statementOf(Operation *op) {
  IntegerAttr number;
  op->walk<WalkOrder::PreOrder>([&](Operation *inner) {
    number = inner->getAttrOfType<IntegerAttr>(kScheduleAttr);
    return number ? WalkResult::interrupt() : WalkResult::advance();
  });
  return number ? std::optional<size_t>(number.getInt()) : std::nullopt;
}

void inheritStatement(Operation *from, Operation *to) {
  if (Attribute number = from->getAttr(kScheduleAttr))
    to->setAttr(kScheduleAttr, number);
}

tile::core::Schedule scheduleOf(Operation *op, const Target &target) {
  if (auto launch = dyn_cast<LaunchOp>(op); launch && launch.getSchedule() != "default")
    return tile::core::Schedule::parse(launch.getSchedule());
  return target.schedule.ofStatement(statementOf(op).value_or(0));
}

} // namespace tilec
