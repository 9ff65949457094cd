// What the table of back ends tells programs that cannot see MLIR's headers.
#pragma once

#include <string>
#include <vector>

namespace tilec {

std::vector<std::string> targetNames();

/// See BackEnd::extension. Throws tile::Error if there is no such target.
std::string_view assemblyExtensionOf(std::string_view target);

} // namespace tilec
