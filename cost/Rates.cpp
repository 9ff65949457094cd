#include "cost/Rates.h"

#include "core/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tile::cost {
namespace {

/// Takes figures by name, and so learns which names there are.
class Reader {
public:
  Reader(const Profile &profile, const Figures &figures) : profile(profile), figures(figures) {}

  double number(const std::string &name, std::optional<double> otherwise = std::nullopt, double least = 0,
                double most = 1e30) {
    known.push_back(name);
    auto found = figures.find(name);
    if (found == figures.end() && !otherwise)
      refuse(fmt::format("it lacks the figure '{}'", name));
    if (found == figures.end())
      return *otherwise;
    if (double value = found->second.value; std::isnan(value) || value < least || value > most)
      refuse(fmt::format("its figure '{}' is {}, but must be from {} to {}", name, value, least, most));
    return found->second.value;
  }

  double efficiency(const std::string &name, double otherwise) { return number(name, otherwise, 1e-6, 1); }

  /// From a figure for each second, to one for each microsecond.
  double rate(const std::string &name, double efficiency, std::optional<double> otherwise = std::nullopt) {
    double value = number(name, otherwise, 1);
    auto found = figures.find(name);
    return found == figures.end() ? value
                                  : value / 1e6 * (found->second.kind == Figure::Kind::measured ? 1 : efficiency);
  }

  void refuseOthers() const {
    for (const auto &[name, figure] : figures)
      if (std::ranges::find(known, name) == known.end())
        refuse(fmt::format("there is no figure '{}'{}", name, core::suggestion(name, known)));
  }

  [[noreturn]] void refuse(const std::string &problem) const {
    throw Error(fmt::format("profile {}: {}", profile.name, problem));
  }

private:
  const Profile &profile;
  const Figures &figures;
  std::vector<std::string> known;
};

size_t bitsOf(size_t type) { return type == kTf32 ? 32 : bit_width(static_cast<DType>(type)); }

} // namespace

std::string matrixTypeName(size_t type) {
  return type == kTf32 ? "tf32" : std::string(name_of(static_cast<DType>(type)));
}

Rates::Rates(const Profile &profile) {
  Reader read(profile, profile.figures);
  double computing = read.efficiency("compute_efficiency", 0.75), moving = read.efficiency("memory_efficiency", 0.85);
  cores = static_cast<int>(read.number("cores", std::nullopt, 1, 1 << 16));
  vector = read.rate("vector_ops_per_s", computing);
  memory = read.rate("memory_bytes_per_s", moving);
  cache = read.rate("cache_bytes_per_s", moving, 2.5 * memory);
  cacheBytes = read.number("cache_bytes", 0);
  launchUs = read.number("launch_us", 4);
  nextLaunchUs = read.number("next_launch_us", launchUs / 2);
  itemUs = read.number("item_us", 0.3);
  latencyUs = read.number("latency_us", 0.7);
  collectiveUs = read.number("collective_us", 10);

  for (size_t type = 0; type < kMatrixTypes; ++type) {
    matrix[type] = read.rate("matrix_ops_per_s." + matrixTypeName(type), computing, 0);
    isStated[type] = matrix[type] > 0;
  }
  // The stated type that is nearest in width and no narrower, or else the vector unit.
  for (size_t type = 0; type < kMatrixTypes; ++type) {
    std::optional<size_t> like;
    for (size_t other = 0; other < kTf32; ++other)
      if (isStated[other] && bitsOf(other) >= bitsOf(type) && (!like || bitsOf(other) < bitsOf(*like)))
        like = other;
    if (!isStated[type])
      matrix[type] = type == kTf32 ? matrix[static_cast<size_t>(bf16)] / 2 : like ? matrix[*like] : vector;
  }
  read.refuseOthers();

  for (const Link &link : profile.links) {
    Reader readLink(profile, link.figures);
    if (link.ranks < 2 || (!links.empty() && link.ranks <= links.back().ranks))
      read.refuse("each link must join at least 2 ranks, and more than the link before it");
    links.push_back({link.ranks, link.full_mesh, readLink.rate("bytes_per_s", readLink.efficiency("efficiency", 0.7)),
                     readLink.number("latency_us", 2)});
    readLink.refuseOthers();
  }
}

} // namespace tile::cost
