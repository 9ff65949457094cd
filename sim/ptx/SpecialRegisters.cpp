#include "sim/ptx/Decoder.h"

namespace tile::sim {
namespace {

using VectorRegister = Dim3 (*)(const Warp &, unsigned lane);
using ScalarRegister = uint64_t (*)(const Warp &, unsigned lane);

const std::unordered_map<std::string_view, VectorRegister> kVectors = {
    {"%tid", [](const Warp &warp,
                unsigned lane) { return positionIn(warp.launch.config.block, warp.index * kWarpSize + lane); }},
    {"%ntid", [](const Warp &warp, unsigned) { return warp.launch.config.block; }},
    {"%ctaid", [](const Warp &warp, unsigned) { return warp.block.index; }},
    {"%nctaid", [](const Warp &warp, unsigned) { return warp.launch.config.grid; }},
    {"%clusterid", [](const Warp &warp, unsigned) { return warp.block.cluster.index; }},
    {"%nclusterid", [](const Warp &warp, unsigned) { return clustersOf(warp.launch.config); }},
    {"%cluster_ctaid",
     [](const Warp &warp, unsigned) { return positionIn(warp.launch.config.cluster, warp.block.rank); }},
    {"%cluster_nctaid", [](const Warp &warp, unsigned) { return warp.launch.config.cluster; }},
};

const std::unordered_map<std::string_view, ScalarRegister> kScalars = {
    {"WARP_SZ", [](const Warp &, unsigned) -> uint64_t { return kWarpSize; }},
    {"%laneid", [](const Warp &, unsigned lane) -> uint64_t { return lane; }},
    {"%warpid", [](const Warp &warp, unsigned) -> uint64_t { return warp.index; }},
    {"%nsmid", [](const Warp &warp, unsigned) -> uint64_t { return warp.launch.config.cores; }},
    {"%cluster_ctarank", [](const Warp &warp, unsigned) -> uint64_t { return warp.block.rank; }},
    {"%cluster_nctarank", [](const Warp &warp, unsigned) { return warp.launch.config.cluster.count(); }},
    {"%dynamic_smem_size",
     [](const Warp &warp, unsigned) -> uint64_t { return warp.launch.config.dynamicSharedBytes; }},
    {"%lanemask_eq", [](const Warp &, unsigned lane) -> uint64_t { return 1u << lane; }},
    {"%lanemask_lt", [](const Warp &, unsigned lane) { return lowBits(kAllLanes, lane); }},
    {"%lanemask_le", [](const Warp &, unsigned lane) { return lowBits(kAllLanes, lane + 1); }},
    {"%lanemask_ge", [](const Warp &, unsigned lane) { return kAllLanes ^ lowBits(kAllLanes, lane); }},
    {"%lanemask_gt", [](const Warp &, unsigned lane) { return kAllLanes ^ lowBits(kAllLanes, lane + 1); }},
};

} // namespace

std::function<uint64_t(const Warp &, unsigned lane)> specialRegister(std::string_view name) {
  if (auto scalar = kScalars.find(name); scalar != kScalars.end())
    return scalar->second;
  std::string_view stem = name.substr(0, name.find('.')), axis = name.substr(stem.size());
  auto vector = kVectors.find(stem);
  uint32_t Dim3::*member = axis == ".x" ? &Dim3::x : axis == ".y" ? &Dim3::y : axis == ".z" ? &Dim3::z : nullptr;
  if (vector == kVectors.end() || !member)
    return nullptr;
  return [get = vector->second, member](const Warp &warp, unsigned lane) { return get(warp, lane).*member; };
}

} // namespace tile::sim
