#pragma once

#include "core/Signature.h"
#include "tile/report.h"

namespace tile::core {

/// The fields of a tiled TMA descriptor. Axis 0 is the contiguous one. Reads outside the sizes give zeros.
struct TensorMap {
  /// Coordinates have 32 bits, and a box may start this far along an axis.
  static constexpr int64_t kMaxSize = (1LL << 31) - 4096;

  /// 0 for an empty tensor, whose boxes all lie outside the sizes. The hardware faults on an unmapped address even
  /// then, so the launcher puts some other in its place.
  Expr address;
  int elementBytes = 1;
  std::vector<Expr> sizes;       ///< From 1 to kMaxSize.
  std::vector<Expr> byteStrides; ///< Of axes 1 and up.
  std::vector<int> box;
  int swizzleBytes = 0; ///< 0, 32, 64 or 128.
  /// Elements have 4 bits, whatever `elementBytes` says, and each 16 of them land in the first half of 16 bytes.
  bool spreadsNibbles = false;
  /// Elements are f32, and not unsigned integers. Only a store that adds can tell.
  bool isF32 = false;

  bool operator==(const TensorMap &) const = default;
};

/// A number that the host gives to a launch: an expression's value, or what replaces a division by it.
struct HostValue {
  /// For `0 <= n < 2^63`, `n / value` is the high half of `2n * Reciprocal`, shifted down by `Shift`. `Reciprocal32` is
  /// the same for numbers below 2^31, in 32 bits. Each is 0 if the value is.
  enum Form : uint8_t { Plain, Reciprocal, Reciprocal32, Shift };
  Expr expr;
  Form form = Plain;

  int64_t evaluate(std::span<const int64_t> frame) const;
  bool operator==(const HostValue &) const = default;
};

/// One entry point, run by `cores` cores (thread blocks) at once. It is skipped when that evaluates to 0 or less.
/// On the CPU it is `void entry(const int64_t *frame, int64_t core, void *scratch)`, where `scratch` is `sharedBytes`
/// of the core's own. In PTX its parameters are `values` as one array, then each tensor map. In MSL they
/// are the frame, with each tensor's offset in its buffer for an address, and then `buffers`.
struct Launch {
  std::string entry;
  Expr cores;
  int threads = 1;
  int clusterSize = 1;
  int sharedBytes = 0;
  std::vector<TensorMap> tensorMaps;
  /// It may be started before the launch ahead of it has ended, since it waits for that itself.
  bool startsEarly = false;
  /// For MSL, the slots of the tensors that are bound, with the first temporary for them all.
  std::vector<int> buffers;
  std::vector<HostValue> values;
  /// For people. Nothing that launches reads it.
  LaunchReport report;
};

/// A tensor in the workspace. Its address is a multiple of 256, and its contents start undefined.
struct Temporary {
  static constexpr int kNoEnd = INT32_MAX;

  Expr bytes;
  /// Those that have this lie end to end over the last one before them that does not. It is for temporaries that are
  /// live together, but of which the data decide that only one side is filled.
  bool isOverlaid = false;
  /// It must hold zeros when the kernel starts. Each launch that uses it leaves it so.
  bool holdsCounters = false;
  /// Before the first and after the last of these launches, its memory may serve another.
  int firstLaunch = 0, lastLaunch = kNoEnd;
};

/// A kernel compiled for one target and variant: its code, and the plan for running it.
struct Artifact {
  std::string target;
  Signature signature;
  Variant variant;
  std::string code; ///< PTX or MSL text, or an object file for the CPU.
  std::vector<Temporary> temporaries;
  /// Each sees all that the ones before it wrote.
  std::vector<Launch> launches;

  int firstTemporarySlot() const { return signature.slotOf(signature.parameters.size()); }
  int frameSlots() const { return firstTemporarySlot() + static_cast<int>(temporaries.size()); }
};

} // namespace tile::core
