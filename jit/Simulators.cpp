#include "runtime/Registry.h"
#include "sim/metal/Device.h"
#include "sim/reference/Reference.h"

namespace tile::sim {
namespace {

const runtime::DeviceKind reference("ref", makeReferenceDevice);
const runtime::DeviceKind hopper("sim:sm_90a", makePtxSimulator);
const runtime::DeviceKind metal("sim:metal", makeMetalSimulator);

} // namespace
} // namespace tile::sim
