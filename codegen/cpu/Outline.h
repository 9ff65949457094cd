#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tilec::cpu {

/// Moves the loop nests of a long function into functions of their own, since LLVM's time grows with the square of a
/// function's loops. A function of the usual length stays whole.
void outlineNests(mlir::LLVM::LLVMFuncOp function);

} // namespace tilec::cpu
