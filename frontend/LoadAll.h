#pragma once

#include "tile/kernel.h"

namespace tilec {

struct KernelFile {
  std::vector<tile::Kernel> kernels;
  /// Of the code that defines them, so it changes with any header or flag that has an effect.
  std::string digest;
};

/// See Kernel::load_all.
KernelFile loadKernelFile(const std::string &path, const std::vector<std::string> &flags);

} // namespace tilec
