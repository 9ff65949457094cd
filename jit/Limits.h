// The limits of core/Limits.h on programs, whether traced or loaded.
#pragma once

#include "dialect/Dialect.h"

namespace tilec {

/// The first line of a saved program. It is a comment, so that it can be read even if nothing after it can.
std::string formatLine();

/// Throws tile::Error if that line names a newer format. A text without it has the first.
void checkFormat(StringRef text, StringRef sourceName);

/// What must hold before a text goes to the parser. Throws tile::Error.
void checkText(StringRef text, StringRef sourceName);

/// What must hold before a kernel goes to the passes.
LogicalResult checkLimits(KernelOp kernel);

/// Runs work on a stack with room for the longest program, since the passes recurse along chains of operations and a
/// server's threads may have very little. What the work throws is thrown again.
void runOnLargeStack(llvm::function_ref<void()> work);

} // namespace tilec
