// What the scoreboard calls through ctypes. A call is described as text, an argument to a line: `NAME = VALUE`, or
// `NAME TYPE ADDRESS SIZE...` for a dense tensor on the first GPU.
#include "tests/programs/General.h"
#include "tile/kernels.h"

#include <cstdio>
#include <sstream>

namespace {
using namespace tile;

std::string lastText;

Kernel kernelNamed(const std::string &name) {
  std::vector<Kernel> known = kernels::list();
  known.push_back(general::mxRelu);
  for (const Kernel &kernel : known)
    if (kernel.name() == name)
      return kernel;
  throw Error("there is no kernel " + name);
}

Arguments parseArguments(const std::string &text) {
  Arguments arguments;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name, kind, value;
    words >> name >> kind >> value;
    std::optional<DType> type = parse_dtype(kind);
    if (!type) {
      arguments.emplace_back(name, value);
      continue;
    }
    std::vector<int64_t> shape;
    for (int64_t size = 0; words >> size;)
      shape.push_back(size);
    arguments.emplace_back(name,
                           Array::wrap(Device("cuda"), *type, reinterpret_cast<void *>(std::stoull(value)), shape));
  }
  return arguments;
}

bool succeeds(const std::function<void()> &work) {
  try {
    work();
    return true;
  } catch (const std::exception &error) {
    lastText = error.what();
    return false;
  }
}

} // namespace

extern "C" {

/// The error of the last call that failed, or the schedule that tuning chose.
const char *scoreboardText() { return lastText.c_str(); }

PreparedLaunch *scoreboardPrepare(const char *kernel, const char *arguments) {
  PreparedLaunch *launch = nullptr;
  succeeds([&] { launch = new PreparedLaunch(kernelNamed(kernel).prepare(parseArguments(arguments))); });
  return launch;
}

bool scoreboardLaunch(const PreparedLaunch *launch) { return succeeds(std::cref(*launch)); }

size_t scoreboardWorkspace(const PreparedLaunch *launch) { return launch->workspace_bytes(); }

void scoreboardFree(const PreparedLaunch *launch) { delete launch; }

bool scoreboardTune(const char *kernel, const char *arguments) {
  return succeeds([&] {
    auto show = [](const Trial &trial) {
      std::fprintf(stderr, "    %9.1f us  %s %s\n", trial.time_us, trial.schedule.c_str(), trial.problem.c_str());
    };
    lastText = kernelNamed(kernel).tune(parseArguments(arguments), show).schedule;
  });
}
}
