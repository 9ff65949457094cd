#include "tests/sim/Harness.h"

#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <sstream>

namespace tile::sim::testing {

void *Bench::allocateBytes(size_t bytes) {
  void *data = allocations.emplace_back(bytes / sizeof(Page) + 1).data();
  std::memset(data, 0xFF, bytes);
  memory.add(data, bytes);
  return data;
}

void Bench::run(const std::string &ptx) {
  Program program(ptx);
  std::string entry = program.entries().at(0);
  std::vector<std::byte> arguments;
  for (size_t i = 0; i < values.size(); ++i) {
    arguments.resize(program.parameters(entry).at(i).offset);
    arguments.insert(arguments.end(), values[i].begin(), values[i].end());
  }
  program.launch(entry, config, arguments, memory, counters);
}

std::string readPtx(const std::string &name) {
  std::ostringstream text;
  text << std::ifstream(TILE_SIM_TEST_PTX "/" + name).rdbuf();
  return text.str();
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  size_t position = text.find(from);
  if (position == std::string::npos)
    throw std::logic_error(fmt::format("the text has no '{}'", from));
  for (; position != std::string::npos; position = text.find(from, position + to.size()))
    text.replace(position, from.size(), to);
  return text;
}

std::string kernelOf(std::string_view statements) {
  return fmt::format(R"(.version 8.0
.target sm_90a
.address_size 64
.global .align 16 .u32 table[4] = {{10, 20, 30, 40}};
.visible .entry test(.param .u64 output) {{
  .shared .align 128 .b8 smem[1024];
  .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>, tid, slot; .reg .b64 %d<8>, out;
  mov.u32 tid, %tid.x; mov.u32 slot, smem; mad.lo.u32 slot, tid, 4, slot;
  ld.param.u64 out, [output]; mad.wide.u32 out, tid, 8, out;
{}
  st.global.u64 [out], %d0;
}}
)",
                     statements);
}

std::vector<uint64_t> runThreads(std::string_view statements, uint32_t threads, uint64_t seed, Counters *counters) {
  Bench bench;
  std::span<uint64_t> output = bench.allocate<uint64_t>(threads);
  bench.pass(output.data());
  bench.config = {.block = {threads}, .seed = seed};
  bench.run(kernelOf(statements));
  if (counters)
    *counters = bench.counters;
  return {output.begin(), output.end()};
}

::testing::AssertionResult reports(const std::function<void()> &action, Fault fault,
                                   const std::vector<std::string> &phrases) {
  try {
    action();
  } catch (const Report &report) {
    if (report.fault != fault)
      return ::testing::AssertionFailure() << "expected '" << nameOf(fault) << "', got " << report.what();
    for (const std::string &phrase : phrases)
      if (std::string_view(report.what()).find(phrase) == std::string_view::npos)
        return ::testing::AssertionFailure() << "no '" << phrase << "' in " << report.what();
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was reported";
}

} // namespace tile::sim::testing
