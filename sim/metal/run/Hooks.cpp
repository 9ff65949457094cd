// What compiled code calls. compile/StandIn.cpp declares each but the first.
#include "sim/metal/run/Threadgroup.h"

#include <bit>
#include <cmath>
#include <map>

namespace tile::sim::metal {
namespace {

Threadgroup &group() { return *Threadgroup::current; }

template <typename Lambda> Hook plain(Lambda lambda) { return {reinterpret_cast<void *>(+lambda), false}; }
template <typename Lambda> Hook sited(Lambda lambda) { return {reinterpret_cast<void *>(+lambda), true}; }

} // namespace

Hook hookNamed(std::string_view name) {
  static const auto *hooks = new std::map<std::string_view, Hook>{
      {"__tile_access", sited([](uint32_t site, uint64_t address) { group().access(site, address); })},
      {"__tile_lane", plain([] { return group().lane(); })},
      {"__tile_barrier", sited([](uint32_t site, uint32_t flags, uint32_t all) { group().barrier(site, flags, all); })},
      {"__tile_shuffle",
       sited([](uint32_t site, uint32_t value, uint32_t lane) { return group().shuffle(site, value, lane); })},
      {"__tile_agree",
       sited([](uint32_t site, uint64_t address, uint64_t stride) { group().agree(site, address, stride); })},
      {"__tile_multiply", sited([](uint32_t site, float a0, float a1, float b0, float b1, float c0, float c1) {
         return std::bit_cast<uint64_t>(group().multiply(site, {a0, a1}, {b0, b1}, {c0, c1}));
       })},
      {"__tile_exp", plain([](float x) { return std::exp(x); })},
      {"__tile_exp2", plain([](float x) { return std::exp2(x); })},
      {"__tile_log", plain([](float x) { return std::log(x); })},
      {"__tile_log2", plain([](float x) { return std::log2(x); })},
      {"__tile_sin", plain([](float x) { return std::sin(x); })},
      {"__tile_cos", plain([](float x) { return std::cos(x); })},
      {"__tile_tanh", plain([](float x) { return std::tanh(x); })},
      {"__tile_rsqrt", plain([](float x) { return static_cast<float>(1 / std::sqrt(double{x})); })},
      {"__tile_pow", plain([](float x, float y) { return std::pow(x, y); })},
  };
  auto found = hooks->find(name);
  return found == hooks->end() ? Hook() : found->second;
}

} // namespace tile::sim::metal
