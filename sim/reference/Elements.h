// What each operation means for single elements.
#pragma once

#include "sim/reference/Values.h"

namespace tilec::reference {

/// The low bits of an integer.
Bits wrap(uint64_t value, DType type);
Bits bitsOf(TypedAttr constant);

Bits applyUnary(UnaryKind kind, DType type, Bits source);
Bits applyBinary(BinaryKind kind, DType type, Bits lhs, Bits rhs);
bool applyRelation(Relation relation, DType type, Bits lhs, Bits rhs);
int64_t applyDivision(Division kind, int64_t lhs, int64_t rhs);

} // namespace tilec::reference
