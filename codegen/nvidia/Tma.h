// The copy engine (TMA): which accesses it can make, and their tensor maps.
#pragma once

#include "codegen/nvidia/SharedMatrix.h"
#include "dialect/Access.h"

namespace tilec::ptx {

/// Whether the engine can address an access's box, with the tile's `contiguousAxis` as its lines.
bool isTmaAddressable(const Access &access, int64_t contiguousAxis);

/// Whether, along a tensor axis, the access provably cuts the tile nowhere but at the ends of the tensor, which are
/// all that the engine knows of.
bool isCutOnlyByTensor(const Access &access, ArrayRef<int64_t> shape, int64_t axis);

/// The engine pads FP4 in boxes this wide, which start at its multiples.
constexpr int64_t kPaddedBox = 128;
/// 1 if the tensor of a TMA-addressable access is aligned enough for that, and otherwise 0.
tile::core::Expr allowsPaddedFp4(const Access &access);

/// An access as the engine sees it. Each copy moves one slab of `lines` lines.
class TmaAccess {
public:
  TmaAccess(PtxMachine &machine, const Access &access, function_ref<Value(Value)> scalars, const SharedMatrix &matrix,
            int64_t lines, bool addsF32 = false);

  /// Appends the map and the coordinates of the box this far along this line, and returns the PTX that names them.
  std::string appendBox(SmallVectorImpl<Value> &operands, Number line, int64_t along) const;
  std::string appendBox(SmallVectorImpl<Value> &operands, Number line, Number along) const;
  /// The same for a gather, whose `rows` are `i32` coordinates in the tensor.
  std::string appendRows(SmallVectorImpl<Value> &operands, ArrayRef<Value> rows, int64_t along) const;
  size_t rank() const { return origin.size(); }

private:
  Value map;
  SmallVector<Number> origin;
  size_t lineAxis = 0;
  /// The engine moves 4-bit elements as bytes, unless it pads them.
  int64_t packing;
};

} // namespace tilec::ptx
