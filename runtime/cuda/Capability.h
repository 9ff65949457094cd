#pragma once

#include "tile/error.h"

#include <fmt/core.h>

#include <string>

namespace tile::runtime::cuda {

/// The target for a card, which `card` names in the error if there is none. Code for an `a` target runs on no other
/// capability, not even a later one.
inline std::string targetOfCapability(int major, int minor, const std::string &card) {
  if (minor == 0 && (major == 9 || major == 10))
    return fmt::format("sm_{}0a", major);
  throw Error(fmt::format("device {} has compute capability {}.{}, but Tile compiles only for 9.0 (H100, H200) and "
                          "10.0 (B100, B200); use the device cpu, sim:sm_90a or sim:sm_100a",
                          card, major, minor));
}

/// The least version of PTX that has all of a target's instructions, and the first CUDA whose driver assembles it.
struct PtxVersion {
  int ptx;  ///< 80 for 8.0.
  int cuda; ///< 12080 for 12.8, as the driver counts.
};

inline PtxVersion ptxVersionOf(std::string_view target) {
  return target == "sm_90a" ? PtxVersion{80, 12000} : PtxVersion{87, 12080};
}

inline void requireDriverFor(std::string_view target, int driverVersion, const std::string &card) {
  auto spell = [](int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); };
  if (int least = ptxVersionOf(target).cuda; driverVersion < least)
    throw Error(fmt::format(
        "device {} needs a driver for CUDA {} or later, but this one is for CUDA {}; update the NVIDIA driver", card,
        spell(least), spell(driverVersion)));
}

} // namespace tile::runtime::cuda
