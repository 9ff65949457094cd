#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tile::core {

/// The choices that change how fast a kernel runs, and nothing else but how its sums are rounded. The cost model, the
/// tuner and the argument `schedule` all speak in it. 0 leaves a choice to the passes, which take the nearest that they
/// can to any other.
struct Schedule {
  /// A matmul's hardware tile. A hint in the program comes first.
  int64_t rows = 0, columns = 0, depth = 0;
  /// The most slots in a channel.
  int64_t stages = 0;
  /// How many cores share the copy of an operand.
  int64_t cluster = 0;
  /// How many rows of tiles are finished together, for the sake of the cache.
  int64_t band = 0;
  /// If 1, products are computed transposed, and the right operand is decoded in registers rather than ahead.
  int64_t swap = 0;
  /// The operand of the hardware's multiply that is read just once, and so need not stay in the cache: 1 for the left,
  /// 2 for the right.
  int64_t stream = 0;
  /// If 1, the MXFP4 operands of a product that allows `fp8_sums` go to the FP8 units, whenever the device finds that
  /// they convert exactly. Other products ignore it.
  int64_t rebase = 0;
  /// Into how many parts K is cut, each for other cores, for a product that is in no loop. A hint comes first.
  int64_t split = 0;
  /// The elements of a tile that no matmul touches.
  int64_t vector = 0;

  /// Such as "rows=128,columns=256", or "default".
  std::string str() const;
  /// Throws tile::Error.
  static Schedule parse(std::string_view text);

  bool operator==(const Schedule &) const = default;
};

} // namespace tile::core
