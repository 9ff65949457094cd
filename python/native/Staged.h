#pragma once

#include "tile/kernel.h"

namespace tile::python {

/// A call's host tensors, copied to another device such as a simulator. The copies keep their strides, their alignment
/// and any overlap, so that the device runs the code that it would for tensors of its own.
class Staged {
public:
  Staged(const Arguments &onHost, Device device);

  const Arguments &arguments() const { return staged; }
  void copyBack(size_t position) const;

private:
  Arguments originals, staged;
  std::vector<Array> allocations;
};

} // namespace tile::python
