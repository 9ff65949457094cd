#pragma once

#include "llvm/Support/raw_ostream.h"

namespace tilec {

/// Prints its arguments one after the other.
template <typename... Parts> std::string join(const Parts &...parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  (stream << ... << parts);
  return text;
}

} // namespace tilec
