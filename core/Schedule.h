#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tile::core {

/// The choices that change how fast a kernel runs, and nothing else but how its sums are rounded. The cost model, the
/// tuner and the argument `schedule` all speak in it. 0 leaves a choice to the passes, which take the nearest that they
/// can to any other.
struct Schedule {
  /// A matmul's hardware tile. A hint in the program comes first.
  int64_t rows = 0, columns = 0, depth = 0;
  /// The most slots in a ring.
  int64_t stages = 0;
  /// How many cores share the copy of an operand; or where there is no matmul, the sweeps of one work item.
  int64_t cluster = 0;
  /// How many rows of tiles are finished together, for the sake of the cache.
  int64_t band = 0;
  /// If 1, products are computed transposed, and the right operand is decoded in registers rather than ahead.
  int64_t swap = 0;
  /// The operand of the hardware's multiply that is read just once, and so need not stay in the cache: 1 for the left,
  /// 2 for the right.
  int64_t stream = 0;
  /// The operands that an earlier launch computes, if they are not plain views: 1 for the left, 2 for the right, or 3.
  int64_t ahead = 0;
  /// If 1, the MXFP4 operands of a product that allows `fp8_sums` go to the FP8 units, whenever the device finds that
  /// they convert exactly. Other products ignore it.
  int64_t rebase = 0;
  /// Into how many parts K is cut, for a matmul that is in no loop. A second launch adds them. A hint comes first.
  int64_t split = 0;
  /// The most parts into which any reduction is cut, for the work items of a last wave that would leave cores idle. The
  /// same launch joins them.
  int64_t parts = 0;
  /// If 1 for any statement, all the kernel's multiplies are made by warps from registers, even on a chip with a unit
  /// for larger ones.
  int64_t warps = 0;
  /// The elements of a tile that no matmul touches.
  int64_t vector = 0;

  /// Those of the kernel's second statement and the rest, if they have their own. The last serves for any more.
  std::vector<Schedule> later = {};

  /// The choices for one statement alone.
  Schedule ofStatement(size_t number) const;
  /// One that has each of these for a statement.
  static Schedule ofStatements(std::vector<Schedule> each);

  /// Such as "rows=128,columns=256", "default", or for two statements "rows=128;split=4".
  std::string str() const;
  /// Throws tile::Error.
  static Schedule parse(std::string_view text);

  bool operator==(const Schedule &) const = default;
};

} // namespace tile::core
