// Loops and branches: turns the scopes of a trace into scf.for and scf.if.
#include "core/Limits.h"
#include "frontend/Values.h"
#include "tile/operations.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <fmt/core.h>

namespace tilec {
namespace {

/// What a variable holds once a loop or a branch has ended: one of its results, or nothing.
struct Outcome {
  uint32_t variable;
  std::optional<unsigned> result;
  std::string missingBecause;
};

void apply(const Statement &s, Operation *op, ArrayRef<Outcome> outcomes) {
  for (const Outcome &outcome : outcomes)
    s->write(outcome.variable, outcome.result ? op->getResult(*outcome.result) : Value(), outcome.missingBecause);
}

void moveInto(Region &region, Scope &scope, ValueRange yielded) {
  OpBuilder atEnd = OpBuilder::atBlockEnd(scope.block());
  scf::YieldOp::create(atEnd, scope.holder.getLoc(), yielded);
  region.takeBody(scope.holder.getRegion());
  scope.holder.erase();
}

/// Why a variable cannot be carried from `before` to `after`, or "".
std::string carryObstacle(const OuterVariable &outer, Site loop) {
  if (!outer.before || !outer.after)
    return fmt::format(
        "a variable that the loop at {} assigns has no value if the loop does not run; give it one before the loop",
        describe(loop));
  if (outer.before.getType() == outer.after.getType())
    return {};
  return join("a variable is ", describe(outer.before), " before the loop at ", describe(loop), ", and ",
              describe(outer.after), " after an iteration; give its first value the same type and shape");
}

scf::ForOp closeTrip(const Statement &s, const OpenLoop &open, Site site, SmallVectorImpl<Outcome> &outcomes) {
  Scope scope = s->closeScope();
  SmallVector<Value> inits, yielded;
  SmallVector<std::pair<Operation *, Value>> replacements;
  for (auto &[variable, outer] : scope.outer) {
    Value inside = outer.before;
    std::optional<Site> reliance = s->reliedOn(outer.placeholder);
    if (outer.assigned && reliance)
      Trace::failAt(*reliance, fmt::format("a size here depends on a variable that the loop at {} assigns; use a fixed "
                                           "size, and cut it with a view's valid_shape",
                                           describe(site)));
    if (outer.assigned) {
      std::string obstacle = carryObstacle(outer, site);
      if (obstacle.empty()) {
        outcomes.push_back({variable, inits.size()});
        inside = scope.block()->addArgument(outer.before.getType(), outer.before.getLoc());
        inits.push_back(outer.before);
        yielded.push_back(outer.after);
      } else if (outer.placeholder &&
                 (!outer.placeholder->use_empty() || llvm::any_of(scope.outer, [&outer = outer](const auto &other) {
                   return other.second.after == outer.placeholder->getResult(0);
                 }))) {
        s->fail(obstacle);
      } else {
        outcomes.push_back({variable, std::nullopt, obstacle});
      }
    }
    if (outer.placeholder)
      replacements.emplace_back(outer.placeholder, inside);
  }
  auto loop = s.create<scf::ForOp>(open.begin, open.end, open.step, inits);
  moveInto(loop.getRegion(), scope, yielded);
  for (auto [placeholder, value] : replacements) {
    placeholder->getResult(0).replaceAllUsesWith(value);
    placeholder->erase();
  }
  return loop;
}

Scope traceBranch(const std::function<void()> &body, Site site) {
  Statement(site)->openScope(/*isLoop=*/false);
  try {
    if (body)
      body();
  } catch (...) {
    Trace::current()->abandon(site, "an exception left this when before its end");
    throw;
  }
  return Statement(site)->closeScope();
}

} // namespace
} // namespace tilec

using namespace tilec;

