#include "tile/profile.h"
#include "tools/tilec/Commands.h"

#include <fmt/core.h>

#include <iostream>

namespace tile::cli {
namespace {

void calibrate(const Options &options) {
  Profile profile = Profile::calibrate(deviceOf(options), [](const std::string &step) { std::cerr << step << "\n"; });
  std::string path = profile.save(options.output);
  std::cout << "The profile " << profile.name << " is in " << path << "\n";
}

} // namespace

void devices(const Options &options) {
  if (options.calibrates ? options.listsProfiles : !options.device.empty() || !options.output.empty())
    throw UsageError("devices takes nothing, or --profiles, or --calibrate with --device D and -o FILE");
  if (options.calibrates)
    return calibrate(options);
  if (options.listsProfiles) {
    for (const Profile &profile : Profile::all())
      std::cout << fmt::format("{:<15} {:<12}{}\n", profile.name, profile.target, profile.chip);
    return;
  }
  for (const Device &device : Device::all())
    std::cout << fmt::format("{:<15}{}\n", device.name(), device.description());
}

} // namespace tile::cli
