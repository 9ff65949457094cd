#include "codegen/common/emitc/Expressions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <fmt/core.h>

#include <charconv>

namespace tilec::cxx {

namespace {

std::string nameOf(const Language &language, Type type, Sign sign) {
  if (isa<FloatType>(type))
    return nameOfFloat(type).str();
  const auto &names = sign == Sign::Unsigned ? language.unsignedTypes : language.signedTypes;
  return names[llvm::Log2_32(type.getIntOrFloatBitWidth() / 8)].str();
}

std::string spell(const Language &language, FloatAttr constant) {
  APFloat value = constant.getValue();
  Type type = constant.getType();
  if (value.isDenormal() || (value.isNaN() && !type.isF32()))
    return fmt::format("{0}<{1}>(({2}){3:#x})", language.bitcast, nameOfFloat(type),
                       language.unsignedTypes[type.isF32() ? 2 : 1], value.bitcastToAPInt().getZExtValue());
  std::array<char, 32> digits{};
  std::string text(
      digits.data(),
      std::to_chars(digits.data(), digits.data() + digits.size(), static_cast<float>(constant.getValueAsDouble())).ptr);
  if (value.isFinite())
    text += text.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  else
    text = value.isNaN() ? language.nan.str() : (value.isNegative() ? "-" : "") + language.infinity.str();
  return type.isF32() ? text : fmt::format("({}){}", nameOfFloat(type), text);
}

std::string spell(const Language &language, IntegerAttr constant, Sign sign) {
  APInt value = constant.getValue();
  unsigned width = value.getBitWidth();
  if (width == 1)
    return value.isZero() ? "false" : "true";
  std::string digits = llvm::toString(value, 10, sign == Sign::Signed), suffix = width == 64 ? "l" : "";
  if (width < 32)
    return fmt::format("({}){}", nameOf(language, constant.getType(), sign), digits);
  if (sign == Sign::Unsigned)
    return fmt::format("{}u{}", digits, suffix);
  // A literal has no sign, and the least integer has no positive.
  return value.isMinSignedValue() ? fmt::format("({}{} - 1)", llvm::toString(value + 1, 10, true), suffix)
                                  : digits + suffix;
}

bool isConstant(Value value) { return value.getDefiningOp<arith::ConstantOp>() != nullptr; }

} // namespace

Type Expressions::typeOf(Type type, Sign sign) const {
  return !type.isIntOrFloat() || type.isInteger(1) ? type : namedType(type.getContext(), nameOf(language, type, sign));
}

void Expressions::bind(Value value, Value place, Sign sign) { places[value] = {place, sign}; }

Expressions::Term Expressions::close(function_ref<Term()> build, bool ownVariable) {
  auto body = std::make_unique<Block>();
  inner.setLoc(b.getLoc());
  inner.setInsertionPointToEnd(body.get());
  imports.clear();
  Term root = build();
  auto operands = llvm::to_vector(llvm::make_first_range(imports));
  if (body->empty())
    return {operands.front(), root.sign};
  emitc::YieldOp::create(inner, root.value);
  auto expression = emitc::ExpressionOp::create(b, root.value.getType(), operands, ownVariable);
  expression.getRegion().push_back(body.release());
  return {expression, root.sign};
}

Value Expressions::use(Value value, Sign sign) {
  return close([&] { return Term{term(value, sign), sign}; }, /*ownVariable=*/false).value;
}

Value Expressions::keep(Value value) {
  return close([&] { return Term{term(value, Sign::Unsigned)}; }, /*ownVariable=*/true).value;
}

void Expressions::define(Value value) {
  Term place = close([&] { return term(value); }, /*ownVariable=*/true);
  places[value] = place;
}

Value Expressions::import(Value outer) {
  Value &argument = imports[outer];
  if (!argument)
    argument = inner.getBlock()->addArgument(outer.getType(), b.getLoc());
  auto variable = dyn_cast<emitc::LValueType>(outer.getType());
  return variable ? emitc::LoadOp::create(inner, variable.getValueType(), argument).getResult() : argument;
}

Value Expressions::text(Type type, StringRef spelling) {
  // EmitC writes an expression into its statement only if no op comes between them.
  auto top = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), b.getBlock());
  return import(named(top, type, spelling));
}

Expressions::Term Expressions::term(Value value) {
  if (auto found = places.find(value); found != places.end())
    return {import(found->second.value), found->second.sign};
  return isConstant(value) ? Term{term(value, Sign::Unsigned)} : compute(value.getDefiningOp());
}

Value Expressions::term(Value value, Sign sign) {
  Type type = typeOf(value.getType(), sign);
  if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
    auto real = dyn_cast<FloatAttr>(constant.getValue());
    return text(type,
                real ? spell(language, real) : spell(language, mlir::cast<IntegerAttr>(constant.getValue()), sign));
  }
  return cast(term(value).value, type);
}

