// What to assume of indices that a kernel reads from data which an estimate does not have.
//
// If they say where in a tensor the work is, they are taken to spread it evenly along that axis. Sizes of groups, which
// the kernel adds up, are then all the same; and offsets, such as the starts of sequences, rise in equal steps. A
// length that ends a loop along an axis is that of the whole axis.
#pragma once

#include "cost/Count.h"
#include "dialect/Dialect.h"

namespace tilec {

class Spreads {
public:
  /// Of a program whose extents are explicit.
  explicit Spreads(KernelOp program);

  /// For a read in that program, or in what has been lowered from it.
  tile::cost::Spread of(ReadOp read) const;

private:
  void traceOffsets(ValueRange offsets, Value tensor);

  /// By the name of the argument that is read, or else by the read's location.
  DenseMap<Attribute, tile::cost::Spread> known;
};

} // namespace tilec