namespace tile {

Loop::Loop(const Index &begin, const Index &end, const Index &step, std::string_view name, bool parallel, Site site)
    : begin_(begin, site), end_(end, site), step_(step, site), name_(name), parallel_(parallel), site_(site) {}

Loop::~Loop() {
  if (running_ && Trace::current())
    Trace::current()->abandon(site_,
                              "this loop was left early, by break, return or an exception; every iteration runs to "
                              "its end, so shorten the loop's bounds or use when(condition, then)");
}

detail::LoopIterator<Loop> Loop::begin() {
  Statement s(site_);
  Value step = s.read(step_);
  if (std::optional<int64_t> constant = getConstantIntValue(step); constant && *constant <= 0)
    s->fail("a loop's step must be positive, not ", *constant, "; count up, and compute the other index from that");
  s->loops.push_back({s.read(begin_), s.read(end_), s.fold<arith::MaxSIOp>(step, s.constant(1)), s->hints});
  s->loops.back().operationsBefore = s->operations;
  s->openScope(/*isLoop=*/true);
  running_ = true;
  return detail::LoopIterator<Loop>(*this);
}

Index Loop::current() const {
  Statement s(site_);
  return s.index(s->inductionVariable());
}

// The body is traced twice, since one that changes C++ state would otherwise be silently frozen at its first iteration.
void Loop::advance() {
  Statement s(site_);
  OpenLoop &open = s->loops.back();
  SmallVector<Outcome> outcomes;
  scf::ForOp iteration = closeTrip(s, open, site_, outcomes);
  if (!open.firstTrip) {
    open.firstTrip = iteration;
    s->hints = open.hints;
    s->operations = open.operationsBefore;
    s->openScope(/*isLoop=*/true);
    return;
  }
  if (!llvm::equal(iteration.getInitArgs(), open.firstTrip.getInitArgs()) ||
      !OperationEquivalence::isRegionEquivalentTo(&iteration.getRegion(), &open.firstTrip.getRegion(),
                                                  OperationEquivalence::IgnoreLocations))
    s->fail(
        "this loop's body does something else on its second iteration, so it changes C++ state; keep what varies in an "
        "Index or a Tile, or unroll it with a plain for");
  open.firstTrip.erase();
  if (parallel_ && !open.prints)
    iteration->setAttr(kParallelAttr, s->builder.getUnitAttr());
  s->loops.pop_back();
  if (!name_.empty())
    iteration->setAttr(kLoopNameAttr, s->builder.getStringAttr(name_));
  apply(s, iteration, outcomes);
  running_ = false;
}

Loop loop(const Index &begin, const Index &end, const Index &step, std::string_view name, Site site) {
  return Access::loop(begin, end, step, name, /*parallel=*/false, site);
}

Loop parallel_loop(const Index &begin, const Index &end, const Index &step, std::string_view name, Site site) {
  return Access::loop(begin, end, step, name, /*parallel=*/true, site);
}

Segments::Segments(const Operand &list, const Index &count, bool are_offsets, Site site)
    : list_(list), are_offsets_(are_offsets), next_(0, site),
      loop_(Index(0, site), count, Index(1, site), {}, /*parallel=*/false, site) {}

detail::LoopIterator<Segments> Segments::begin() {
  {
    Statement s(loop_.site_);
    next_ = are_offsets_ ? clamp(read_index(list_, {0}), 0, core::kMaxElements) : Index(0);
  }
  loop_.begin();
  return detail::LoopIterator<Segments>(*this);
}

// No tensor reaches kMaxElements, and stopping there keeps an end from wrapping.
Segment Segments::current() {
  Statement s(loop_.site_);
  Index index = loop_.current(), start = next_;
  Index entry = read_index(list_, {are_offsets_ ? index + 1 : index});
  if (!are_offsets_ && dtypeOfOperand(s, list_) != i64) {
    Index size = max(entry, 0);
    next_ = start + size;
    return {index, start, size};
  }
  Index end = are_offsets_ ? entry : start + min(max(entry, 0), core::kMaxElements);
  next_ = max(start, min(end, core::kMaxElements));
  return {index, start, next_ - start};
}

static Segments segmentsOf(const Operand &operand, bool areOffsets, Site site) {
  Statement s(site);
  Value list = shapedOf(s, operand);
  if (shapeOf(list).size() != 1 || is_float(dtypeOfValue(list)))
    s->fail("segments need a list of integers such as i32, of rank 1, not ", describe(list));
  Index length = s.index(sizeOf(s, list, 0));
  return Access::segments(operand, areOffsets ? length - 1 : length, areOffsets, site);
}

Segments segments(const Operand &sizes, Site site) { return segmentsOf(sizes, /*areOffsets=*/false, site); }
Segments segments_between(const Operand &offsets, Site site) { return segmentsOf(offsets, /*areOffsets=*/true, site); }

void when(const Index &condition, const std::function<void()> &then, const std::function<void()> &otherwise,
          Site site) {
  Value holds = isNonZero(Statement(site), condition);
  std::array branches{traceBranch(then, site), traceBranch(otherwise, site)};

  Statement s(site);
  llvm::MapVector<uint32_t, std::array<Value, 2>> assigned;
  for (size_t side : {0, 1})
    for (auto &[variable, outer] : branches[side].outer)
      if (outer.assigned)
        assigned.try_emplace(variable, std::array{outer.before, outer.before}).first->second[side] = outer.after;

  SmallVector<Outcome> outcomes;
  std::array<SmallVector<Value>, 2> yielded;
  for (auto &[variable, values] : assigned) {
    if (!values[0] || !values[1]) {
      outcomes.push_back(
          {variable, std::nullopt,
           fmt::format("a variable gets a value in only one branch of the when at {}; give it one before, or in both",
                       describe(site))});
    } else if (values[0].getType() != values[1].getType()) {
      outcomes.push_back(
          {variable, std::nullopt,
           join("a variable is ", describe(values[0]), " after one branch of the when at ", describe(site), ", and ",
                describe(values[1]), " after the other; give both the same type and shape")});
    } else {
      outcomes.push_back({variable, yielded[0].size()});
      yielded[0].push_back(values[0]);
      yielded[1].push_back(values[1]);
    }
  }
  auto branch = s.create<scf::IfOp>(ValueRange(yielded[0]).getTypes(), holds, /*addThenBlock=*/false,
                                    /*addElseBlock=*/false);
  moveInto(branch.getThenRegion(), branches[0], yielded[0]);
  if (otherwise || !yielded[1].empty())
    moveInto(branch.getElseRegion(), branches[1], yielded[1]);
  else
    branches[1].holder.erase();
  apply(s, branch, outcomes);
}

} // namespace tile
