#pragma once

#include "dialect/Dialect.h"

#include "llvm/ADT/MapVector.h"

namespace tilec {

/// Holds any sum or product of two indices.
using Wide = __int128;

/// A constant plus multiples of indices, in arithmetic that does not wrap.
struct Linear {
  Wide constant = 0;
  llvm::SmallMapVector<Value, Wide, 4> terms;

  Linear(int64_t constant = 0) : constant(constant) {}
  /// One term, unless the index is a constant.
  Linear(Value index);

  Linear operator+(const Linear &other) const;
  Linear operator-(const Linear &other) const { return *this + other * -1; }
  Linear operator*(Wide factor) const;
  /// With `replacement` in the place of one of its terms.
  Linear substitute(Value term, const Linear &replacement) const;
};

/// What a sum, a difference or a small constant multiple would be if it did not wrap, given the forms of its operands.
/// Nothing for any other index.
std::optional<Linear> unwrappedFormOf(Value index, function_ref<Linear(Value)> formOfOperand);

/// An index with all such ops multiplied out. The two are equal only modulo 2^64.
Linear modularFormOf(Value index);

} // namespace tilec
