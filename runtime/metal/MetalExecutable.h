#pragma once

#include "runtime/Backend.h"
#include "runtime/metal/Gpu.h"

namespace tile::runtime::metal {

/// Compiles an artifact's source, and makes a pipeline for each launch.
std::unique_ptr<Executable> loadSource(std::shared_ptr<Gpu> gpu, const core::Artifact &artifact);

} // namespace tile::runtime::metal
