#include "sim/reference/Hazards.h"

#include "passes/analysis/Signature.h"

#include "llvm/Support/FormatVariadic.h"

#include <fmt/ranges.h>

namespace tilec::reference {
namespace {

std::string describe(const TensorValue &tensor, const Point &point) {
  return fmt::format("element [{0}] of {1}", fmt::join(point, ", "), tensor.memory->name);
}

bool commute(const ElementAccess &lhs, const ElementAccess &rhs) {
  return lhs.kind == rhs.kind && (lhs.kind != AccessKind::Write || lhs.written == rhs.written);
}

StringRef verbOf(AccessKind kind) {
  static constexpr std::array verbs{"reads", "writes", "adds to", "raises", "lowers"};
  return verbs[static_cast<size_t>(kind)];
}

} // namespace

std::string placeOf(Operation *op) {
  std::string place = describeLocation(op->getLoc());
  return place.empty() ? "an unknown line" : place;
}

Bits loadWritten(const TensorValue &tensor, const Point &point, Operation *reader) {
  if (tensor.memory->isWritten && !(*tensor.memory->isWritten)[tensor.checkedOffset(point)])
    throw Unwritten(
        fmt::format("{}: this reads {}, which nothing has written", placeOf(reader), describe(tensor, point)));
  return tensor.load(point);
}

void storeWritten(const TensorValue &tensor, const Point &point, Bits bits) {
  tensor.store(point, bits);
  if (tensor.memory->isWritten)
    (*tensor.memory->isWritten)[tensor.offsetOf(point)] = true;
}

void ParallelLoop::record(int64_t iteration, const TensorValue &tensor, const Point &point,
                          const ElementAccess &access) {
  if (!isRunning)
    return;
  Uses &earlier = uses[tensor.memory][tensor.checkedOffset(point)];
  for (const Use &use : earlier)
    if (use.iteration != iteration && !commute(use.access, access))
      throw tile::Error(fmt::format("{0}: the iterations of this parallel_loop conflict: iteration {1} {2} {3} at {4}, "
                                    "and iteration {5} {6} it at {7}; use loop, or atomic_add for a sum",
                                    placeOf(loop), use.iteration, verbOf(use.access.kind), describe(tensor, point),
                                    placeOf(use.access.op), iteration, verbOf(access.kind), placeOf(access.op)));
  // Uses that commute with each other conflict with the same ones, so the earliest stands for them all. And nothing
  // commutes with both of two that do not.
  if (earlier.empty() || (earlier.size() == 1 && !commute(earlier[0].access, access)))
    earlier.push_back({iteration, access});
}

void ParallelLoop::finish() {
  isRunning = false;
  uses.clear();
}

void recordAccess(const Iterations &iterations, const TensorValue &tensor, const Point &point,
                  const ElementAccess &access) {
  for (const Iteration &iteration : iterations)
    iteration.loop->record(iteration.index, tensor, point, access);
}

} // namespace tilec::reference
