#pragma once

#include "codegen/gpu/Machine.h"

namespace tilec {

/// A fragment for each of the op's results, from one for each of its operands.
SmallVector<Fragment> emitScan(Machine &machine, ScanOp op, function_ref<Fragment(Value)> fragmentOf);

} // namespace tilec
