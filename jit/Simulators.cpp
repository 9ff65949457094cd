#include "runtime/Registry.h"
#include "sim/reference/Reference.h"

namespace tile::sim {
[[gnu::weak]] std::unique_ptr<runtime::Backend> makePtxSimulator();
namespace {

const runtime::DeviceKind reference("ref", makeReferenceDevice);
const auto *ptxSimulator = makePtxSimulator ? new runtime::DeviceKind("sim:sm_90a", makePtxSimulator) : nullptr;

} // namespace
} // namespace tile::sim
