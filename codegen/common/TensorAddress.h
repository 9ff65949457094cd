// Where the elements of a scheduled kernel's tensors are, in terms of the frame (see core/Signature.h).
#pragma once

#include "core/Artifact.h"
#include "dialect/Dialect.h"

namespace tilec {

/// Gives a slot of the frame as an i64.
using SlotReader = llvm::function_ref<Value(int slot)>;

Value emitExpr(ImplicitLocOpBuilder &b, const tile::core::Expr &expr, SlotReader readSlot);

/// An artifact with the kernel's signature, and the sizes and lifetimes of its temporaries. The back end must add one
/// launch for each of the kernel's, in order. A temporary is row-major, with each row padded to 16 bytes.
tile::core::Artifact planArtifact(KernelOp kernel);

/// The slot of an argument's or a temporary's address, or of a scalar's or a named size's value.
int slotOf(Operation *declaration);

/// Of an argument, a temporary or a reshaped tensor. It keeps nothing of the IR.
class TensorAddress {
public:
  explicit TensorAddress(Value tensor);

  /// The address of the element at the origin.
  tile::core::Expr base() const { return tile::core::Expr::slot(baseSlot); }
  Value emitBase(SlotReader readSlot) const { return readSlot(baseSlot); }
  /// How many elements past the base these logical coordinates are. Each is an i64 or a vector of them. Coordinates
  /// outside the tensor give a meaningless offset, but never trap.
  Value emitOffset(ImplicitLocOpBuilder &b, ValueRange coordinates, SlotReader readSlot) const;

  /// Whether the base is an address in a core's own memory.
  bool isOnChip() const { return onChip; }
  /// By logical axis.
  ArrayRef<tile::core::Expr> sizes() const { return logicalSizes; }
  /// Whether the offset is the sum of the coordinates times `strides()`, which count elements.
  bool isStrided() const { return strided; }
  ArrayRef<tile::core::Expr> strides() const { return storedStrides; }

  /// A logical axis along which neighbours are adjacent in memory, or -1.
  int64_t contiguousAxis() const { return contiguous; }
  /// They are adjacent within runs this long, which start at its multiples; kUnlimited if throughout.
  int64_t runLength() const { return run; }
  /// The bytes, up to 16, that the address at the start of every run is a multiple of; 0 if it may be within a byte.
  int64_t rowAlignment() const { return alignment; }

private:
  void describeArgument(ArgumentOp argument);
  void describeRowMajor(Value tensor, bool padded, int64_t baseAlignment);
  void describeReshape(Value tensor, Value root);

  int baseSlot;
  tile::DType type;
  SmallVector<tile::core::Expr> logicalSizes, storedStrides;
  /// If not empty, coordinates are first turned into those of this shape that have the same row-major position.
  SmallVector<tile::core::Expr> rootSizes;
  /// How many of the last axes the two shapes share.
  size_t sharedAxes = 0;
  Storage storage = Storage::Plain;
  bool strided = true, dense = false, onChip = false;
  int64_t contiguous = -1, run = kUnlimited, alignment = 0;
};

} // namespace tilec
