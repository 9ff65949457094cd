// The device `ref`: an interpreter of the program level, which defines what a program means.
#pragma once

#include "runtime/Backend.h"

namespace tile::sim {

/// An artifact for this target has the program's text as its code.
constexpr std::string_view kReferenceTarget = "ref";

std::unique_ptr<runtime::Backend> makeReferenceDevice();

/// Twice the multiplications that a launch of the program makes on valid elements in its matmuls. It computes no
/// product and writes nothing, but reads any tensor that gives a loop its bounds, so the frame must be of host memory.
double countMatmulFlops(const std::string &program, std::span<const int64_t> frame);

} // namespace tile::sim
