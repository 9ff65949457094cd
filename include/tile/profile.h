// What the performance model knows of a device. docs/estimates.md lists the figures, and gives the file format.
#pragma once

#include "tile/device.h"

#include <functional>
#include <map>

namespace tile {

struct Figure {
  double value = 0;
  /// A measured rate is used as it is. One from a data sheet is multiplied by an efficiency.
  enum class Kind { datasheet, measured } kind = Kind::datasheet;
  std::string source;
};
using Figures = std::map<std::string, Figure, std::less<>>;

/// One level of the network between devices.
struct Link {
  /// It joins ranks whose numbers are equal when divided by this.
  int ranks = 1;
  /// Each pair has a wire of its own, so a smaller group gets less of the bandwidth.
  bool full_mesh = false;
  Figures figures;
};

struct Profile {
  std::string name;
  std::string chip;   ///< As `Device::description` gives it.
  std::string target; ///< What kernels are compiled for.
  Figures figures;
  std::vector<Link> links; ///< The innermost first.

  /// By its name, or by the path of a `.json` file. The user's profiles come before those that are built in.
  static Profile load(const std::string &name_or_path);
  /// The one for that chip. Throws if there is none.
  static Profile of(Device device);
  static std::vector<Profile> all();
  /// Times small and large kernels on a device. What cannot be measured is kept from its profile, if it has one.
  static Profile calibrate(Device device, const std::function<void(const std::string &)> &progress = {});

  std::string json() const;
  /// Writes it to a file, by default among the user's profiles, and gives the path.
  std::string save(std::string path = {}) const;
};

} // namespace tile
