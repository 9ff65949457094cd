#include "sim/common/Host.h"

#include "tile/error.h"

#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Host.h"

namespace tile::sim {
using namespace llvm;

Host::Host() : triple(sys::getProcessTriple()) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
  });
  std::string features;
  // With later extensions, x86 would round to bfloat by an instruction that some hosts have and others lack.
  for (const auto &[name, present] : sys::getHostCPUFeatures())
    if (present && triple.isX86() && is_contained<StringRef>({"avx2", "f16c", "fma", "bmi2", "sse4.1"}, name))
      features += (features.empty() ? "+" : ",+") + name.str();
  LLVMTargetRef target = nullptr;
  if (LLVMGetTargetFromTriple(triple.str().c_str(), &target, nullptr))
    throw tile::Error("the simulator cannot compile for " + triple.str());
  machine = {LLVMCreateTargetMachine(target, triple.str().c_str(), "", features.c_str(), LLVMCodeGenLevelNone,
                                     LLVMRelocPIC, LLVMCodeModelDefault),
             LLVMDisposeTargetMachine};
}

void Host::adopt(Module &module) const {
  module.setTargetTriple(triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine.get());
  LLVMSetModuleDataLayout(wrap(&module), layout);
  LLVMDisposeTargetData(layout);
}

void Host::runPasses(Module &module, const char *passes) const {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(wrap(&module), passes, machine.get(), options);
  LLVMDisposePassBuilderOptions(options);
  if (error)
    throw tile::Error("the simulator cannot prepare the code: " + toString(unwrap(error)));
}

std::string Host::emitObject(Module &module) const {
  char *problem = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), wrap(&module), LLVMObjectFile, &problem, &buffer)) {
    std::string text = problem;
    LLVMDisposeMessage(problem);
    throw tile::Error("the simulator cannot compile the code: " + text);
  }
  std::string object(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return object;
}

} // namespace tile::sim
