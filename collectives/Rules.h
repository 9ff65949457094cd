// The shape rules, which the calls, `infer_shapes` and `estimate` share. Mistakes are thrown as tile::Error.
#pragma once

#include "tile/collectives.h"

namespace tile::collectives {

/// What `Collective::op` may be.
std::vector<std::string> opNames();

/// The call with its axis counted from the front and its splits written out, and the shape of its result.
struct Resolved {
  Collective call;
  std::vector<int64_t> shape;
};
/// For any op but `matmul_all_reduce`.
Resolved resolve(Collective call, const Array &x);

/// A call of `matmul_all_reduce`, taken apart.
struct FusedProduct {
  explicit FusedProduct(const Arguments &arguments);

  /// Of `quant_linear`, with no `out` and no type for it.
  Arguments linear;
  std::optional<Array> givenOut;
  DType outType, sumType;
  int64_t rows, columns, chunkRows;
  /// Whether `x_scale` is in the 128x4 layout.
  bool hasChunkedScales;
};

void requireSummable(DType type);

} // namespace tile::collectives
