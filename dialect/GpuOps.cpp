#include "dialect/Verify.h"

#include "mlir/IR/DialectImplementation.h"

namespace tilec {
namespace {

using Digits = std::vector<Layout::Digit>;

ParseResult parseDigits(AsmParser &parser, StringRef name, int64_t rank, Digits &digits) {
  auto parseDigit = [&]() -> ParseResult {
    auto &[size, axis, stride] = digits.emplace_back();
    if (parser.parseLSquare() || parser.parseInteger(size) || parser.parseComma() || parser.parseInteger(axis) ||
        parser.parseComma() || parser.parseInteger(stride) || parser.parseRSquare())
      return failure();
    if (size < 1 || axis < Layout::kNoAxis || axis >= rank)
      return parser.emitError(parser.getCurrentLocation()) << "a digit needs a positive size, and an axis of the tile";
    return success();
  };
  return failure(parser.parseComma() || parser.parseKeyword(name) ||
                 parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDigit));
}

void printDigits(AsmPrinter &printer, StringRef name, const Digits &digits) {
  printer << ", " << name << " [";
  llvm::interleaveComma(digits, printer, [&](const Layout::Digit &digit) {
    printer << "[" << digit.size << ", " << digit.axis << ", " << digit.stride << "]";
  });
  printer << "]";
}

} // namespace

llvm::hash_code hash_value(const Layout &layout) {
  llvm::hash_code code = llvm::hash_value(layout.rank());
  for (const auto &[size, axis, stride] :
       llvm::concat<const Layout::Digit>(layout.registerDigits(), layout.threadDigits()))
    code = llvm::hash_combine(code, size, axis, stride);
  return code;
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  int64_t rank = 0;
  Digits registers, threads;
  if (parser.parseLess() || parser.parseInteger(rank) || parseDigits(parser, "registers", rank, registers) ||
      parseDigits(parser, "threads", rank, threads) || parser.parseGreater())
    return {};
  return get(parser.getContext(), Layout(rank, registers, threads));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  Layout layout = getLayout();
  printer << "<" << layout.rank();
  printDigits(printer, "registers", layout.registerDigits());
  printDigits(printer, "threads", layout.threadDigits());
  printer << ">";
}

LogicalResult ConvertLayoutOp::verify() {
  return success(succeeded(verifyElement(*this, "the result", elementOf(*this), elementOf(getSource()))) &&
                 succeeded(verifyShape(*this, shapeOf(getSource()))));
}

LogicalResult JoinOp::verify() {
  if (getParts().empty() || shapeOf(getParts()[0]).empty())
    return emitOpError("needs parts that have an axis");
  SmallVector<int64_t> shape(shapeOf(getParts()[0]));
  shape.back() *= getNumOperands();
  return success(succeeded(verifyElement(*this, "the result", elementOf(*this), elementOf(getParts()[0]))) &&
                 succeeded(verifyShape(*this, shape)));
}

LogicalResult TriangleOp::verify() {
  return success(succeeded(verifyElement(*this, "the result", elementOf(*this), IntegerType::get(getContext(), 1))) &&
                 succeeded(verifyCount(*this, "slopes", getSlopes().size(), shapeOf(*this).size())));
}

bool hasLayout(Value tile) { return isa_and_nonnull<LayoutAttr>(tileType(tile).getEncoding()); }

Layout layoutOf(Value tile) { return cast<LayoutAttr>(tileType(tile).getEncoding()).getLayout(); }

RankedTensorType withLayout(RankedTensorType type, const Layout &layout) {
  return type.cloneWithEncoding(LayoutAttr::get(type.getContext(), layout));
}

} // namespace tilec
