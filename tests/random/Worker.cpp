#include "tests/random/Worker.h"

#include <csignal>
#include <cstring>
#include <iostream>
#include <poll.h>
#include <sys/wait.h>
#include <system_error>
#include <unistd.h>

namespace tile::random {
namespace {

constexpr int kPatienceSeconds = 120;

} // namespace

// A reply is a digit for the verdict's kind, the detail, and a null character.
void Worker::serve(Device device) {
  set_diagnostic_handler([](const Diagnostic &) {});
  for (std::string name, action; std::cin >> name >> action;) {
    Program program = generate(Case::parse(name).value());
    Verdict verdict = action == "check" ? random::check(program, device)
                                        : Verdict{Verdict::Agrees, random::describe(program, device, action)};
    std::cout << static_cast<int>(verdict.kind) << verdict.detail << '\0' << std::flush;
  }
}

void Worker::start() {
  int toChild[2], fromChild[2];
  process = pipe(toChild) == 0 && pipe(fromChild) == 0 ? fork() : -1;
  if (process < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (process == 0) {
    dup2(toChild[0], STDIN_FILENO);
    dup2(fromChild[1], STDOUT_FILENO);
    for (int end : {toChild[0], toChild[1], fromChild[0], fromChild[1]})
      close(end);
    execlp(self.c_str(), self.c_str(), device.c_str(), "--serve", nullptr);
    _exit(127);
  }
  close(toChild[0]);
  close(fromChild[1]);
  requests = toChild[1];
  replies = fromChild[0];
  std::signal(SIGPIPE, SIG_IGN);
}

int Worker::stop() {
  int status = 0;
  if (process <= 0)
    return status;
  kill(process, SIGKILL);
  waitpid(std::exchange(process, 0), &status, 0);
  close(requests);
  close(replies);
  return status;
}

Verdict Worker::ask(const std::string &request) {
  if (process == 0)
    start();
  std::string line = request + "\n", reply;
  bool alive = ::write(requests, line.data(), line.size()) == std::ssize(line);
  while (alive && !reply.ends_with('\0')) {
    if (pollfd waiting{replies, POLLIN}; poll(&waiting, 1, kPatienceSeconds * 1000) == 0) {
      stop();
      return {Verdict::TimedOut, "no answer in " + std::to_string(kPatienceSeconds) + " s"};
    }
    char buffer[4096];
    ssize_t count = read(replies, buffer, sizeof(buffer));
    alive = count > 0;
    if (alive)
      reply.append(buffer, count);
  }
  if (!alive) {
    int status = stop();
    return {Verdict::Crashed,
            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exit status " + std::to_string(WEXITSTATUS(status))};
  }
  Verdict verdict{static_cast<Verdict::Kind>(reply[0] - '0'), reply.substr(1, reply.size() - 2)};
  // What a failure leaves behind must not spoil the next program.
  if (verdict.kind == Verdict::Faulted)
    stop();
  return verdict;
}

} // namespace tile::random
