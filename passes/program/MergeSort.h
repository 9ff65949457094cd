#pragma once

#include "passes/program/CarriedBoxes.h"

namespace tilec {

/// Writes an `argsort` of keys with this valid box as loads and stores, just before the op. Gives its result, and that
/// result's box.
std::pair<Value, Box> emitMergeSort(IndexBuilder &indices, ArgsortOp op, const Box &box);

} // namespace tilec
