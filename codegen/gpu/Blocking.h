#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// The form of a role's blocked layouts; see Layout::blocked.
struct Blocking {
  int64_t run = 16, warpsAcross = 1;

  Layout of(Value tile, int64_t threads, int64_t fastAxis) const {
    return Layout::blocked(shapeOf(tile), threads, fastAxis, run, warpsAcross);
  }
};

/// Runs of 16 bytes, unless the role has no multiply and another form takes clearly fewer instructions.
Blocking chooseBlocking(RoleOp role, int64_t threads);

} // namespace tilec
