// Warning of a launch that is needlessly slow at a call's sizes; see cost/Losses.h.
#include "core/Diagnostics.h"
#include "cost/Losses.h"
#include "cost/Profiles.h"
#include "jit/Targets.h"

#include <bit>

namespace tilec {

void Program::warnOfLosses(const tile::cost::CountPlan &plan, const Target &target, const tile::runtime::Call &call) {
  const tile::cost::Rates *builtIn = builtInRates(target.profile);
  if (!builtIn || call.frame.empty())
    return;
  tile::cost::Rates rates = *builtIn;
  rates.cores = static_cast<int>(target.cores);
  for (const auto &[place, loss] : tile::cost::findLosses(plan, call.frame, rates)) {
    std::string start = place.empty() ? "warning: " : place + ": warning: ";
    std::unique_lock lock(listing);
    // One is enough for a line, whatever the sizes.
    if (auto next = advised.lower_bound(start); next != advised.end() && next->starts_with(start))
      continue;
    advised.insert(start);
    lock.unlock();
    tile::core::report({tile::Diagnostic::Severity::warning, start + loss});
  }
}

void Program::warnOnce(Loaded &code, const tile::runtime::Call &call) {
  constexpr size_t kMostScales = 256;
  if (!code.plan)
    return;
  // Sizes within a factor of two count as the same, so that a length which grows with each call costs nothing.
  llvm::hash_code scale(0);
  auto add = [&](int64_t size) { scale = llvm::hash_combine(scale, std::bit_width(static_cast<uint64_t>(size))); };
  llvm::for_each(sizesOf(call), add);
  for (int scalar : parameters.loopScalars)
    add(call.frame[parameters.slotOf(scalar)]);
  if (std::shared_lock lock(listing); code.scales.contains(scale) || code.scales.size() >= kMostScales)
    return;
  if (std::unique_lock lock(listing); !code.scales.insert(scale).second)
    return;
  warnOfLosses(*code.plan, targetOf(code.device), call);
}

} // namespace tilec
