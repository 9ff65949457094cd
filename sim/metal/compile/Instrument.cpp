#include "sim/metal/compile/Instrument.h"

#include "sim/metal/compile/Rules.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

#include <fmt/core.h>

namespace tile::sim::metal {
namespace {

using namespace llvm;

class Instrumenter {
public:
  Instrumenter(Program &program, Kernel &kernel, Function &function)
      : program(program), kernel(kernel), function(function), layout(function.getDataLayout()),
        b(function.getContext()) {}

  void run() {
    placeVariables();
    for (Instruction *instruction : to_vector(make_pointer_range(instructions(function)))) {
      b.SetInsertPoint(instruction);
      line = lineOf(*instruction);
      visit(instruction);
    }
    for (auto [number, variable] : enumerate(variables))
      variable->replaceAllUsesWith(
          addressOf(&program.threadgroupMemory->bytes[kernel.variables[number].offset], variable->getType()));
  }

private:
  Constant *addressOf(const void *address, Type *pointer) {
    return ConstantExpr::getIntToPtr(b.getInt64(reinterpret_cast<uintptr_t>(address)), pointer);
  }

  bool isUsedHere(const Value *value) const {
    return any_of(value->users(), [&](const User *user) {
      auto *instruction = dyn_cast<Instruction>(user);
      return instruction ? instruction->getFunction() == &function : isUsedHere(user);
    });
  }

  void placeVariables() {
    size_t end = 0;
    for (GlobalVariable &variable : function.getParent()->globals()) {
      if (spaceOf(variable.getType()) != Space::Threadgroup || !isUsedHere(&variable))
        continue;
      size_t offset = alignTo(end, variable.getAlign().valueOrOne());
      end = offset + layout.getTypeAllocSize(variable.getValueType());
      variables.push_back(&variable);
      kernel.variables.push_back({offset, end - offset});
    }
    if (end > kThreadgroupBytes)
      refuse(program, 0,
             fmt::format("'{}' has {} bytes of threadgroup memory, but Metal allows 32768", kernel.name, end));
  }

  void visit(Instruction *instruction) {
    auto sizeOf = [&](Value *value) { return layout.getTypeStoreSize(value->getType()).getFixedValue(); };
    if (auto *load = dyn_cast<LoadInst>(instruction)) {
      check(load->getPointerOperand(), Effect::Read, sizeOf(load), load->getAlign());
    } else if (auto *store = dyn_cast<StoreInst>(instruction)) {
      check(store->getPointerOperand(), Effect::Write, sizeOf(store->getValueOperand()), store->getAlign());
    } else if (auto *atomic = dyn_cast<AtomicRMWInst>(instruction)) {
      check(atomic->getPointerOperand(), Effect::Atomic, sizeOf(atomic), atomic->getAlign());
    } else if (auto *swap = dyn_cast<AtomicCmpXchgInst>(instruction)) {
      check(swap->getPointerOperand(), Effect::Atomic, sizeOf(swap->getNewValOperand()), swap->getAlign());
    } else if (auto *block = dyn_cast<MemIntrinsic>(instruction)) {
      auto *length = dyn_cast<ConstantInt>(block->getLength());
      if (!length)
        refuse(program, line, "MSL has no copies of a variable length");
      if (auto *copy = dyn_cast<MemTransferInst>(block))
        check(copy->getRawSource(), Effect::Read, length->getZExtValue(), copy->getSourceAlign().valueOrOne());
      check(block->getRawDest(), Effect::Write, length->getZExtValue(), block->getDestAlign().valueOrOne());
    } else if (auto *call = dyn_cast<CallInst>(instruction); call && !isa<IntrinsicInst>(call)) {
      link(call);
    }
  }

  Value *addSite(Site site) {
    site.line = line;
    program.sites.push_back(site);
    return b.getInt32(program.sites.size() - 1);
  }

  void link(CallInst *call) {
    Function *callee = call->getCalledFunction();
    Hook hook = callee ? hookNamed(callee->getName()) : Hook();
    if (!hook.function)
      refuse(program, line, "this calls a function that is recursive, or has no body");
    if (hook.takesSite)
      call->setArgOperand(0, addSite({}));
    call->setCalledOperand(addressOf(hook.function, b.getPtrTy()));
  }

  void check(Value *pointer, Effect effect, uint64_t bytes, Align alignment) {
    Value *origin = getUnderlyingObject(pointer, /*MaxLookup=*/0);
    // Only a method's `this` has no space by now, and it was made from a pointer that had one.
    std::optional<Space> space = spaceOf(origin->getType());
    if (!space)
      refuse(program, line, "a pointer or a reference must name its address space");
    Site site{0, *space, effect, static_cast<uint32_t>(bytes), static_cast<uint32_t>(alignment.value())};
    Value *address = b.CreatePtrToInt(pointer, b.getInt64Ty());
    if (auto *argument = dyn_cast<llvm::Argument>(origin)) {
      site.origin = argument->getArgNo();
    } else if (auto *own = dyn_cast<AllocaInst>(origin)) {
      site.origin = static_cast<int64_t>(own->getAllocationSize(layout)->getFixedValue());
      address = b.CreateSub(address, b.CreatePtrToInt(own, b.getInt64Ty()));
    } else if (auto *found = find(variables, origin); found != variables.end()) {
      site.origin = found - variables.begin();
    } else if (space == Space::Thread || space == Space::Constant) {
      return; // A table of the program's own, or one of several variables.
    }
    if (space == Space::Device)
      for (auto [number, parameter] : enumerate(kernel.parameters))
        if (site.origin < 0 || site.origin == static_cast<int64_t>(number)) {
          parameter.isRead |= effect == Effect::Read;
          parameter.isWritten |= effect == Effect::Write;
        }
    auto *type = FunctionType::get(b.getVoidTy(), {b.getInt32Ty(), b.getInt64Ty()}, false);
    b.CreateCall(type, addressOf(hookNamed("__tile_access").function, b.getPtrTy()), {addSite(site), address});
  }

  Program &program;
  Kernel &kernel;
  Function &function;
  const DataLayout &layout;
  IRBuilder<> b;
  SmallVector<GlobalVariable *> variables;
  int line = 0;
};

} // namespace

void instrument(Program &program, Kernel &kernel, llvm::Function &function) {
  Instrumenter(program, kernel, function).run();
}

} // namespace tile::sim::metal
