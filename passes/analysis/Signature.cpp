#include "passes/analysis/Signature.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/core.h>

namespace tilec {
using tile::core::Expr;
using tile::core::IntegerOp;

namespace {

tile::DType declaredTypeOf(ArgumentOp argument) {
  tile::DType type = *dtypeOf(elementOf(argument));
  return !argument.getAsUnsigned() ? type : type == tile::i4 ? tile::u4 : tile::u32;
}

} // namespace

std::string describeLocation(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  return place ? fmt::format("{}:{}", place.getFilename().str(), place.getLine()) : "";
}

Expr hostExprOf(Value index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  Operation *op = index.getDefiningOp();
  if (isa<SizeOp>(op))
    return Expr::slot(std::count_if(op->getBlock()->begin(), op->getIterator(), llvm::IsaPred<SizeOp>));
  static constexpr std::array divisions{IntegerOp::Div, IntegerOp::Rem, IntegerOp::FloorDiv, IntegerOp::CeilDiv};
  IntegerOp kind = llvm::TypeSwitch<Operation *, IntegerOp>(op)
                       .Case([](arith::AddIOp) { return IntegerOp::Add; })
                       .Case([](arith::SubIOp) { return IntegerOp::Sub; })
                       .Case([](arith::MulIOp) { return IntegerOp::Mul; })
                       .Case([](arith::MinSIOp) { return IntegerOp::Min; })
                       .Case([](DivideOp divide) { return divisions[static_cast<size_t>(divide.getKind())]; })
                       .Default(IntegerOp::Max);
  return Expr::combine(kind, hostExprOf(op->getOperand(0)), hostExprOf(op->getOperand(1)));
}

tile::core::Signature signatureOf(KernelOp kernel) {
  tile::core::Signature signature{.kernel = kernel.getKernelName().str()};
  for (Operation &op : *kernel.getBody()) {
    if (auto size = dyn_cast<SizeOp>(op)) {
      signature.sizes.push_back(size.getSizeName().str());
    } else if (auto scalar = dyn_cast<ScalarOp>(op)) {
      signature.parameters.push_back(
          {scalar.getArgumentName().str(), tile::core::Role::Scalar, *dtypeOf(scalar.getDeclaredType())});
    } else if (auto argument = dyn_cast<ArgumentOp>(op)) {
      auto shape = llvm::map_range(argument.getSizes(), hostExprOf);
      signature.parameters.push_back({argument.getArgumentName().str(),
                                      static_cast<tile::core::Role>(argument.getRole()),
                                      declaredTypeOf(argument),
                                      {shape.begin(), shape.end()},
                                      static_cast<tile::core::Storage>(argument.getStorage())});
    } else if (auto require = dyn_cast<RequireOp>(op)) {
      std::string place = describeLocation(op.getLoc());
      signature.requirements.push_back({hostExprOf(require.getLhs()), hostExprOf(require.getRhs()), require.getAtMost(),
                                        (place.empty() ? "" : place + ": ") + require.getWhat().str()});
    }
  }
  return signature;
}

} // namespace tilec
