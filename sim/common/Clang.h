#pragma once

#include "llvm/IR/Module.h"

namespace tile::sim {

struct SourceFile {
  llvm::StringRef name, text;
};

/// The last of the files as unoptimised LLVM IR with a line table. The others are all that it can include. `flags` are
/// for `clang -cc1`, between spaces. `readLog` sees clang's messages, and throws for those that are errors in the
/// source; any other failure is a tile::Error that names `device`.
std::unique_ptr<llvm::Module> runClang(const std::string &device, llvm::ArrayRef<SourceFile> files,
                                       llvm::StringRef flags, llvm::LLVMContext &context,
                                       llvm::function_ref<void(llvm::StringRef)> readLog);

} // namespace tile::sim
