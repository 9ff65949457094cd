#include "collectives/Session.h"

#include "runtime/Internals.h"
#include "runtime/Registry.h"
#include "tile/shapes.h"
#include "tile/tile.h"

#include <fmt/core.h>

#include <cstring>

namespace tile::collectives {
namespace {

using runtime::Internals;

const Kernel copy("copy", [] {
  Tensor from = input("from", any), to = output("to", dtype_of("to"), from.shape());
  assemble(cast(from, to.dtype()), to);
});

/// The same elements with as few axes as their strides allow in both arrays, so that any rank fits a tile.
std::pair<Array, Array> flattened(const Array &from, const Array &to) {
  std::vector<int64_t> shape, left, right;
  for (int axis = 0; axis < from.rank(); ++axis) {
    int64_t size = from.shape()[axis], fromStride = from.strides()[axis], toStride = to.strides()[axis];
    if (size == 1)
      continue;
    if (shape.empty() || left.back() != size * fromStride || right.back() != size * toStride) {
      shape.push_back(1);
      left.emplace_back();
      right.emplace_back();
    }
    shape.back() *= size;
    left.back() = fromStride;
    right.back() = toStride;
  }
  return {from.as_strided(shape, left), to.as_strided(shape, right)};
}

/// What each rank tells the others, before its numbers. A long text is cut short, and so is compared by its hash too.
struct Header {
  uint64_t hash = 0;
  int64_t hasFailed = 0;
  std::array<char, 496> text{};
};

uint64_t hashOf(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325; // FNV-1a, which is the same in every process.
  for (char letter : text)
    hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  return hash;
}

} // namespace

Plan::Plan(Session &session, const Stream &stream) : engine(*session.engine), stream(stream), session(session) {}

void Plan::requireOnDevice(const Array &array, const char *name) const {
  if (array.device() != engine.device)
    throw Error(fmt::format("'{}' is on {}, but the communicator is for {}", name, array.device().name(),
                            engine.device.name()));
}

void Plan::requireResult(const Array &out, DType type, const std::vector<int64_t> &shape) const {
  requireOnDevice(out, "out");
  if (out.dtype() != type || out.shape() != shape)
    throw Error(fmt::format("'out' is {}{}, but must be {}{}", name_of(out.dtype()),
                            runtime::describeShape(out.shape()), name_of(type), runtime::describeShape(shape)));
}

Array Plan::staged(size_t which, DType type, const std::vector<int64_t> &shape) {
  Array described = describe_array(type, shape);
  isReady(described, type);
  std::optional<Array> &memory = session.staging[capture][which];
  if (!memory || memory->size() < described.size_bytes()) {
    if (memory && capture)
      session.keptForGraphs.push_back(*memory);
    memory.reset();
    memory = runtime::undefinedArray(engine.device, u8, {static_cast<int64_t>(described.size_bytes())});
  }
  runtime::ArrayState state(Internals::stateOf(engine.device), type, shape, {});
  state.data = Internals::stateOf(*memory).data;
  return Internals::handleOf(std::move(state));
}

bool Plan::isReady(const Array &array, DType type) const {
  const runtime::ArrayState &state = Internals::stateOf(array);
  if (array.size_bytes() > engine.mostBytes())
    throw Error(fmt::format("an array of {} bytes is more than the {} that MPI takes in one call; send it in parts",
                            array.size_bytes(), engine.mostBytes()));
  return array.dtype() == type && state.isDense();
}

void Plan::thenLaunch(const PreparedLaunch &launch) {
  if (auto bytes = static_cast<int64_t>(capture ? launch.workspace_bytes() : 0))
    then([this, launch, workspace = staged(2, u8, {bytes})] { launch(stream, workspace); });
  else
    then([this, launch] { launch(stream); });
}

void Plan::thenCopy(const Array &from, const Array &to) {
  if (from.size() == 0)
    return;
  auto [source, destination] = flattened(from, to);
  thenLaunch(copy.prepare({{"from", source}, {"to", destination}}));
}

void Plan::thenCopyParts(const Array &whole, int axis, const Array &parts, bool toParts) {
  if (whole.size() == 0)
    return;
  std::vector<int64_t> strides = whole.strides();
  strides.insert(strides.begin(), strides[axis] * parts.shape()[axis + 1]);
  Array seen = whole.as_strided(parts.shape(), strides);
  toParts ? thenCopy(seen, parts) : thenCopy(parts, seen);
}

void Plan::agree(const std::string &op, const std::string &problem) {
  std::string text = problem.empty() ? fmt::format("{} of {}", op, terms) : fmt::format("{}: {}", op, problem);
  Header own{hashOf(text), !problem.empty()};
  text.copy(own.text.data(), own.text.size() - 1);
  // The numbers follow only once it is certain that every rank has as many.
  std::vector<std::byte> bytes = engine.gatherOnHost(std::as_bytes(std::span(&own, 1)));
  std::vector<Header> headers(engine.size);
  std::memcpy(headers.data(), bytes.data(), bytes.size());
  for (int rank = 0; rank < engine.size; ++rank)
    if (headers[rank].hasFailed)
      throw Error(fmt::format("on rank {}, {}", rank, headers[rank].text.data()));
  for (int rank = 1; rank < engine.size; ++rank)
    if (headers[rank].hash != headers[0].hash)
      throw Error(fmt::format("the ranks disagree: rank 0 has {}, but rank {} has {}", headers[0].text.data(), rank,
                              headers[rank].text.data()));
  if (!judge)
    return;
  bytes = engine.gatherOnHost(std::as_bytes(std::span(numbers)));
  std::vector<std::vector<int64_t>> all(engine.size, numbers);
  for (int rank = 0; rank < engine.size; ++rank)
    std::memcpy(all[rank].data(), &bytes[rank * bytes.size() / engine.size], bytes.size() / engine.size);
  judge(all);
}

void Plan::run(Session &session, const std::string &op, const Stream &stream, bool checks,
               const std::function<void(Plan &)> &make) {
  // Before any rank is told: a forked child must not speak for its parent.
  runtime::Backend &backend = runtime::backendOf(session.engine->device);
  Plan plan(session, stream);
  std::string problem;
  try {
    if (runtime::OpenDevice *device = Internals::deviceOf(stream);
        device && device != Internals::stateOf(plan.engine.device))
      throw Error("the stream is not of " + plan.engine.device.name());
    plan.capture = backend.captureOf(stream.native_handle());
    if (plan.capture && !plan.engine.canBeCaptured())
      throw Error("the stream is being captured, but MPI moves data through the host, which a graph would not repeat; "
                  "use Communicator::nccl");
    make(plan);
  } catch (const std::exception &error) {
    problem = error.what();
  }
  if (checks)
    plan.agree(op, problem);
  else if (!problem.empty())
    throw Error(fmt::format("{}: {}", op, problem));
  plan.engine.begin(stream, plan.capture);
  for (const auto &step : plan.steps)
    step();
  plan.engine.end(stream, plan.capture);
}

} // namespace tile::collectives
