#include "codegen/nvidia/Encodings.h"

#include <array>

namespace tilec::ptx {
namespace {

/// The leading and the stride byte offsets.
uint64_t offsetFields(const MatrixAtoms &atoms) {
  bool isSwizzled = atoms.width > 16;
  int64_t leading = atoms.alongDepth, stride = atoms.across;
  if (isSwizzled && atoms.depthIsContiguous)
    leading = 16; // One instruction stays within an atom along K, so this is unused.
  else if (isSwizzled)
    std::swap(leading, stride);
  return addressField(leading) << 16 | addressField(stride) << 32;
}

uint64_t swizzleCode(int64_t width) { return width == 128 ? 1 : width == 64 ? 2 : width == 32 ? 3 : 0; }

uint32_t operandCode(MmaKind kind, MmaType type) {
  switch (type) {
  case MmaType::Bf16:
  case MmaType::S8:
  case MmaType::E5M2:
    return 1;
  case MmaType::Tf32:
    return 2;
  case MmaType::E2M3:
    return 3;
  case MmaType::E3M2:
    return 4;
  case MmaType::E2M1:
    return kind >= MmaKind::MxF4 ? 1 : 5;
  default:
    return 0;
  }
}

} // namespace

uint64_t MatrixAtoms::wgmmaFields() const { return offsetFields(*this) | swizzleCode(width) << 62; }

uint64_t MatrixAtoms::tcgen05Fields() const {
  constexpr uint64_t version = 1;
  return wgmmaFields() | version << 46;
}

std::string_view nameOf(MmaKind kind) {
  static constexpr std::array<std::string_view, 7> names{"f16", "tf32", "i8", "f8f6f4", "mxf8f6f4", "mxf4", "mxf4nvf4"};
  return names[static_cast<size_t>(kind)];
}

uint32_t MmaForm::descriptor() const {
  auto field = [](int64_t value, int position) { return static_cast<uint32_t>(value) << position; };
  uint32_t bits = field(operandCode(kind, a), 7) | field(operandCode(kind, b), 10) | field(transposesA, 15) |
                  field(transposesB, 16) | field(columns >> 3, 17) | field(rows >> 4, 24);
  if (kind < MmaKind::MxF8F6F4)
    return bits | field(sum == MmaType::F16 ? 0 : sum == MmaType::F32 ? 1 : 2, 4);
  return bits | field(scaleByteOfB, 4) | field(scale == MmaType::E8M0, 23) | field(scaleByteOfA, 29);
}

} // namespace tilec::ptx
