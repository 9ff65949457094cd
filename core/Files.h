#pragma once

#include <functional>
#include <iosfwd>
#include <string>

namespace tile::core {

/// Replaces a file with what `write` gives, or throws tile::Error and leaves it as it was.
void replaceFile(const std::string &path, const std::function<void(std::ostream &)> &write);

} // namespace tile::core
