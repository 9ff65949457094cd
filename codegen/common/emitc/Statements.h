#pragma once

#include "codegen/common/emitc/ScalarCode.h"

namespace tilec::cxx {

/// Only folds, so that no op appears which the emitters did not ask for.
void simplify(emitc::FuncOp function);

/// The statements of a function of scalar code, and the brace that closes them. Failures are reported through the
/// context's diagnostics.
FailureOr<std::string> printStatements(emitc::FuncOp function, const Language &language);

} // namespace tilec::cxx
