#pragma once

#include "llvm/IR/Module.h"

namespace tile::sim::metal {

/// The name that the source has in clang's messages and in the module's line table.
constexpr llvm::StringLiteral kSourceName = "kernel.metal";

/// MSL as unoptimised LLVM IR, in which pointers keep their address spaces. Throws tile::Error with clang's messages.
std::unique_ptr<llvm::Module> compileWithClang(const std::string &source, llvm::LLVMContext &context);

} // namespace tile::sim::metal
