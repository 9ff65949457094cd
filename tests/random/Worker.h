#pragma once

#include "tests/random/Check.h"

#include <sys/types.h>

namespace tile::random {

/// Checks programs in another process, so that a crash or a hang is a verdict like any other.
class Worker {
public:
  /// `self` is the path of this tool, which runs `serve` when it is given `DEVICE --serve`.
  Worker(std::string self, std::string device) : self(std::move(self)), device(std::move(device)) {}
  Worker(const Worker &) = delete;
  ~Worker() { stop(); }

  Verdict check(const Case &which) { return ask(which.str() + " check"); }
  std::string describe(const Case &which, const std::string &stage) { return ask(which.str() + " " + stage).detail; }

  /// Answers each line of standard input, which is a case and then `check` or a stage.
  static void serve(Device device);

private:
  Verdict ask(const std::string &request);
  void start();
  /// Gives the status that the process ended with.
  int stop();

  std::string self, device;
  pid_t process = 0;
  int requests = -1, replies = -1;
};

} // namespace tile::random
