// The functions that the special function unit gives, or helps with, inside the bounds of docs/language.md.
#include "codegen/common/Arithmetic.h"
#include "codegen/common/Transcendentals.h"
#include "codegen/nvidia/PtxMachine.h"
#include "codegen/nvidia/Reorder.h"

#include <numbers>

namespace tilec::ptx {
namespace {

/// The error of the unit's logarithm grows with the exponent. Whole powers keep the rule that makes them exact.
bool isSmallFractionalPower(Operation *op) {
  auto binary = dyn_cast<BinaryOp>(op);
  auto full = binary && binary.getKind() == BinaryKind::Pow ? binary.getRhs().getDefiningOp<FullOp>() : nullptr;
  auto exponent = full ? dyn_cast<FloatAttr>(full.getValue()) : nullptr;
  return exponent && !exponent.getValue().isInteger() && std::abs(exponent.getValueAsDouble()) < 4;
}

/// A thread reduces its angles the long way only if one of them is huge.
Fragment sinesOf(ImplicitLocOpBuilder &b, UnaryOp op, ArrayRef<Value> angles) {
  Type element = elementOf(op), f32 = b.getF32Type();
  bool isCosine = op.getKind() == UnaryKind::Cos;
  auto wide = llvm::map_to_vector(angles, [&](Value angle) { return Number(b, emitCast(b, angle, element, f32)); });
  Number largest = wide.front().abs();
  for (Number x : llvm::drop_begin(wide))
    largest = largest.apply<arith::MaximumFOp>(x.abs());
  auto yield = [&](function_ref<Number(Number)> sine) {
    scf::YieldOp::create(b, llvm::map_to_vector(wide, [&](Number x) { return sine(x).get(); }));
  };
  auto branch = scf::IfOp::create(b, SmallVector<Type>(angles.size(), f32), largest < kMostModerateAngle, true);
  b.setInsertionPointToStart(branch.thenBlock());
  yield([&](Number x) { return isCosine ? emitSinOfModerate(x, 1) : emitSinOfModerate(x, 0).unless(x.equals(0), x); });
  b.setInsertionPointToStart(branch.elseBlock());
  yield(isCosine ? emitCosInF32 : emitSinInF32);
  b.setInsertionPointAfter(branch);
  return llvm::map_to_vector<6>(branch.getResults(), [&](Value sine) { return emitCast(b, sine, f32, element); });
}

} // namespace

Fragment PtxMachine::approximate(Operation *op, ArrayRef<Fragment> operands) {
  auto unary = dyn_cast<UnaryOp>(op);
  if (unary && (unary.getKind() == UnaryKind::Sin || unary.getKind() == UnaryKind::Cos))
    return sinesOf(b, unary, operands[0]);
  if (unary ? !llvm::is_contained({UnaryKind::Exp, UnaryKind::Exp2, UnaryKind::Log, UnaryKind::Sigmoid, UnaryKind::Tanh,
                                   UnaryKind::Erf, UnaryKind::Rsqrt},
                                  unary.getKind())
            : !isSmallFractionalPower(op))
    return {};
  Type element = elementOf(op->getResult(0)), f32 = b.getF32Type();
  auto instruction = [&](const Twine &name, ValueRange sources) {
    return Number(b, evaluate(name + (sources.size() == 1 ? ".f32 $0, $1;" : ".f32 $0, $1, $2;"), sources, f32)[0]);
  };
  auto apply = [&](StringRef name, Number x) {
    Number result = instruction(name + ".approx.ftz", x.get());
    result.get().getDefiningOp()->setAttr(kSpecialFunctionAttr, b.getUnitAttr());
    return result;
  };
  // x P(x^2) / Q(x^2), fitted to 20 bits as far as 3.6, where the function is that near to 1.
  auto erf = [&](Number x) {
    auto limit = [&](StringRef how, Number value, double bound) {
      return instruction(how + ".NaN", {value.get(), value.like(bound).get()});
    };
    Number square = limit("min", x * x, 3.6 * 3.6);
    Number above =
        polynomial(square, {1.12838023, 0.134104459, 0.0404744699, 0.000329570022, 1.57867904e-05, -3.56571889e-07});
    Number below = polynomial(square, {1, 0.45220345, 0.0865116003, 0.00786381107});
    return limit("max", limit("min", x * above * apply("rcp", below), 1), -1);
  };
  auto function = [&](Number x) {
    switch (unary.getKind()) {
    case UnaryKind::Sigmoid:
      return apply("rcp", apply("ex2", x * -std::numbers::log2e) + 1.0);
    case UnaryKind::Tanh: // The hardware's own keeps only 11 bits. Near zero the formula cancels.
      return apply("rcp", apply("ex2", x * (2 * std::numbers::log2e)) + 1.0).fma(-2.0, 1.0).unless(x.abs() < 0.011, x);
    case UnaryKind::Rsqrt:
      return instruction("rsqrt.approx", x.get());
    case UnaryKind::Log:
      return instruction("lg2.approx", x.get()) * std::numbers::ln2;
    case UnaryKind::Erf:
      return erf(x);
    default:
      return apply("ex2", unary.getKind() == UnaryKind::Exp ? x * std::numbers::log2e : x);
    }
  };
  Fragment result;
  for (auto [index, source] : llvm::enumerate(operands[0])) {
    Number x(b, emitCast(b, source, element, f32));
    x = unary ? function(x) : emitFractionalPow(x, Number(b, emitCast(b, operands[1][index], element, f32)), apply);
    result.push_back(emitCast(b, x, f32, element));
  }
  return result;
}

} // namespace tilec::ptx
