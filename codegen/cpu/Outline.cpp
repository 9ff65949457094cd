#include "codegen/cpu/Outline.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include <fmt/core.h>

namespace tilec::cpu {
namespace {

using namespace mlir;

/// In operations.
constexpr int64_t kLongestFunction = 6000, kShortestNest = 40;
/// How many steps back a value from outside is computed again in the nest. Values that are passed instead all stay
/// alive in the caller, whose register allocation then grows with the square too.
constexpr int kDeepestCopy = 8;

int64_t lengthOf(Operation *root) {
  int64_t length = 0;
  root->walk([&](Operation *) { ++length; });
  return length;
}

class Outliner {
public:
  Outliner(LLVM::LLVMFuncOp caller, Operation *nest) : caller(caller), nest(nest), b(nest->getLoc(), caller) {}

  void run(const Twine &name) {
    auto typeOf = [&] {
      return LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                         llvm::to_vector(ValueRange(arguments).getTypes()));
    };
    callee = LLVM::LLVMFuncOp::create(b, name.str(), typeOf(), LLVM::Linkage::Internal);
    callee.setNoUnwind(true);
    b.setInsertionPointToStart(callee.addEntryBlock(b));
    llvm::SetVector<Value> used(llvm::from_range, nest->getOperands());
    getUsedValuesDefinedAbove(nest->getRegions(), used);
    for (Value value : used)
      bringIn(value, kDeepestCopy);
    b.clone(*nest, mapping);
    LLVM::ReturnOp::create(b, ValueRange());

    callee.setFunctionType(typeOf());
    for (auto [number, value] : llvm::enumerate(arguments))
      if (auto own = dyn_cast<BlockArgument>(value); own && own.getOwner() == &caller.front())
        callee.setArgAttrs(number, caller.getArgAttrDict(own.getArgNumber()));
    b.setInsertionPoint(nest);
    LLVM::CallOp::create(b, callee, arguments);
    nest->erase();
  }

private:
  void bringIn(Value value, int depth) {
    if (mapping.contains(value))
      return;
    // A pointer that is passed must be the caller's own, which is known to alias nothing.
    Operation *op = value.getDefiningOp();
    if (op && op->getNumRegions() == 0 && isPure(op) &&
        (depth > 0 || op->getNumOperands() == 0 || isa<LLVM::LLVMPointerType>(value.getType()))) {
      for (Value operand : op->getOperands())
        bringIn(operand, depth - 1);
      b.clone(*op, mapping);
    } else {
      arguments.push_back(value);
      mapping.map(value, callee.front().addArgument(value.getType(), b.getLoc()));
    }
  }

  LLVM::LLVMFuncOp caller, callee;
  Operation *nest;
  ImplicitLocOpBuilder b;
  IRMapping mapping;
  SmallVector<Value> arguments;
};

} // namespace

void outlineNests(LLVM::LLVMFuncOp function) {
  if (lengthOf(function) <= kLongestFunction)
    return;
  SmallVector<Operation *> nests;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->getNumRegions() == 0 || op->getNumResults() > 0)
      return WalkResult::advance();
    int64_t length = lengthOf(op);
    if (length > kLongestFunction)
      return WalkResult::advance();
    if (length >= kShortestNest)
      nests.push_back(op);
    return WalkResult::skip();
  });
  for (auto [number, nest] : llvm::enumerate(nests))
    Outliner(function, nest).run(fmt::format("{}_nest{}", function.getName(), number));
}

} // namespace tilec::cpu
