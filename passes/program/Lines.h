// What the sorts are written with: tiles that are shaped like the keys, but for their size along the sorted axis.
#pragma once

#include "passes/analysis/Memory.h"
#include "passes/program/CarriedBoxes.h"

namespace tilec {

class Lines {
public:
  Lines(IndexBuilder &indices, ArgsortOp op, const Box &box);

protected:
  int64_t longestSize() const;
  /// How many of so many elements are left, once each run stands for `covered` of them.
  Value keptOf(Value count, int64_t covered);

  /// Sets the size along the axis of the tiles that are made next.
  void setSize(Value along);
  /// That of the sort's result.
  void setSizeOfResult();
  Value positionsAlongAxis();
  /// A temporary of that size. Its lines that are padding are left alone.
  Access allocate(Type element);
  /// The first `count` elements of each line, or those of them at `places`.
  Access narrowed(Access access, Value count, Value places) const;
  Value load(const Access &access, Value count, Value places = nullptr);
  /// For a hint: a hardware tile of so many elements.
  SmallVector<int64_t> hardwareTile(int64_t elements) const;

  Value number(int64_t value);
  Value splat(Value index);
  /// Every tile here has rank 0 or the whole shape.
  Value apply(BinaryKind kind, Value lhs, Value rhs);
  Value compare(Relation relation, Value lhs, Value rhs);
  Value where(Value condition, Value then, Value otherwise);
  Value repeat(int64_t first, int64_t end, Value initial, function_ref<Value(Value, Value)> body);
  /// With its place in the low half, each `i32` key becomes a distinct `i64` in the same order.
  Value joinPlaces(Value keys, Value places);

  /// Merges go back and forth between two buffers, and there are passes for the longest line that the size may have.
  /// `pass` is given how long the runs are, whether to fill the second buffer, and 0 or 1 for whether the call needs
  /// it. Gives the result, from the `buffer` that was filled last.
  Value mergeInPasses(int64_t covered, int64_t ways, function_ref<void(int64_t, bool, Value)> pass,
                      function_ref<Access(bool)> buffer);

  IndexBuilder &indices;
  ImplicitLocOpBuilder b;
  ArgsortOp op;
  Box box;
  int64_t axis;
  /// Of the tiles that are being made.
  SmallVector<Value> sizes;
  SmallVector<int64_t> shape;
  /// Of the keys along the axis: all of them, and the valid ones.
  Value size, length;
  /// No more of a sorted run than this is wanted.
  int64_t longestRun = kUnlimited;

private:
  SmallVector<Value> dynamicSizes() const;
};

} // namespace tilec
