#include "collectives/Rules.h"
#include "collectives/Session.h"
#include "core/Numbers.h"
#include "runtime/Internals.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace tile {
namespace {

using namespace collectives;

std::string describe(DType type, std::span<const int64_t> shape) {
  return std::string(name_of(type)) + runtime::describeShape(shape);
}

/// Checks a call's arrays, and states its terms.
Resolved start(Plan &plan, Collective call, const Array &x, const Array &out) {
  call.group.resize(plan.engine.size);
  std::iota(call.group.begin(), call.group.end(), 0);
  call.rank = plan.engine.rank;
  Resolved resolved = resolve(std::move(call), x);
  plan.requireOnDevice(x, "x");
  plan.requireResult(out, x.dtype(), resolved.shape);
  plan.terms = fmt::format("{} along axis {}", describe(x.dtype(), x.shape()), resolved.call.axis);
  return resolved;
}

bool mayOverlap(const Array &first, const Array &second) {
  auto rangeOf = [](const Array &array) {
    const runtime::ArrayState &state = runtime::Internals::stateOf(array);
    auto address = reinterpret_cast<intptr_t>(array.data());
    int64_t bits = bit_width(array.dtype());
    return std::pair(address + (state.lowest * bits - 7) / 8, address + ((state.highest + 1) * bits + 7) / 8);
  };
  return rangeOf(first).first < rangeOf(second).second && rangeOf(second).first < rangeOf(first).second;
}

std::vector<int64_t> stacked(int ranks, std::vector<int64_t> shape) {
  shape.insert(shape.begin(), ranks);
  return shape;
}

/// Whether parts along an axis already lie one after another.
bool isOutermost(const Array &array, int axis) {
  return std::all_of(array.shape().begin(), array.shape().begin() + axis, [](int64_t size) { return size == 1; });
}

/// An input as the engine needs it: dense, of this type, and apart from the result.
Array sendable(Plan &plan, const Array &x, DType type, const Array &out) {
  if (plan.isReady(x, type) && !mayOverlap(x, out))
    return x;
  Array copy = plan.staged(0, type, x.shape());
  plan.thenCopy(x, copy);
  return copy;
}

Array rowsOf(const Array &array, int64_t first, int64_t count) {
  std::vector<int64_t> shape = array.shape();
  shape[0] = count;
  return array.as_strided(shape, array.strides(), array.size() ? first * array.strides()[0] : 0);
}

/// In the 128x4 layout, each 128 rows have a stretch of their own.
Array scalesOfRows(const Array &scales, int64_t rows, int64_t first, int64_t count) {
  int64_t stretch = scales.shape()[0] / ((rows + 127) / 128);
  return rowsOf(scales, first / 128 * stretch, (count + 127) / 128 * stretch);
}

} // namespace

Communicator Communicator::mpi(Device device) { return Communicator(std::make_shared<Session>(openMpi(device))); }

Communicator Communicator::nccl(Device device) {
  if (!isOneOfMany())
    return nccl(device, nccl_id(), 0, 1);
  Session bootstrap(openMpi(device));
  std::vector<std::byte> id;
  // Every rank makes one, which shows that each has NCCL before any waits for the others inside it.
  Plan::run(bootstrap, "Communicator::nccl", {}, /*checks=*/true, [&](Plan &) {
    if (!device.name().starts_with("cuda"))
      throw Error("it needs a cuda device, not " + device.name());
    id = nccl_id();
  });
  std::vector<std::byte> all = bootstrap.engine->gatherOnHost(id);
  all.resize(id.size());
  return nccl(device, all, bootstrap.engine->rank, bootstrap.engine->size);
}

Communicator Communicator::nccl(Device device, const std::vector<std::byte> &id, int rank, int size) {
  return Communicator(std::make_shared<Session>(openNccl(device, id, rank, size)));
}

std::vector<std::byte> Communicator::nccl_id() { return makeNcclId(); }

int Communicator::local_rank() {
  for (const char *variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "LOCAL_RANK", "SLURM_LOCALID"})
    if (const char *text = std::getenv(variable))
      return core::parseNumber<int>(text).value_or(0);
  return 0;
}

