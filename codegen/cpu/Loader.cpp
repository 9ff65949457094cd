// Links the back end's object files into this process, with ORC.
#include "runtime/cpu/ObjectLoader.h"
#include "tile/error.h"

#include "llvm-c/Core.h"
#include "llvm-c/LLJIT.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

namespace tilec::cpu {
namespace {

void check(LLVMErrorRef error) {
  if (error)
    throw tile::Error("cannot load code for the CPU: " + llvm::toString(llvm::unwrap(error)));
}

/// Each object has a linker of its own, so that entries of one name do not meet and the memory goes with the kernel.
class LinkedObject final : public tile::runtime::LoadedObject {
public:
  explicit LinkedObject(const std::string &object) {
    static std::once_flag once;
    std::call_once(once, llvm::InitializeNativeTarget);
    LLVMOrcLLJITRef created = nullptr;
    check(LLVMOrcCreateLLJIT(&created, nullptr));
    linker = {created, [](LLVMOrcLLJITRef jit) { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit)); }};
    check(LLVMOrcLLJITAddObjectFile(created, LLVMOrcLLJITGetMainJITDylib(created),
                                    LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel")));
  }

  void *addressOf(const std::string &symbol) override {
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITLookup(linker.get(), &address, symbol.c_str()));
    return reinterpret_cast<void *>(address);
  }

private:
  std::shared_ptr<LLVMOrcOpaqueLLJIT> linker;
};

[[maybe_unused]] const bool registered = [] {
  tile::runtime::loadObject = [](const std::string &object) -> std::unique_ptr<tile::runtime::LoadedObject> {
    return std::make_unique<LinkedObject>(object);
  };
  return true;
}();

} // namespace
} // namespace tilec::cpu
