#pragma once

#include "core/Signature.h"
#include "dialect/Dialect.h"

namespace tilec {

/// The declarations of a kernel at any level, in their order.
tile::core::Signature signatureOf(KernelOp kernel);

/// An index for which `isHostIndex` holds, over the slots of the kernel's frame.
tile::core::Expr hostExprOf(Value index);

/// "file:line", or "" if the location has none.
std::string describeLocation(Location loc);

} // namespace tilec
