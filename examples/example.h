// What the examples share.
#pragma once

#include <tile/tile.h>

#include <algorithm>
#include <cstdio>
#include <random>

/// Runs an example on the device that the command line names, or else on the best one. It gives whether it was right.
inline int run_example(int argc, char **argv, bool (*example)(tile::Device)) try {
  tile::Device device = argc > 1 ? tile::Device(argv[1]) : tile::Device::best();
  std::printf("device: %s (%s)\n", device.name().c_str(), device.description().c_str());
  bool right = example(device);
  std::puts(right ? "ok" : "WRONG");
  return right ? 0 : 1;
} catch (const tile::Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

inline tile::Array random_array(tile::Device device, tile::DType type, std::vector<std::int64_t> shape, float low = -1,
                                float high = 1) {
  static std::minstd_rand generator; // NOLINT(bugprone-random-generator-seed): every run sees the same data.
  tile::Array array(device, type, std::move(shape));
  std::vector<float> values(array.size());
  for (float &value : values)
    value = low + (high - low) * static_cast<float>(generator() % 65536) / 65536;
  array.copy_from(values);
  return array;
}
