#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

BackEnd metalBackEnd();
Compile compileForMetal;

} // namespace tilec
