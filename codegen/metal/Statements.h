#pragma once

#include "codegen/metal/ThreadCode.h"

namespace tilec::metal {

/// The MSL statements of a function of thread code, and the brace that closes them. Failures are reported through the
/// context's diagnostics.
FailureOr<std::string> printStatements(emitc::FuncOp function);

} // namespace tilec::metal
