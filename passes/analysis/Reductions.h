// Loops whose iterations can be cut into parts, each of which another core runs.
//
// Every tile that such a loop carries is a sum, a greatest or a least of what its iterations compute. A sum may also be
// **rescaled**, as those of an online softmax are. With a greatest `m`,
//
//     next_m   = max(m, the greatest of s)
//     next_sum = sum * exp(m - next_m) + (something linear in exp(s - next_m))
//
// So a part's sum is in units of exp(-its m), and two parts can be added once both are in the units of the greater.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

struct CarriedReduction {
  ReduceKind kind = ReduceKind::Sum;
  /// For a rescaled sum: which of the carried tiles is its `m`, and the function that it is scaled by.
  std::optional<unsigned> peak;
  UnaryKind exponential = UnaryKind::Exp;

  bool operator==(const CarriedReduction &) const = default;
};

/// One for each of a loop's results; nothing unless they are all reductions. It needs hardware tiles.
std::optional<SmallVector<CarriedReduction>> reductionsOf(scf::ForOp loop);

} // namespace tilec
