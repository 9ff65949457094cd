// The operations on elements that PTX has quicker instructions for than the shared rules would find.
#include "codegen/common/Arithmetic.h"
#include "codegen/ptx/PtxMachine.h"

#include "llvm/Support/FormatVariadic.h"

#include <numbers>

namespace tilec::ptx {
using llvm::formatv;

Value PtxMachine::applyToPair(StringRef name, Type element, Value lhs, Value rhs) {
  return evaluate(name + (element.isF16() ? ".rn.f16x2" : ".rn.bf16x2") + " $0, $1, $2;", {lhs, rhs},
                  b.getI32Type())[0];
}

Value PtxMachine::decodeNibbles(Value byte, Type from, Type to) {
  auto twice = [&](int64_t half) { return i32(static_cast<int32_t>(half * 0x10001)); };
  // As PTX, or LLVM would take the products apart into shifts, which have half as many units to run on.
  auto times = [&](Value value, int64_t factor) {
    return Number(b, evaluate(formatv("mul.lo.u32 $0, $1, {0};", factor), value, b.getI32Type())[0]);
  };
  Number codes = times(Number(b, byte).resize(32, false), 0x1001) & twice(15);
  if (isa<IntegerType>(from)) {
    // Under this exponent the last bit counts 1. Flipping the sign bit adds 8.
    Number offset = twice(to.isF16() ? 0x6408 : 0x4308);
    return applyToPair("sub", to, codes ^ offset, offset);
  }
  // With its sign and its magnitude where the wider type has them, a code is only off by the difference in bias.
  int64_t shift = to.isF16() ? 9 : 6;
  if (to.isF16())
    codes = (times(codes, 1 << shift) & twice(7 << shift)) | (times(codes, 1 << 12) & twice(0x8000));
  else
    codes = times(codes, (1 << shift) + (1 << 12)) & twice(0x8000 | 7 << shift);
  return applyToPair("mul", to, codes, twice(to.isF16() ? 0x7400 : 0x7E80));
}

Fragment PtxMachine::nativeBinary(BinaryOp op, ArrayRef<Value> lhs, ArrayRef<Value> rhs) {
  Type element = elementOf(op);
  if (storageBits(element) != 16 || lhs.size() % 2 != 0 ||
      !llvm::is_contained({BinaryKind::Add, BinaryKind::Sub, BinaryKind::Mul}, op.getKind()))
    return {};
  SmallVector<Value> words;
  for (auto [left, right] : llvm::zip(pack(b, lhs, element), pack(b, rhs, element)))
    words.push_back(applyToPair(stringifyBinaryKind(op.getKind()), element, left, right));
  return unpack(b, words, element, std::ssize(lhs));
}

Fragment PtxMachine::nativeCast(CastOp op, ArrayRef<Value> source) {
  Type from = elementOf(op.getSource()), to = elementOf(op), f32 = b.getF32Type();
  auto nameOf = [](Type type) {
    return isa<Float8E4M3FNType>(type) ? "e4m3x2" : isa<Float8E5M2Type>(type) ? "e5m2x2" : nullptr;
  };
  auto isWideFloat = [](Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() >= 16; };
  Fragment result;
  DenseMap<std::pair<Value, Value>, size_t> converted;
  for (size_t i = 0; i < source.size(); i += 2) {
    std::array<Value, 2> pair{source[i], source[std::min(i + 1, source.size() - 1)]};
    if (auto [known, isNew] = converted.try_emplace({pair[0], pair[1]}, i); !isNew) {
      result.append({result[known->second], result[known->second + 1]});
    } else if (storageBits(from) == 4 && storageBits(to) == 16) {
      result.append(unpack(b, decodeNibbles(pack(b, pair, from)[0], from, to), to, 2));
    } else if (nameOf(from) && isWideFloat(to)) {
      auto halves = evaluate(formatv("cvt.rn.f16x2.{0} $0, $1;", nameOf(from)), pack(b, pair, from), b.getI32Type());
      for (Value half : unpack(b, halves, b.getF16Type(), 2))
        result.push_back(emitCast(b, half, b.getF16Type(), to));
    } else if (op.getRounding() != Rounding::NearestEven || !isWideFloat(from)) {
      return {};
    } else if (nameOf(to)) {
      auto codes = evaluate(formatv("cvt.rn.satfinite.{0}.f32 $0, $1, $2;", nameOf(to)),
                            {emitCast(b, pair[1], from, f32), emitCast(b, pair[0], from, f32)}, b.getI16Type());
      result.append(unpack(b, codes, to, 2));
    } else if (to.isInteger(8) || to.isInteger(32)) {
      // The conversion saturates, and gives 0 for NaN.
      std::string text = formatv("cvt.rni.{0}{1}.f32 $0, $1;", to.isUnsignedInteger() ? 'u' : 's', storageBits(to));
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
  if (auto cast = dyn_cast<CastOp>(op))
    return nativeCast(cast, operands[0]);
  if (auto binary = dyn_cast<BinaryOp>(op))
    return nativeBinary(binary, operands[0], operands[1]);
  auto unary = dyn_cast<UnaryOp>(op);
  if (!unary || !llvm::is_contained({UnaryKind::Exp, UnaryKind::Exp2, UnaryKind::Sigmoid}, unary.getKind()))
    return {};
  Type element = elementOf(unary), f32 = b.getF32Type();
  auto apply = [&](StringRef name, Value x) {
    return Number(b, evaluate(name + ".approx.ftz.f32 $0, $1;", x, f32)[0]);
  };
  Fragment result;
  for (Value source : operands[0]) {
    Number x(b, emitCast(b, source, element, f32));
    if (unary.getKind() == UnaryKind::Sigmoid)
      x = apply("rcp", apply("ex2", x * -std::numbers::log2e) + 1.0);
    else
      x = apply("ex2", unary.getKind() == UnaryKind::Exp ? x * std::numbers::log2e : x);
    result.push_back(emitCast(b, x, f32, element));
  }
  return result;
}

} // namespace tilec::ptx
