#include "core/Artifact.h"

#include <bit>

namespace tile::core {

int64_t HostValue::evaluate(std::span<const int64_t> frame) const {
  int64_t value = expr.evaluate(frame);
  if (form == Plain || value <= 0)
    return form == Plain ? value : 0;
  auto divisor = static_cast<uint64_t>(value);
  auto shift = static_cast<int>(std::bit_width(divisor - 1));
  if (form == Shift)
    return shift;
  __uint128_t power = __uint128_t{1} << (shift + (form == Reciprocal ? 63 : 31));
  return static_cast<int64_t>((power + divisor - 1) / divisor);
}

} // namespace tile::core
