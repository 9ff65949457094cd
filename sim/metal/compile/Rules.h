// The rules of MSL that clang does not know. Each function throws tile::Error at the first that is broken.
#pragma once

#include "sim/metal/Program.h"

#include "llvm/IR/Module.h"

namespace tile::sim::metal {

/// A line of 0 is none in particular.
[[noreturn]] void refuse(const Program &program, int line, const llvm::Twine &problem);

/// These two take the module as clang left it.
void checkLanguage(const Program &program, llvm::Module &module);
/// A kernel's name, parameters and threads, from the attributes in its text.
Kernel readInterface(const Program &program, llvm::Function &function);

/// The line of the kernel that an instruction belongs to, even if it is inlined from elsewhere.
int lineOf(const llvm::Instruction &instruction);

/// Nothing for a pointer that names no space.
std::optional<Space> spaceOf(const llvm::Type *pointer);

} // namespace tile::sim::metal
