// The operations on elements that PTX has quicker instructions for than the shared rules would find.
#include "codegen/common/Arithmetic.h"
#include "codegen/gpu/Roles.h"
#include "codegen/gpu/ScaleWeights.h"
#include "codegen/nvidia/PtxMachine.h"
#include "codegen/nvidia/Reorder.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"

#include <fmt/core.h>

namespace tilec::ptx {
namespace {

/// Each value once. If any repeats, as block scales do, those that were loaded together become neighbours.
Fragment distinctOf(ArrayRef<Value> values) {
  llvm::SetVector<Value> distinct(llvm::from_range, values);
  if (distinct.size() == values.size())
    return Fragment(values);
  llvm::MapVector<Value, Fragment> byWord;
  for (Value value : distinct)
    byWord[originOf(value).first].push_back(value);
  Fragment ordered;
  for (const auto &entry : byWord)
    ordered.append(entry.second);
  return ordered;
}

/// Of 16-bit floats, two at a time. Nothing for any other type.
Fragment clearSigns(ImplicitLocOpBuilder &b, ArrayRef<Value> values, Type element) {
  if (storageBits(element) != 16 || values.size() % 2 != 0)
    return {};
  SmallVector<Value> words;
  for (Value word : pack(b, values, element))
    words.push_back(Number(b, word) & 0x7FFF7FFF);
  return unpack(b, words, element, std::ssize(values));
}

/// The four bits that an `i8` is made of, if those hold its value plus 8; or null. A program reads them as `i4`, widens
/// that, and flips the sign.
Value biasedNibbleOf(Value value) {
  Value widened;
  APInt flipped, up, down;
  auto shifted = m_Op<arith::ShLIOp>(matchers::m_Any(&widened), m_ConstantInt(&up));
  auto extended = m_Op<arith::TruncIOp>(m_Op<arith::ShRSIOp>(shifted, m_ConstantInt(&down)));
  if (!matchPattern(value, m_Op<arith::XOrIOp>(extended, m_ConstantInt(&flipped))) || flipped.getSExtValue() != -8 ||
      up != 28 || down != 28)
    return nullptr;
  auto extension = widened.getDefiningOp<arith::ExtSIOp>();
  auto masked = extension ? extension.getIn().getDefiningOp<arith::AndIOp>() : nullptr;
  return masked && matchPattern(masked.getRhs(), m_ConstantInt(&flipped)) && flipped == 15 ? masked : Value();
}

} // namespace

Value PtxMachine::decodeScales(Value codes, bool takesBias) {
  if (takesBias)
    return evaluate("{\n.reg .b32 powers;\nprmt.b32 powers, $1, 0, 0x4140;\nmad.lo.u32 $0, powers, 128, 0x3F003F00;\n}",
                    Number(b, codes).resize(32, false).get(), b.getI32Type())[0];
  // Code 0 is subnormal rather than zero. Code 255 starts as infinity, and infinity times zero is NaN.
  return evaluate("{\n.reg .b32 powers, least, zero;\nmov.b32 least, 0x00400040;\nmov.b32 zero, 0;\n"
                  "prmt.b32 powers, $1, 0, 0x4140;\nmul.lo.u32 powers, powers, 128;\n"
                  "max.bf16x2 powers, powers, least;\nfma.rn.bf16x2 $0, powers, zero, powers;\n}",
                  Number(b, codes).resize(32, false).get(), b.getI32Type())[0];
}

Value PtxMachine::applyToPair(StringRef name, Type element, Value lhs, Value rhs) {
  Value result = emitOnPair(name, element, lhs, rhs);
  pairOperands[result] = {lhs, rhs};
  return result;
}

Value PtxMachine::emitOnPair(StringRef name, Type element, Value lhs, Value rhs) {
  if (element.isBF16() && !chip.addsBf16) {
    // Adding -0 changes nothing, not even the sign of a zero.
    auto twice = [&](uint32_t half) -> Value { return i32(static_cast<int32_t>(half * 0x10001)); };
    std::array<Value, 3> operands = name == "mul" ? std::array{lhs, rhs, twice(0x8000)}
                                                  : std::array{rhs, twice(name == "sub" ? 0xBF80 : 0x3F80), lhs};
    return evaluate("fma.rn.bf16x2 $0, $1, $2, $3;", operands, b.getI32Type())[0];
  }
  return evaluate(name + (element.isF16() ? ".rn.f16x2" : ".rn.bf16x2") + " $0, $1, $2;", {lhs, rhs},
                  b.getI32Type())[0];
}

Value PtxMachine::decodeNibbles(ArrayRef<Value> pair, Type from, Type to, bool isBiased, bool keepsBias) {
  auto twice = [&](int64_t half) { return i32(static_cast<int32_t>(half * 0x10001)); };
  // As PTX, or LLVM would take the products apart into shifts, which have half as many units to run on.
  auto times = [&](Value value, int64_t factor) {
    return Number(b, evaluate(fmt::format("mul.lo.u32 $0, $1, {0};", factor), value, b.getI32Type())[0]);
  };
  // Each half of `spread` has a code, from this bit.
  int64_t place = 0;
  auto [word, first] = originOf(pair[0]);
  auto isFollowedAt = [&](int64_t distance) {
    return word.getType().isInteger(32) && originOf(pair[1]) == std::pair(word, first + distance);
  };
  Value spread;
  if (isFollowedAt(16)) {
    // Two neighbours can share a shift, if a product is to move them anyway.
    place = isa<IntegerType>(from) ? 0 : first % 8;
    spread = Number(b, word) >> (first - place);
  } else if (first % 8 == 0 && isFollowedAt(4)) {
    // A copy of the byte goes 12 bits up. `dp2a` also takes the byte from its word.
    spread = evaluate(fmt::format("dp2a.{}.u32.u32 $0, $1, $2, 0;", first < 16 ? "lo" : "hi"),
                      {i32(0x1001 << first % 16 * 2), word}, b.getI32Type())[0];
  } else {
    spread = times(Number(b, pack(b, pair, from)[0]).resize(32, false), 0x1001);
  }
  Number codes = Number(b, spread) & twice(15 << place);
  if (isa<IntegerType>(from)) {
    // Under this exponent the last bit counts 1. Flipping the sign bit adds 8.
    Number offset = twice(to.isF16() ? 0x6408 : 0x4308);
    Value biased =
        evaluate("lop3.b32 $0, $1, 0x000F000F, $2, 0x6A;", {spread, (isBiased ? offset ^ twice(8) : offset).get()},
                 b.getI32Type())[0]; // a & b ^ c
    return applyToPair("sub", to, biased, offset);
  }
  // With its sign and its magnitude where the wider type has them, a code is only off by the difference in bias.
  int64_t shift = to.isF16() ? 9 : 6;
  if (to.isF16())
    codes =
        (times(codes, 1 << (shift - place)) & twice(7 << shift)) | (times(codes, 1 << (12 - place)) & twice(0x8000));
  else
    codes = times(codes, ((1 << shift) + (1 << 12)) >> place) & twice(0x8000 | 7 << shift);
  return keepsBias ? codes.get() : applyToPair("mul", to, codes, twice(to.isF16() ? 0x7400 : 0x7E80));
}

/// The code stays where it is in its word, under an exponent at which its last bit counts 1.
Value PtxMachine::widenNibble(Value code, bool isBiased) {
  constexpr int64_t mantissaBits = 23, highestPlace = 16;
  auto [origin, place] = originOf(code);
  Number word = Number(b, origin).resize(32, /*isSigned=*/false);
  if (place > highestPlace) {
    word = word >> highestPlace;
    place -= highestPlace;
  }
  int64_t zero = (127 + mantissaBits - place) << mantissaBits, eight = zero | 8 << place;
  Value biased = evaluate(fmt::format("lop3.b32 $0, $1, {0}, $2, 0x6A;", 15 << place),
                          {word, i32(isBiased ? zero : eight)}, b.getI32Type())[0]; // a & b ^ c
  return Number(b, biased).asF32() - i32(eight).asF32();
}

Fragment PtxMachine::nativeBinary(BinaryOp op, ArrayRef<Value> lhs, ArrayRef<Value> rhs) {
  Type element = elementOf(op);
  if (storageBits(element) != 16 || lhs.size() % 2 != 0 ||
      !llvm::is_contained({BinaryKind::Add, BinaryKind::Sub, BinaryKind::Mul}, op.getKind()))
    return {};
  // Such a code was decoded by taking a constant from it, to which the other can be added exactly.
  bool isOfNibbles = op->hasAttr(kOfCodesAttr);
  auto product = op.getLhs().getDefiningOp<BinaryOp>();
  bool fuses =
      op.getKind() == BinaryKind::Add && op->hasAttr(kFusesAttr) && product && product.getKind() == BinaryKind::Mul;
  SmallVector<Value> words;
  for (auto [left, right] : llvm::zip(pack(b, lhs, element), pack(b, rhs, element))) {
    auto [first, second] = pairOperands.lookup(left);
    if (first && isOfNibbles)
      words.push_back(emitOnPair("sub", element, first, emitOnPair("add", element, second, right)));
    else if (first && fuses)
      words.push_back(evaluate(fmt::format("fma.rn.{}x2 $0, $1, $2, $3;", element.isF16() ? "f16" : "bf16"),
                               {first, second, right}, b.getI32Type())[0]);
    else
      words.push_back(applyToPair(stringifyBinaryKind(op.getKind()), element, left, right));
  }
  return unpack(b, words, element, std::ssize(lhs));
}

Fragment PtxMachine::nativeCast(CastOp op, ArrayRef<Value> source) {
  Type from = elementOf(op.getSource()), to = elementOf(op), f32 = b.getF32Type();
  auto nameOf = [&](Type type) -> const char * {
    if (!chip.convertsFp8)
      return nullptr;
    return isa<Float8E4M3FNType>(type) ? "e4m3x2" : isa<Float8E5M2Type>(type) ? "e5m2x2" : nullptr;
  };
  auto isWideFloat = [](Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() >= 16; };
  bool roundsWide = op.getRounding() == Rounding::NearestEven && isWideFloat(from);
  bool isBiasInScale = op->hasAttr(kBiasInScaleAttr);
  Fragment result;
  for (size_t i = 0; i < source.size(); i += 2) {
    std::array<Value, 2> pair{source[i], source[std::min(i + 1, source.size() - 1)]};
    if (isa<Float8E8M0FNUType>(from) && to.isBF16()) {
      result.append(unpack(b, decodeScales(pack(b, pair, from)[0], isBiasInScale), to, 2));
    } else if (chip.convertsFp4 && isa<Float4E2M1FNType>(from) && to.isF16()) {
      auto halves = evaluate("{\n.reg .b8 codes, rest;\nmov.b16 {codes, rest}, $1;\ncvt.rn.f16x2.e2m1x2 $0, codes;\n}",
                             pack(b, pair, from), b.getI32Type());
      result.append(unpack(b, halves, to, 2));
    } else if (chip.convertsFp4 && roundsWide && isa<Float4E2M1FNType>(to)) {
      auto codes = evaluate("{\n.reg .b8 codes;\ncvt.rn.satfinite.e2m1x2.f32 codes, $1, $2;\ncvt.u16.u8 $0, codes;\n}",
                            {emitCast(b, pair[1], from, f32), emitCast(b, pair[0], from, f32)}, b.getI16Type());
      result.append(unpack(b, codes, to, 2));
    } else if (storageBits(from) == 4 && storageBits(to) == 16) {
      result.append(unpack(b, decodeNibbles(pair, from, to, /*isBiased=*/false, isBiasInScale), to, 2));
    } else if (std::array codes{biasedNibbleOf(pair[0]), biasedNibbleOf(pair[1])};
               from.isSignlessInteger(8) && isWideFloat(to) && codes[0] && codes[1]) {
      if (to.isF32())
        result.append({widenNibble(codes[0], /*isBiased=*/true), widenNibble(codes[1], /*isBiased=*/true)});
      else
        result.append(unpack(b, decodeNibbles(codes, b.getI4Type(), to, /*isBiased=*/true), to, 2));
    } else if (from.isSignlessInteger(4) && to.isF32()) {
      result.append({widenNibble(pair[0], /*isBiased=*/false), widenNibble(pair[1], /*isBiased=*/false)});
    } else if (nameOf(from) && isWideFloat(to)) {
      auto halves =
          evaluate(fmt::format("cvt.rn.f16x2.{0} $0, $1;", nameOf(from)), pack(b, pair, from), b.getI32Type());
      // A pair is kept whole, or LLVM would convert a half again for each use.
      Fragment wide = unpack(b, halves, b.getF16Type(), 2);
      for (Value &half : wide)
        half = emitCast(b, half, b.getF16Type(), to);
      if (to.isBF16())
        wide = unpack(b, evaluate("mov.b32 $0, $1;", pack(b, wide, to), b.getI32Type()), to, 2);
      result.append(wide);
    } else if (roundsWide && from.isF32() && isWideFloat(to) && storageBits(to) == 16 && source.size() > 1) {
      // LLVM pairs these only within a block, and the assembler takes a tenth longer over those that it has not.
      auto halves = evaluate(fmt::format("cvt.rn.{0}x2.f32 $0, $1, $2;", to.isF16() ? "f16" : "bf16"),
                             {pair[1], pair[0]}, b.getI32Type());
      result.append(unpack(b, halves, to, 2));
    } else if (op.getRounding() == Rounding::NearestEven && from.isInteger(32) && to.isF16() &&
               !from.isUnsignedInteger()) {
      // Whatever f32 has to round is beyond f16 anyway.
      auto halves = evaluate("cvt.rn.f16x2.f32 $0, $1, $2;", {Number(b, pair[1]).toF32(), Number(b, pair[0]).toF32()},
                             b.getI32Type());
      result.append(unpack(b, halves, to, 2));
    } else if (roundsWide && nameOf(to)) {
      auto codes = evaluate(fmt::format("cvt.rn.satfinite.{0}.f32 $0, $1, $2;", nameOf(to)),
                            {emitCast(b, pair[1], from, f32), emitCast(b, pair[0], from, f32)}, b.getI16Type());
      result.append(unpack(b, codes, to, 2));
    } else if (roundsWide && (to.isInteger(8) || to.isInteger(32))) {
      // The conversion saturates, and gives 0 for NaN.
      std::string text = fmt::format("cvt.rni.{0}{1}.f32 $0, $1;", to.isUnsignedInteger() ? 'u' : 's', storageBits(to));
      for (Value value : pair)
        result.push_back(
            Number(b, evaluate(text, emitCast(b, value, from, f32), b.getI32Type())[0]).resize(storageBits(to)));
    } else {
      return {};
    }
  }
  result.truncate(source.size());
  return result;
}

Fragment PtxMachine::nativePointwise(Operation *op, ArrayRef<Fragment> operands) {
  auto cast = dyn_cast<CastOp>(op);
  auto unary = dyn_cast<UnaryOp>(op);
  if (cast || (unary && unary.getKind() == UnaryKind::Abs)) {
    Fragment distinct = distinctOf(operands[0]);
    Fragment converted = cast ? nativeCast(cast, distinct) : clearSigns(b, distinct, elementOf(unary));
    if (converted.empty())
      return {};
    IRMapping mapping;
    mapping.map(distinct, converted);
    return llvm::map_to_vector<6>(operands[0], [&](Value each) { return mapping.lookup(each); });
  }
  if (Fragment result = approximate(op, operands); !result.empty())
    return result;
  auto binary = dyn_cast<BinaryOp>(op);
  return binary ? nativeBinary(binary, operands[0], operands[1]) : Fragment();
}

} // namespace tilec::ptx