int Communicator::rank() const { return session_->engine->rank; }
int Communicator::size() const { return session_->engine->size; }
Device Communicator::device() const { return session_->engine->device; }
Communicator Communicator::unchecked() const { return Communicator(session_, /*checks=*/false); }

Communicator Communicator::group(const std::vector<int> &ranks) const {
  Plan::run(*session_, "group", {}, /*checks=*/true, [&](Plan &plan) {
    std::set<int> members(ranks.begin(), ranks.end());
    plan.numbers.assign(ranks.begin(), ranks.end());
    if (!members.contains(rank()) || members.size() != ranks.size() || *members.begin() < 0 ||
        *members.rbegin() >= size())
      throw Error(fmt::format("the list is {}, but must have this rank, and others from 0 to {}, each once",
                              runtime::describeShape(plan.numbers), size() - 1));
    plan.terms = "ranks";
    plan.numbers.resize(size(), -1);
    plan.judge = [](const std::vector<std::vector<int64_t>> &lists) {
      for (size_t rank = 0; rank < lists.size(); ++rank)
        for (int64_t member : lists[rank])
          if (member >= 0 && lists[member] != lists[rank])
            throw Error(fmt::format("the ranks disagree: rank {} has rank {} in its group, but that gives another list",
                                    rank, member));
    };
  });
  auto place = static_cast<int>(std::ranges::find(ranks, rank()) - ranks.begin());
  return Communicator(
      std::make_shared<Session>(session_->engine->split(ranks[0], place, static_cast<int>(ranks.size()))), checks_);
}

void Communicator::all_reduce(const Array &x, const Array &out, const Stream &stream) const {
  Plan::run(*session_, "all_reduce", stream, checks_, [&](Plan &plan) {
    start(plan, {"all_reduce"}, x, out);
    plan.terms = describe(x.dtype(), x.shape());
    DType type = plan.engine.sumTypeOf(x.dtype());
    bool isInPlace = x.data() == out.data() && x.strides() == out.strides();
    bool isDirect = plan.isReady(out, type) && (isInPlace || !mayOverlap(x, out));
    Array sums = isDirect ? out : plan.staged(0, type, x.shape());
    if (!isDirect || !isInPlace)
      plan.thenCopy(x, sums);
    plan.then([&plan, sums] { plan.engine.allReduce(sums, plan.stream); });
    if (!isDirect)
      plan.thenCopy(sums, out);
  });
}

void Communicator::reduce_scatter(const Array &x, int axis, const Array &out, const Stream &stream) const {
  Plan::run(*session_, "reduce_scatter", stream, checks_, [&](Plan &plan) {
    int along = start(plan, {.op = "reduce_scatter", .axis = axis}, x, out).call.axis;
    DType type = plan.engine.sumTypeOf(x.dtype());
    Array parts =
        isOutermost(x, along) ? sendable(plan, x, type, out) : plan.staged(0, type, stacked(size(), out.shape()));
    if (!isOutermost(x, along))
      plan.thenCopyParts(x, along, parts, /*toParts=*/true);
    bool isDirect = plan.isReady(out, type);
    Array sums = isDirect ? out : plan.staged(1, type, out.shape());
    plan.then([&plan, parts, sums] { plan.engine.reduceScatter(parts, sums, plan.stream); });
    if (!isDirect)
      plan.thenCopy(sums, out);
  });
}

void Communicator::all_gather(const Array &x, int axis, const Array &out, const Stream &stream) const {
  Plan::run(*session_, "all_gather", stream, checks_, [&](Plan &plan) {
    int along = start(plan, {.op = "all_gather", .axis = axis}, x, out).call.axis;
    Array own = sendable(plan, x, x.dtype(), out);
    bool isDirect = plan.isReady(out, x.dtype()) && isOutermost(x, along);
    Array parts = isDirect ? out : plan.staged(1, x.dtype(), stacked(size(), x.shape()));
    plan.then([&plan, own, parts] { plan.engine.allGather(own, parts, plan.stream); });
    if (!isDirect)
      plan.thenCopyParts(out, along, parts, /*toParts=*/false);
  });
}

