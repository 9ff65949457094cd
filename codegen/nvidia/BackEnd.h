#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

BackEnd nvidiaBackEnd();
Compile compileForPtx;

} // namespace tilec