Value Expressions::besideOperator(Value value, Sign sign) {
  APInt constant;
  if (!matchPattern(value, m_ConstantInt(&constant)) || constant.getBitWidth() == 1)
    return term(value, sign);
  // An `int` beside a wider or unsigned operand is extended by its sign.
  int64_t number = sign == Sign::Unsigned && constant.getBitWidth() < 32 ? static_cast<int64_t>(constant.getZExtValue())
                                                                         : constant.getSExtValue();
  return number > INT32_MIN && number <= INT32_MAX ? text(typeOf(value.getType(), sign), std::to_string(number))
                                                   : term(value, sign);
}

Value Expressions::cast(Value value, Type type) {
  return value.getType() == type ? value : emitc::CastOp::create(inner, type, value).getResult();
}

Value Expressions::callOf(const Twine &function, ValueRange operands, Type result) {
  return call(inner, function, operands, result);
}

Value Expressions::callWithSign(const Twine &function, Operation *op, Sign sign) {
  return callOf(function, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return term(operand, sign); }),
                typeOf(op->getResult(0).getType(), sign));
}

template <typename Operator> Expressions::Term Expressions::infix(Operation *op, Sign sign, bool canOverflow) {
  Type type = typeOf(op->getResult(0).getType(), sign), promoted = namedType(b.getContext(), "promoted");
  bool isNarrow = op->getResult(0).getType().getIntOrFloatBitWidth() < 32;
  Value lhs = term(op->getOperand(0), sign), rhs = besideOperator(op->getOperand(1), sign);
  if (isNarrow && canOverflow)
    lhs = cast(lhs, typeOf(b.getI32Type()));
  return {cast(Operator::create(inner, isNarrow ? promoted : type, lhs, rhs), type), sign};
}

std::optional<Expressions::Term> Expressions::computeInteger(Operation *op) {
  constexpr Sign kUnsigned = Sign::Unsigned, kSigned = Sign::Signed;
  return llvm::TypeSwitch<Operation *, std::optional<Term>>(op)
      .Case([&](arith::AddIOp) { return infix<emitc::AddOp>(op, kUnsigned); })
      .Case([&](arith::SubIOp) { return infix<emitc::SubOp>(op, kUnsigned); })
      .Case([&](arith::MulIOp) { return infix<emitc::MulOp>(op, kUnsigned, /*canOverflow=*/true); })
      .Case([&](arith::DivSIOp) { return infix<emitc::DivOp>(op, kSigned); })
      .Case([&](arith::DivUIOp) { return infix<emitc::DivOp>(op, kUnsigned); })
      .Case([&](arith::RemSIOp) { return infix<emitc::RemOp>(op, kSigned); })
      .Case([&](arith::RemUIOp) { return infix<emitc::RemOp>(op, kUnsigned); })
      .Case([&](arith::AndIOp) { return infix<emitc::BitwiseAndOp>(op, kUnsigned); })
      .Case([&](arith::OrIOp) { return infix<emitc::BitwiseOrOp>(op, kUnsigned); })
      .Case([&](arith::XOrIOp) { return infix<emitc::BitwiseXorOp>(op, kUnsigned); })
      .Case([&](arith::ShLIOp) { return infix<emitc::BitwiseLeftShiftOp>(op, kUnsigned); })
      .Case([&](arith::ShRUIOp) { return infix<emitc::BitwiseRightShiftOp>(op, kUnsigned); })
      .Case([&](arith::ShRSIOp) { return infix<emitc::BitwiseRightShiftOp>(op, kSigned); })
      .Case([&](arith::MinSIOp) { return Term{callWithSign("tile_min", op, kSigned), kSigned}; })
      .Case([&](arith::MaxSIOp) { return Term{callWithSign("tile_max", op, kSigned), kSigned}; })
      .Case([&](arith::MinUIOp) { return Term{callWithSign("tile_min", op)}; })
      .Case([&](arith::MaxUIOp) { return Term{callWithSign("tile_max", op)}; })
      .Case([&](math::CountLeadingZerosOp) { return Term{callWithSign("tile_clz", op)}; })
      .Default(std::nullopt);
}

std::optional<Expressions::Term> Expressions::computeBoolean(Operation *op) {
  if (auto integers = dyn_cast<arith::CmpIOp>(op))
    return compare(integers);
  if (auto floats = dyn_cast<arith::CmpFOp>(op))
    return compare(floats);
  if (!isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op))
    return std::nullopt;
  Type type = b.getI1Type();
  Value lhs = term(op->getOperand(0)).value;
  if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return Term{emitc::LogicalNotOp::create(inner, type, lhs)};
  Value rhs = term(op->getOperand(1)).value;
  if (isa<arith::XOrIOp>(op))
    return Term{emitc::CmpOp::create(inner, type, emitc::CmpPredicate::ne, lhs, rhs)};
  return isa<arith::AndIOp>(op) ? Term{emitc::LogicalAndOp::create(inner, type, lhs, rhs)}
                                : Term{emitc::LogicalOrOp::create(inner, type, lhs, rhs)};
}

