#pragma once

#include "llvm-c/TargetMachine.h"
#include "llvm/IR/Module.h"

namespace tile::sim {

/// Generates code for this machine quickly rather than well: most kernels take longer to compile than to run.
class Host {
public:
  Host();

  void adopt(llvm::Module &module) const;
  void runPasses(llvm::Module &module, const char *passes) const;
  std::string emitObject(llvm::Module &module) const;

private:
  llvm::Triple triple;
  std::shared_ptr<LLVMOpaqueTargetMachine> machine;
};

} // namespace tile::sim
