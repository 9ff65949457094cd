// What the compiler chose for a kernel.
#pragma once

#include "tile/dtype.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tile {

/// One kind of step that a launch takes along K.
struct MultiplyReport {
  std::string instruction; ///< As the target spells it, such as "tcgen05.mma.cta_group::2.kind::f16".
  DType left = DType::f32, right = DType::f32;
  /// The scales that the instruction itself applies, each to `block` elements. Decoded ones do not appear.
  std::optional<DType> scale;
  std::int64_t block = 0;
  /// The hardware tile. Where a pair of cores makes one multiply, it has the rows of both.
  std::int64_t rows = 0, columns = 0, depth = 0;

  bool operator==(const MultiplyReport &) const = default;
};

/// How much of an on-chip memory each core uses.
struct MemoryReport {
  std::string name; ///< Such as "shared" or "tensor".
  std::int64_t bytes = 0;
};

struct LaunchReport {
  /// The lines of the kernel that it runs, such as "moe.cpp:14-18", with one entry for each file.
  std::vector<std::string> sources;
  /// How many blocks it has, and the bytes of the temporaries that it uses. Each is absent if it depends on sizes that
  /// were not given.
  std::optional<std::int64_t> grid, workspace_bytes;
  /// Of each block, and of each thread; 0 where the target has none, or they are not known.
  std::int64_t threads = 0, registers = 0;
  std::vector<MultiplyReport> multiplies;
  /// The cluster's shape, in hardware tiles of the result.
  std::int64_t cluster_rows = 1, cluster_columns = 1;
  /// The engines that run side by side, such as "load", "matrix" and "compute".
  std::vector<std::string> engines;
  /// The slots in the deepest ring of operands, and in that of sums; 0 where there is no ring.
  std::int64_t stages = 0, accumulator_stages = 0;
  std::vector<MemoryReport> memories;
};

struct Report {
  std::string kernel, target;
  std::string schedule; ///< As the argument `schedule` takes it.
  std::vector<LaunchReport> launches;
  /// For the whole call, in which temporaries share memory; absent if it depends on sizes that were not given.
  std::optional<std::int64_t> workspace_bytes;

  /// As `tilec compile --report` prints it.
  std::string str() const;
};

} // namespace tile
