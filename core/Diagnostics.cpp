#include "core/Diagnostics.h"
#include "core/Fork.h"

#include <cstdio>
#include <cstdlib>

namespace tile {
namespace {

struct Handler {
  core::Mutex mutex;
  std::function<void(const Diagnostic &)> function;
};

Handler &handler() {
  static auto *instance = new Handler;
  return *instance;
}

bool wantsRemarks() {
  const char *setting = std::getenv("TILE_REMARKS");
  return setting && std::string_view(setting) == "1";
}

} // namespace

void core::report(const Diagnostic &diagnostic) {
  std::unique_lock lock(handler().mutex);
  std::function<void(const Diagnostic &)> function = handler().function;
  lock.unlock();
  if (function)
    function(diagnostic);
  else if (diagnostic.severity == Diagnostic::Severity::warning || wantsRemarks())
    std::fprintf(stderr, "%s\n", diagnostic.text.c_str());
}

void set_diagnostic_handler(std::function<void(const Diagnostic &)> function) {
  std::scoped_lock lock(handler().mutex);
  handler().function = std::move(function);
}

} // namespace tile
