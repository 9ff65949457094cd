// What can be proved of indices from the way they are computed.
//
// Indices wrap, so `i + 1 > i` is no law. A sum or a multiple is reasoned about as one only once it is shown to fit in
// 64 bits, which is mostly plain from its operands' ranges: sizes, loop indices and 32-bit data are far from the
// limits. Any other is a term of which nothing is known.
#pragma once

#include "passes/analysis/IndexRange.h"

namespace tilec {

/// Whether lhs <= rhs can be proved. The `tile.guard`s among `holding` are taken to hold.
bool provablyAtMost(const Linear &lhs, const Linear &rhs, ArrayRef<Value> holding = {});
/// Whether min(first, second) <= rhs can be proved.
bool provablyLeastAtMost(const Linear &first, const Linear &second, const Linear &rhs, ArrayRef<Value> holding = {});
inline bool provablyEqual(const Linear &lhs, const Linear &rhs) {
  return provablyAtMost(lhs, rhs) && provablyAtMost(rhs, lhs);
}

/// An index with the sums and multiples that provably do not wrap multiplied out.
Linear exactFormOf(Value index);

/// The loop that a store's extent along an axis of its tensor ends with, as in `end - m` for `m` up to `end`; or null.
scf::ForOp loopThatEnds(StoreOp store, int64_t axis);

/// The largest power of two, up to 2^30, that is known to divide an index.
int64_t knownDivisor(Value index);
/// The same, but for values near kUnlimited, which as extents cut nothing.
int64_t knownDivisorOfExtent(Value extent);

} // namespace tilec
