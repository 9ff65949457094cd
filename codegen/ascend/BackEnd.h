#pragma once

#include "codegen/common/BackEnd.h"

namespace tilec {

BackEnd ascendBackEnd();
Compile compileForAscend;

} // namespace tilec
