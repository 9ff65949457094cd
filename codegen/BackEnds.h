// The table of back ends. A new target touches its own folder, and the table in BackEnds.cpp.
#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

/// Throws tile::Error, which lists the targets, if there is none by that name.
Target targetNamed(std::string_view name);

ArrayRef<Step> gpuStepsOf(const Target &target);

/// Makes each pass, and the pipeline up to each level, available to `tilec opt`.
void registerPasses();

/// That of the back end which the target belongs to.
Compile runBackEnd;
/// See BackEnd::environment.
std::string environmentOf(const Target &target);

} // namespace tilec
