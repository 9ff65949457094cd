#pragma once

namespace tilec {

/// `tilec opt`: MLIR's own driver, with our dialect and passes. `argv[0]` is the name to print. Returns the exit
/// status.
int optMain(int argc, char **argv);

} // namespace tilec
