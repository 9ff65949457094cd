#include "sim/metal/Program.h"

#include "sim/common/Host.h"
#include "sim/metal/compile/Clang.h"
#include "sim/metal/compile/Instrument.h"
#include "sim/metal/compile/Rules.h"
#include "tile/error.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

#include <fmt/core.h>

namespace tile::sim::metal {
namespace {

using namespace llvm;

/// Clang gives a kernel's body to a function of this name, which the kernel calls.
constexpr StringLiteral kBodyPrefix = "__clang_ocl_kern_imp_", kEntryPrefix = "entry.";

/// Leaves ordinary functions of the host, of which all but the bodies are to be inlined.
void prepareForInlining(Module &module, ArrayRef<Function *> bodies) {
  if (GlobalVariable *annotations = module.getGlobalVariable("llvm.global.annotations"))
    annotations->eraseFromParent();
  for (GlobalObject &object : module.global_objects())
    object.setComdat(nullptr);
  module.getComdatSymbolTable().clear();
  for (Function &function : module) {
    if (function.isIntrinsic())
      continue;
    function.setCallingConv(CallingConv::C);
    function.removeFnAttr(Attribute::NoInline);
    function.removeFnAttr(Attribute::AlwaysInline);
    if (!function.isDeclaration() && !is_contained(bodies, &function) && function.getName() != "__truncsfbf2") {
      function.addFnAttr(Attribute::AlwaysInline);
      function.setLinkage(GlobalValue::InternalLinkage);
    }
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && call->getIntrinsicID() == Intrinsic::var_annotation)
        call->eraseFromParent();
      else if (call)
        call->setCallingConv(CallingConv::C);
  }
}

void addEntry(Function &body, const std::string &name) {
  IRBuilder<> b(body.getContext());
  Function *entry = Function::Create(FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
                                     GlobalValue::ExternalLinkage, kEntryPrefix + name, body.getParent());
  b.SetInsertPoint(BasicBlock::Create(b.getContext(), "", entry));
  SmallVector<Value *> arguments;
  for (Type *type : body.getFunctionType()->params())
    arguments.push_back(b.CreateLoad(
        type, b.CreateConstGEP1_64(b.getInt8Ty(), entry->getArg(0), arguments.size() * sizeof(metal::Argument))));
  b.CreateCall(&body, arguments);
  b.CreateRetVoid();
}

} // namespace

Program::Program(std::string text) : source(std::move(text)) {
  LLVMContext context;
  std::unique_ptr<Module> module = compileWithClang(source, context);
  checkLanguage(*this, *module);
  SmallVector<Function *> bodies;
  for (Function &function : *module) {
    if (function.getCallingConv() != CallingConv::SPIR_KERNEL || function.isDeclaration())
      continue;
    kernels.push_back(readInterface(*this, function));
    bodies.push_back(module->getFunction((kBodyPrefix + function.getName()).str()));
    if (!bodies.back())
      throw tile::Error(fmt::format("sim:metal needs clang 22, but another compiled '{}'", kernels.back().name));
    if (count_if(bodies.back()->users(), IsaPred<CallInst>) > 1)
      refuse(*this, 0, fmt::format("the kernel '{}' is called from another", function.getName()));
  }

  Host host;
  host.adopt(*module);
  prepareForInlining(*module, bodies);
  host.runPasses(*module, "globaldce,function(sroa),always-inline,function(sroa,instsimplify),globaldce");
  for (auto [kernel, body] : zip(kernels, bodies)) {
    instrument(*this, kernel, *body);
    addEntry(*body, kernel.name);
  }
  StripDebugInfo(*module);
  host.runPasses(*module, "globaldce");
  code = runtime::loadObject(host.emitObject(*module));
  for (Kernel &kernel : kernels)
    kernel.entry = reinterpret_cast<decltype(kernel.entry)>(code->addressOf((kEntryPrefix + kernel.name).str()));
}

} // namespace tile::sim::metal