void Communicator::all_to_all(const Array &x, const std::vector<int64_t> &output_splits,
                              const std::vector<int64_t> &input_splits, const Array &out, const Stream &stream) const {
  Plan::run(*session_, "all_to_all", stream, checks_, [&](Plan &plan) {
    Collective call =
        start(plan, {.op = "all_to_all", .output_splits = output_splits, .input_splits = input_splits}, x, out).call;
    std::vector<int64_t> row(x.shape().begin() + 1, x.shape().end());
    auto width = static_cast<int64_t>(describe_array(x.dtype(), row).size());
    plan.terms = "rows of " + describe(x.dtype(), row);
    std::array<std::vector<size_t>, 2> bytes;
    for (size_t side : {0, 1})
      for (int64_t rows : side ? call.output_splits : call.input_splits) {
        bytes[side].push_back(rows * width * bit_width(x.dtype()) / 8);
        plan.numbers.push_back(rows);
      }
    plan.judge = [](const std::vector<std::vector<int64_t>> &splits) {
      for (size_t from = 0, ranks = splits.size(); from < ranks; ++from)
        for (size_t to = 0; to < ranks; ++to)
          if (splits[from][to] != splits[to][ranks + from])
            throw Error(
                fmt::format("the ranks disagree: in all_to_all, rank {} sends {} rows to rank {}, which expects {}",
                            from, splits[from][to], to, splits[to][ranks + from]));
    };
    Array sent = sendable(plan, x, x.dtype(), out);
    bool isDirect = plan.isReady(out, x.dtype());
    Array received = isDirect ? out : plan.staged(1, x.dtype(), out.shape());
    plan.then(
        [&plan, sent, received, bytes] { plan.engine.allToAll(sent, bytes[0], received, bytes[1], plan.stream); });
    if (!isDirect)
      plan.thenCopy(received, out);
  });
}

void Communicator::matmul_all_reduce(const Arguments &arguments, const Stream &stream) const {
  Plan::run(*session_, "matmul_all_reduce", stream, checks_, [&](Plan &plan) {
    FusedProduct product(arguments);
    if (!product.givenOut)
      throw Error("argument 'out' is missing");
    const Array &out = *product.givenOut;
    plan.requireOnDevice(out, "out");
    DType type = plan.engine.sumTypeOf(product.sumType);
    plan.terms = fmt::format("{}, summed as {} in chunks of {} rows", describe(out.dtype(), out.shape()), name_of(type),
                             product.chunkRows);
    bool isDirect = plan.isReady(out, type) && std::ranges::none_of(product.linear, [&](const Argument &argument) {
                      const auto *array = std::get_if<Array>(&argument.value);
                      return array && mayOverlap(*array, out);
                    });
    Array sums = isDirect ? out : plan.staged(0, type, out.shape());
    for (int64_t first = 0; first < product.rows; first += product.chunkRows) {
      int64_t count = std::min(product.chunkRows, product.rows - first);
      Array chunk = rowsOf(sums, first, count);
      Arguments own{{"out", chunk}};
      for (const Argument &argument : product.linear) {
        const auto *array = std::get_if<Array>(&argument.value);
        if (product.hasChunkedScales && argument.name == "x_scale")
          own.emplace_back(argument.name, scalesOfRows(*array, product.rows, first, count));
        else if (array && argument.name.starts_with('x') && array->shape()[0] == product.rows)
          own.emplace_back(argument.name, rowsOf(*array, first, count));
        else if (argument.name != "bias" || rank() == 0)
          own.push_back(argument);
      }
      plan.thenLaunch(kernels::quant_linear.prepare(own));
      plan.then([&plan, chunk] { plan.engine.allReduceBeside(chunk, plan.stream); });
    }
    plan.then([&plan] { plan.engine.join(plan.stream); });
    if (!isDirect)
      plan.thenCopy(sums, out);
  });
}

} // namespace tile
