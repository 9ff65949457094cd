// Each of these writes a sort of keys with a valid box, just before its `argsort`.
#pragma once

#include "dialect/Target.h"
#include "passes/program/CarriedBoxes.h"

namespace tilec {

/// By the best way that the target has. Gives the op's result, and that result's box.
std::pair<Value, Box> emitArgsort(IndexBuilder &indices, ArgsortOp op, const Box &box, const Target &target);

/// Gives the op's result.
Value emitMergeSort(IndexBuilder &indices, ArgsortOp op, const Box &box);

/// For `i64` keys whose box starts at 0, on a target that sorts such a `run` on chip. Gives the keys in order.
Value emitRunSort(IndexBuilder &indices, ArgsortOp op, const Box &box, int64_t run);

} // namespace tilec
