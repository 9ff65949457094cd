// The table of back ends. A new target touches its own folder, and the table in BackEnds.cpp.
#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

/// Throws tile::Error, which lists the targets, if there is none by that name.
Target targetNamed(std::string_view name);

/// That of the back end which the target belongs to.
Compile runBackEnd;

} // namespace tilec
