#ifndef TILE_TD
#define TILE_TD

include "dialect/Base.td"
include "dialect/KernelOps.td"
include "dialect/TileOps.td"
include "dialect/ProgramOps.td"
include "dialect/ScheduledOps.td"
include "dialect/BufferOps.td"
include "dialect/GpuOps.td"

#endif
