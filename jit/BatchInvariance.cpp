#include "jit/BatchInvariance.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace tilec {
namespace {

using namespace tile::core;

std::set<int> batchSizesOf(const Signature &signature) {
  std::set<int> slots;
  for (const Parameter &parameter : signature.parameters)
    for (auto [axis, size] : llvm::enumerate(parameter.shape))
      if (parameter.role != Role::Input && size.asSlot() && (axis == 0 || axis + 1 < parameter.shape.size()) &&
          !llvm::is_contained(signature.reducedSizes, *size.asSlot()))
        slots.insert(*size.asSlot());
  return slots;
}

} // namespace

void makeBatchInvariant(const Signature &signature, tile::runtime::Call &call) {
  call.isBatchInvariant = true;
  std::set<int> batchSizes = batchSizesOf(signature);
  for (int slot : batchSizes) {
    IndexFacts &facts = call.variant.sizes[slot];
    facts = {.bound = facts.bound ? kOrdinaryBound : 0, .positive = facts.positive};
  }
  // Rows of an odd length are aligned only if there is one, or by where the batch happens to start.
  for (auto [parameter, facts] : llvm::zip(signature.parameters, call.variant.parameters)) {
    auto isBatchSize = [&](const Expr &size) { return batchSizes.contains(size.asSlot().value_or(-1)); };
    if (llvm::any_of(parameter.shape, isBatchSize) &&
        (isBatchSize(parameter.shape.back()) || parameter.shape.back().evaluate(call.frame) *
                                                    bit_width(parameter.type) % (8 * tile::runtime::kVariantAlignment)))
      facts.aligned = facts.alignedAddress = false;
  }
}

std::vector<int64_t> nominalFrameOf(const Signature &signature, const tile::runtime::Call &call) {
  // A tile for so many rows is not far from the best for a few, nor for thousands.
  constexpr int64_t kNominalBatch = 128;
  std::vector<int64_t> frame = call.frame;
  for (int slot : batchSizesOf(signature))
    frame[slot] = kNominalBatch;
  return frame;
}

bool splitsReductions(const Schedule &schedule) {
  return schedule.parts > 1 || schedule.split > 1 || llvm::any_of(schedule.later, splitsReductions);
}

} // namespace tilec
