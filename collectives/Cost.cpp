// The shapes and costs of collectives. docs/collectives.md gives the formulas.
#include "collectives/Rules.h"
#include "cost/Estimators.h"
#include "cost/Rates.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tile {
namespace {

using namespace collectives;

const Array &inputOf(const Arguments &arguments) {
  for (const Argument &argument : arguments)
    if (argument.name != "x")
      throw Error(fmt::format("there is no argument '{}'; it takes x", argument.name));
  const Array *x = arguments.size() == 1 ? std::get_if<Array>(&arguments[0].value) : nullptr;
  if (!x)
    throw Error("it needs the array 'x', once");
  return *x;
}

/// The innermost that joins the whole group.
const cost::Rates::Wire &wireFor(const std::vector<int> &group, const cost::Rates &rates, const Profile &profile) {
  auto [least, greatest] = std::ranges::minmax(group);
  for (const cost::Rates::Wire &wire : rates.links)
    if (least / wire.ranks == greatest / wire.ranks)
      return wire;
  throw Error(fmt::format("the profile {} has no link that joins ranks {} and {}; add one to a copy of it",
                          profile.name, least, greatest));
}

Estimate costOf(const Collective &asked, const Array &x, const Profile &profile) {
  auto [call, shape] = resolve(asked, x);
  cost::Rates rates(profile);
  auto ranks = static_cast<double>(call.group.size()), input = static_cast<double>(x.size_bytes());
  auto output = static_cast<double>(describe_array(x.dtype(), shape).size_bytes());
  double link = 0, sent = 0;
  if (ranks > 1) {
    const cost::Rates::Wire &wire = wireFor(call.group, rates, profile);
    double bandwidth = wire.bytes * (wire.isFullMesh ? (ranks - 1) / (wire.ranks - 1) : 1);
    double passes = call.op.ends_with("all_reduce") ? 2 : 1;
    double kept = call.op == "all_to_all" && x.size() > 0
                      ? input * static_cast<double>(call.input_splits[call.rank]) / static_cast<double>(x.shape()[0])
                      : 0;
    sent = call.op == "all_gather"   ? (ranks - 1) * input
           : call.op == "all_to_all" ? std::max(input, output) - kept
                                     : passes * (ranks - 1) * input / ranks;
    // A ring takes more steps than a tree, and a tree's sum sends the whole each way.
    link = std::min(passes * (ranks - 1) * wire.latencyUs + sent / bandwidth,
                    passes * std::log2(ranks) * wire.latencyUs + (passes == 2 ? 2 * input : sent) / bandwidth);
  }
  double memory = (input + output) / rates.memory;
  return {.op = call.op,
          .profile = profile.name,
          .time_us = std::max(link, memory) + rates.collectiveUs,
          .limits_us = {{"link", link}, {"memory", memory}, {"launch", rates.collectiveUs}},
          .bytes = {{"link", sent}, {"memory", input + output}},
          .launches = 1};
}

Estimate costOfProduct(const Collective &call, const Arguments &arguments, const Profile &profile,
                       const EstimateOptions &options) {
  FusedProduct product(arguments);
  product.linear.emplace_back("out_dtype", product.sumType);
  Estimate linear = estimate(kernels::quant_linear, product.linear, profile, options);
  Estimate sum = costOf(call, describe_array(product.sumType, {product.rows, product.columns}), profile);
  Estimate both = total_of({linear, sum});
  // The first chunk's product and the last one's sum have nothing beside them.
  double chunks = std::max(std::ceil(static_cast<double>(product.rows) / static_cast<double>(product.chunkRows)), 1.0);
  both.time_us = std::max(linear.time_us, sum.time_us) + std::min(linear.time_us, sum.time_us) / chunks;
  both.op = call.op;
  both.schedule = linear.schedule;
  return both;
}

auto named(const Collective &call, const auto &work) {
  try {
    return work();
  } catch (const Error &error) {
    throw Error(fmt::format("{}: {}", call.op, error.what()));
  }
}

} // namespace

Shapes infer_shapes(const Collective &collective, const Arguments &arguments) {
  return named(collective, [&] {
    if (collective.op != "matmul_all_reduce") {
      const Array &x = inputOf(arguments);
      return Shapes{{{"out", describe_array(x.dtype(), resolve(collective, x).shape)}}};
    }
    FusedProduct product(arguments);
    resolve(collective, describe_array(product.sumType, {}));
    product.linear.emplace_back("out_dtype", product.sumType);
    return Shapes{{{"out", describe_array(product.outType, {product.rows, product.columns})}},
                  infer_shapes(kernels::quant_linear, product.linear).intermediates};
  });
}

Estimate estimate(const Collective &collective, const Arguments &arguments, const Profile &profile,
                  const EstimateOptions &options) {
  Estimate result = named(collective, [&] {
    return collective.op == "matmul_all_reduce" ? costOfProduct(collective, arguments, profile, options)
                                                : costOf(collective, inputOf(arguments), profile);
  });
  cost::summarize(result);
  cost::applyEstimator(result, arguments, profile);
  return result;
}

} // namespace tile
