#include "sim/ascend/Program.h"

#include "sim/ascend/compile/StandIn.h"
#include "sim/common/Clang.h"
#include "sim/common/Host.h"
#include "sim/common/Source.h"
#include "tile/error.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/Host.h"

#include <fmt/core.h>

namespace tile::sim::ascend {
namespace {

using namespace llvm;

constexpr StringLiteral kSourceName = "kernel.cce";

/// Includes the text twice, as the device's compiler would compile it twice.
std::string driverFor(const core::Artifact &artifact) {
  std::string text = "#include <pto/pto-inst.hpp>\n#define TILE_LAUNCH(kernel, blocks, stream) kernel\n";
  for (auto [core, macro] : {std::pair("cube", "__DAV_CUBE__"), std::pair("vector", "__DAV_VEC__")}) {
    for (const core::Launch &launch : artifact.launches)
      for (const std::string &name : {launch.entry, "launch_" + launch.entry})
        text += fmt::format("#undef {0}\n#define {0} {1}_{0}\n", name, core);
    text += fmt::format("#define {0}\nnamespace {1} {{\n#include \"{2}\"\n}}\n#undef {0}\n", macro, core, kSourceName);
  }
  return text;
}

void refuseErrors(StringRef log, StringRef source) {
  for (StringRef message : split(log, '\n')) {
    if (!message.contains("error: "))
      continue;
    std::string problem = "invalid code: " + message.split("error: ").second.str();
    int line = 0;
    if (!message.split(kSourceName.str() + ":").second.split(':').first.getAsInteger(10, line))
      problem += "\n  at " + quoteLine(source, line);
    throw tile::Error(problem);
  }
}

/// Has the simulator check each scalar access to global memory, and refuses what the scalar unit lacks.
void instrument(Module &module, StringRef source) {
  IRBuilder<> b(module.getContext());
  auto *type = FunctionType::get(b.getVoidTy(), {b.getInt64Ty(), b.getInt64Ty(), b.getInt8Ty(), b.getInt32Ty()}, false);
  Value *hook = b.CreateIntToPtr(b.getInt64(reinterpret_cast<uintptr_t>(kHooks.global)), b.getPtrTy());
  for (Function &function : module)
    for (Instruction &instruction : instructions(function)) {
      int line = instruction.getDebugLoc() ? static_cast<int>(instruction.getDebugLoc().getLine()) : 0;
      if (instruction.getType()->isDoubleTy() && isa<BinaryOperator>(instruction))
        throw tile::Error("invalid code: the scalar unit has no double\n  at " + quoteLine(source, line));
      Value *pointer = getLoadStorePointerOperand(&instruction);
      if (!pointer || pointer->getType()->getPointerAddressSpace() == 0)
        continue;
      b.SetInsertPoint(&instruction);
      b.CreateCall(type, hook,
                   {b.CreatePtrToInt(pointer, b.getInt64Ty()),
                    b.getInt64(module.getDataLayout().getTypeStoreSize(getLoadStoreType(&instruction))),
                    b.getInt8(isa<StoreInst>(instruction)), b.getInt32(line)});
    }
}

} // namespace

Program::Program(const core::Artifact &artifact) : source(artifact.code) {
  LLVMContext context;
  std::string header = standInHeader(), driver = driverFor(artifact);
  std::string flags =
      fmt::format("-triple {} -x c++ -std=c++17 -mrelocation-model pic -pic-level 2 -fno-rtti -w -D__NPU_ARCH__={}",
                  sys::getProcessTriple(), artifact.target == "ascend-a2" ? "2201" : "3510");
  std::unique_ptr<Module> module = runClang(
      "sim:" + artifact.target,
      {{"stdint.h", ""}, {"stddef.h", ""}, {"pto/pto-inst.hpp", header}, {kSourceName, source}, {"driver.cpp", driver}},
      flags, context, [&](StringRef log) { refuseErrors(log, source); });
  instrument(*module, source);
  StripDebugInfo(*module);
  // The fewer symbols the linker has to keep, the sooner it is done.
  for (GlobalObject &object : module->global_objects())
    if (object.hasLinkOnceLinkage()) {
      object.setComdat(nullptr);
      object.setLinkage(GlobalValue::InternalLinkage);
    }
  Host host;
  host.adopt(*module);
  code = runtime::loadObject(host.emitObject(*module));
  *static_cast<Hooks *>(code->addressOf("tile_hooks")) = kHooks;
  for (const core::Launch &launch : artifact.launches)
    kernels.push_back({reinterpret_cast<Entry>(code->addressOf("cube_launch_" + launch.entry)),
                       reinterpret_cast<Entry>(code->addressOf("vector_launch_" + launch.entry))});
}

} // namespace tile::sim::ascend
