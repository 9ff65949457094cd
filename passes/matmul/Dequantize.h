// Converting a matmul's operand, times its block scales, to the type that the matrix unit takes: beside the matmul, or
// once for a whole argument, in the workspace.
#pragma once

#include "dialect/Access.h"
#include "dialect/Target.h"
#include "passes/analysis/IndexBuilder.h"

namespace tilec {

/// Block scales as a tile with the axes of their operand. `depthFirst` says that K is its first axis.
Access spreadScales(Access scales, bool depthFirst);

/// Its ops are made at the builder's place.
class Dequantizer {
public:
  Dequantizer(KernelOp kernel, const Target &target, IndexBuilder &indices, ImplicitLocOpBuilder &b)
      : kernel(kernel), target(target), indices(indices), b(b) {}

  /// An operand's values in `type`. `scale` may be null, and `depthFirst` says that K is the operand's first axis.
  Value dequantize(Operation *user, Value operand, Value scale, bool depthFirst, Type type, bool inRegisters = false);
  /// `scales` has the axes of `elements`.
  Value multiplyOut(Value elements, const std::optional<Access> &scales, Type type);
  Value convert(Value tile, Type element) { return b.createOrFold<CastOp>(tileType(tile).clone(element), tile); }
  /// Loads a tile with the shape of another.
  Value load(const Access &access, Value like);

private:
  /// The scales of a whole tensor, if those of this part of it are at the matching place in theirs.
  std::optional<Access> scalesOfWhole(const Access &elements, const Access &scales);
  /// A temporary that holds a whole argument dequantised, filled before the statement at hand; or null.
  Value dequantizeAhead(const Access &elements, const std::optional<Access> &scales, Type type);

  struct Copy {
    Value source;
    std::optional<Access> scales;
    Value result;
  };

  KernelOp kernel;
  const Target &target;
  IndexBuilder &indices;
  ImplicitLocOpBuilder &b;
  SmallVector<Copy, 2> copies;
};

bool isInput(Value tensor);

} // namespace tilec
