#include "tile/report.h"

#include <fmt/ranges.h>

namespace tile {
namespace {

std::string describe(std::optional<int64_t> number, std::string_view unit) {
  return number ? fmt::format("{} {}", *number, unit) : "depends on the sizes";
}

std::string describe(const MultiplyReport &multiply) {
  return fmt::format("  instruction: {}\n    operands: {} x {}\n    scales: {}\n    tile: {}x{}x{}\n",
                     multiply.instruction, name_of(multiply.left), name_of(multiply.right),
                     multiply.scale ? fmt::format("{}, block {}", name_of(*multiply.scale), multiply.block) : "none",
                     multiply.rows, multiply.columns, multiply.depth);
}

std::string describe(const LaunchReport &launch) {
  std::string text = fmt::format("  source: {}\n", fmt::join(launch.sources, ", "));
  text += fmt::format("  grid: {}\n", describe(launch.grid, "blocks"));
  if (launch.threads)
    text += fmt::format("  threads: {}\n", launch.threads);
  if (launch.registers)
    text += fmt::format("  registers: {}\n", launch.registers);
  text += fmt::format("  workspace: {}\n", describe(launch.workspace_bytes, "bytes"));
  if (launch.multiplies.empty())
    text += "  instruction: none\n";
  for (const MultiplyReport &multiply : launch.multiplies)
    text += describe(multiply);
  text += fmt::format("  cluster: {}x{}\n  engines: {}\n  stages: {}\n", launch.cluster_rows, launch.cluster_columns,
                      fmt::join(launch.engines, " "), launch.stages);
  if (launch.accumulator_stages)
    text += fmt::format("  accumulator stages: {}\n", launch.accumulator_stages);
  for (const MemoryReport &memory : launch.memories)
    text += fmt::format("  {} memory: {} bytes\n", memory.name, memory.bytes);
  return text;
}

} // namespace

std::string Report::str() const {
  std::string text = fmt::format("kernel: {}\ntarget: {}\nschedule: {}\nworkspace: {}\n", kernel, target, schedule,
                                 describe(workspace_bytes, "bytes"));
  for (size_t number = 0; number < launches.size(); ++number)
    text += fmt::format("launch {}\n{}", number, describe(launches[number]));
  return text;
}

} // namespace tile
