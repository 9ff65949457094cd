#include "passes/matmul/TinyScales.h"

#include <cmath>

namespace tilec {
namespace {

/// The least FP8 or `f16` value, 2^-24, times 2^-100 is still normal.
constexpr int kLeastExponent = -100, kBias = 127, kMantissaBits = 23;

Value combine(ImplicitLocOpBuilder &b, BinaryKind kind, Value tile, TypedAttr number) {
  Value scalar = FullOp::create(b, RankedTensorType::get({}, elementOf(tile)), number, ValueRange());
  return BinaryOp::create(b, tile.getType(), kind, tile, scalar);
}

} // namespace

bool splitsScale(Type element, const Target &target) {
  return target.flushesSubnormals && isa<Float8E8M0FNUType>(element);
}

Value scaleOfElements(ImplicitLocOpBuilder &b, Value widened) {
  return combine(b, BinaryKind::Max, widened, b.getFloatAttr(elementOf(widened), std::exp2(kLeastExponent)));
}

Value scaleOfProducts(ImplicitLocOpBuilder &b, Value scales) {
  RankedTensorType type = tileType(scales);
  Value bytes = BitcastOp::create(b, type.clone(typeOf(b.getContext(), tile::u8)), scales);
  Value codes = CastOp::create(b, type.clone(b.getI32Type()), bytes);
  codes = combine(b, BinaryKind::Sub, codes, b.getI32IntegerAttr(kLeastExponent));
  codes = combine(b, BinaryKind::Min, codes, b.getI32IntegerAttr(kBias));
  return BitcastOp::create(b, type.clone(b.getF32Type()),
                           combine(b, BinaryKind::Shl, codes, b.getI32IntegerAttr(kMantissaBits)));
}

} // namespace tilec
