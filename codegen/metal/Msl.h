#pragma once

#include "codegen/common/emitc/ScalarCode.h"

namespace tilec::metal {
using namespace cxx;

extern const Language kMsl;

} // namespace tilec::metal
