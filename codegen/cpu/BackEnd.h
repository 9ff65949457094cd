#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

BackEnd cpuBackEnd();
Compile compileForCpu;

} // namespace tilec
