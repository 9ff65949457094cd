#pragma once

#include "runtime/Backend.h"
#include "runtime/cuda/Driver.h"

namespace tile::runtime::cuda {

/// Has the driver assemble an artifact's PTX in a context.
std::unique_ptr<Executable> loadPtx(Handle context, const core::Artifact &artifact);

} // namespace tile::runtime::cuda
