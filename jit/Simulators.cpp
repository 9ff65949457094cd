#include "runtime/Registry.h"
#include "sim/reference/Reference.h"

namespace tile::sim {
namespace {

const runtime::DeviceKind reference("ref", makeReferenceDevice);
const runtime::DeviceKind hopper("sim:sm_90a", makePtxSimulator);

} // namespace
} // namespace tile::sim