Expressions::Term Expressions::compare(arith::CmpIOp op) {
  using enum emitc::CmpPredicate;
  // In the order of arith's: equalities, signed and unsigned.
  static constexpr std::array predicates{eq, ne, lt, le, gt, ge, lt, le, gt, ge};
  auto number = static_cast<size_t>(op.getPredicate());
  if (op.getLhs().getType().isInteger(1) && number >= 2 && number < 6)
    unsupported = op;
  Term lhs = term(op.getLhs());
  Sign sign = number < 2 ? lhs.sign : number < 6 ? Sign::Signed : Sign::Unsigned;
  Value left = cast(lhs.value, typeOf(op.getLhs().getType(), sign));
  return {emitc::CmpOp::create(inner, b.getI1Type(), predicates[number], left, besideOperator(op.getRhs(), sign))};
}

Expressions::Term Expressions::compare(arith::CmpFOp op) {
  using enum arith::CmpFPredicate;
  static constexpr std::array inOrderOfEmitC{OEQ, UNE, OLT, OLE, OGT, OGE};
  const auto *found = llvm::find(inOrderOfEmitC, op.getPredicate());
  if (found == inOrderOfEmitC.end())
    unsupported = op;
  Value lhs = term(op.getLhs()).value;
  if (op.getPredicate() == UNE && op.getLhs() == op.getRhs())
    return {callOf(language.isNan, lhs, b.getI1Type())};
  return {emitc::CmpOp::create(inner, b.getI1Type(), static_cast<emitc::CmpPredicate>(found - inOrderOfEmitC.begin()),
                               lhs, term(op.getRhs()).value)};
}

std::optional<Expressions::Term> Expressions::computeFloat(Operation *op) {
  if (StringRef function = language.floatFunctionOf(op); !function.empty())
    return Term{callWithSign(function, op)};
  return llvm::TypeSwitch<Operation *, std::optional<Term>>(op)
      .Case([&](arith::AddFOp) { return infix<emitc::AddOp>(op, Sign::Unsigned); })
      .Case([&](arith::SubFOp) { return infix<emitc::SubOp>(op, Sign::Unsigned); })
      .Case([&](arith::MulFOp) { return infix<emitc::MulOp>(op, Sign::Unsigned); })
      .Case([&](arith::DivFOp) { return infix<emitc::DivOp>(op, Sign::Unsigned); })
      .Case([&](arith::NegFOp negate) {
        return Term{emitc::UnaryMinusOp::create(inner, typeOf(negate.getType()), term(negate.getOperand()).value)};
      })
      .Default(std::nullopt);
}

std::optional<Expressions::Term> Expressions::computeCast(Operation *op) {
  if (op->getNumOperands() != 1)
    return std::nullopt;
  Value source = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (isa<arith::BitcastOp>(op))
    return Term{callOf(fmt::format("{}<{}>", language.bitcast, nameOf(language, type, Sign::Unsigned)),
                       term(source).value, typeOf(type))};
  // A bool converts by its truth, not by its last bit or its sign.
  if (type.isInteger(1) || (source.getType().isInteger(1) && isa<arith::ExtSIOp, arith::SIToFPOp>(op)))
    return std::nullopt;
  Sign sign = isa<arith::ExtSIOp, arith::FPToSIOp>(op) ? Sign::Signed : Sign::Unsigned;
  if (isa<arith::ExtSIOp, arith::SIToFPOp>(op))
    return Term{cast(term(source, Sign::Signed), typeOf(type, sign)), sign};
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(op))
    return Term{cast(term(source, Sign::Unsigned), typeOf(type))};
  if (isa<arith::TruncIOp, arith::ExtFOp, arith::TruncFOp, arith::FPToSIOp>(op))
    return Term{cast(term(source).value, typeOf(type, sign)), sign};
  return std::nullopt;
}

Expressions::Term Expressions::compute(Operation *op) {
  Type type = op->getResult(0).getType();
  if (auto name = dyn_cast<emitc::LiteralOp>(op)) {
    Sign sign = type.isInteger(64) ? Sign::Signed : Sign::Unsigned;
    return {text(typeOf(type, sign), name.getValue()), sign};
  }
  if (auto function = dyn_cast<emitc::CallOpaqueOp>(op))
    return {callWithSign(function.getCallee(), op)};
  if (isa<UnrealizedConversionCastOp>(op))
    return {callWithSign(mlir::cast<emitc::OpaqueType>(type).getValue(), op)};
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    Value condition = term(select.getCondition()).value, chosen = term(select.getTrueValue(), Sign::Unsigned);
    return {emitc::ConditionalOp::create(inner, typeOf(type), condition, chosen,
                                         term(select.getFalseValue(), Sign::Unsigned))};
  }
  std::optional<Term> result = computeCast(op);
  if (!result)
    result = type.isInteger(1)        ? computeBoolean(op)
             : isa<IntegerType>(type) ? computeInteger(op)
             : type.isF32()           ? computeFloat(op)
                                      : std::nullopt;
  if (!result)
    unsupported = op;
  return result ? *result : Term{text(b.getI1Type(), "false")};
}

} // namespace tilec::cxx
