#include "cost/PlanBytes.h"

#include "core/Fields.h"

namespace tile::cost {

TILE_FIELDS(CoreWork, matrix, vector, fetched, exchanged, items, waits)
TILE_FIELDS(Spread, kind, extent)
TILE_FIELDS(Step::Block, steps, yielded)
TILE_FIELDS(Step, kind, result, operands, op, host, blocks, carried, work, operationKind, operations, bufferBytes,
            tensor, sides, elementBytes, isStore, sharers, isReshaped, chooser, rows, spread, site)
TILE_FIELDS(CountPlan::Tensor, name, shape, elementBytes)
TILE_FIELDS(CountPlan::Launch, shares, share, steps, together, startingWaits, site)
TILE_FIELDS(CountPlan::Site, place, tile, missesTensorCores)
TILE_FIELDS(CountPlan, tensors, launches, ownWork, operationNames, sites, registers)

std::string bytesOf(const CountPlan &plan) {
  core::ByteWriter writer;
  core::write(writer, plan);
  return writer.bytes;
}

CountPlan planFrom(std::string_view bytes) {
  core::ByteReader reader(bytes);
  CountPlan plan;
  core::read(reader, plan);
  return plan;
}

} // namespace tile::cost
