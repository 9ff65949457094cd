// Where a call's temporaries lie in the workspace. Those that no launch needs at the same time share memory.
#pragma once

#include "core/Artifact.h"

namespace tile::runtime {

/// Appends each temporary's offset to a call's frame, and gives the size of the workspace. Throws tile::Error if that
/// is beyond any memory.
int64_t placeTemporaries(const core::Artifact &artifact, std::vector<int64_t> &frame);

/// Whether a launch is the first to use a temporary whose memory an earlier one had. The frame ends with their places.
///
/// Such a launch must not start early. The one after it could then start while the old contents are still being read,
/// and find them in a read-only cache, which is emptied only at the start of a launch.
bool reusesMemory(std::span<const core::Temporary> temporaries, std::span<const int64_t> frame, int launch);

} // namespace tile::runtime
