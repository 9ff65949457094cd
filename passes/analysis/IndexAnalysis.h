// What can be proved of indices from the way they are computed. Proofs take it that no index overflows.
#pragma once

#include "dialect/Dialect.h"

#include "llvm/ADT/MapVector.h"

namespace tilec {

/// A constant plus multiples of indices that are not themselves sums or constant multiples.
struct Linear {
  using Wide = __int128;
  Wide constant = 0;
  llvm::SmallMapVector<Value, Wide, 4> terms;

  Linear(int64_t constant = 0) : constant(constant) {}
  Linear(Value index);

  Linear operator+(const Linear &other) const;
  Linear operator-(const Linear &other) const { return *this + other * -1; }
  Linear operator*(Wide factor) const;
  /// With `replacement` in the place of one of its terms.
  Linear substitute(Value term, const Linear &replacement) const;
};

/// Whether lhs <= rhs can be proved. The `tile.guard`s among `holding` are taken to hold.
bool provablyAtMost(const Linear &lhs, const Linear &rhs, ArrayRef<Value> holding = {});
/// Whether min(first, second) <= rhs can be proved.
bool provablyLeastAtMost(const Linear &first, const Linear &second, const Linear &rhs, ArrayRef<Value> holding = {});
inline bool provablyEqual(const Linear &lhs, const Linear &rhs) {
  return provablyAtMost(lhs, rhs) && provablyAtMost(rhs, lhs);
}

/// The loop around `user` that an extent ends with, as in `end - m` for `m` up to `end`; or null.
scf::ForOp loopThatEnds(Value extent, Operation *user);

/// The largest power of two, up to 2^30, that is known to divide an index. kUnlimited counts as a multiple of all,
/// since it only ever stands for "no limit".
int64_t knownDivisor(Value index);

} // namespace tilec
