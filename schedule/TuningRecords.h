// The schedules that tuning has chosen, kept in the cache folder. docs/performance.md gives the format.
#pragma once

#include "core/Schedule.h"
#include "core/Signature.h"
#include "tile/device.h"

namespace tilec {

/// A record serves one program on one kind of device, for sizes that are within about an eighth of these.
struct TuningSubject {
  const std::string &programDigest;
  const tile::core::Signature &signature;
  tile::Device device;
  std::span<const int64_t> sizes;
};

/// A record that cannot be read is reported as a warning, and left as it is.
std::optional<tile::core::Schedule> findTuned(const TuningSubject &subject);
/// Throws tile::Error.
void recordTuned(const TuningSubject &subject, const tile::core::Schedule &schedule, double microseconds);

} // namespace tilec
