// What Tile is measured against. Libraries are opened at run time, so none is needed to build.
#pragma once

#include "tile/array.h"

#include <functional>

namespace tile::bench {

struct MissingPeer : Error {
  using Error::Error;
};

struct Peer {
  std::string name;
  std::function<void()> run;
};

/// out = a @ b, of dense matrices: f32 by OpenBLAS on the CPU, with as many threads as Tile has, or bf16 by cuBLAS.
Peer vendorMatmul(const Array &a, const Array &b, const Array &out, bool bTransposed);

/// A kernel that copies the rows that `gather_in_l1` picks, 16 bytes to a thread. The page size is a power of two.
Peer gatherRows(const Array &source, const Array &indices, const Array &pageTable, int pageSize, const Array &out);

/// A bare `cuLaunchKernelEx` of a kernel that does nothing, in the context that is current.
Peer bareLaunch();

/// out = matrix @ vector, in f32 by OpenBLAS.
Peer vendorMatrixVector(const Array &matrix, const Array &vector, const Array &out);

/// The driver's copy within a GPU's memory.
Peer deviceCopy(const Array &source, const Array &destination);

} // namespace tile::bench
