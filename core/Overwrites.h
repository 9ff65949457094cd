// Keeps a command from destroying its own inputs. Which files those are is learnt as they are read, since many are
// named only in passing: a profile by its name, or a header by a source file.
#pragma once

#include <string>
#include <vector>

namespace tile::core {

/// From now on, `noteRead` keeps what it is told. A process that lives long should not call this.
void startNotingReads();
void noteRead(const std::string &path);

/// Throws tile::Error if one of these is a file that has been read, or two are one file, by whatever links. Call it
/// after reading and before writing. Empty paths, pipes and terminals are passed over.
void refuseOverwrites(const std::vector<std::string> &outputs);

} // namespace tile::core
