// A program: parsing and checking it, and the cache of those that have been parsed.
#include "jit/Program.h"

#include "core/Diagnostics.h"
#include "io/CacheFolder.h"
#include "jit/Context.h"
#include "jit/Limits.h"
#include "jit/Remarks.h"
#include "passes/Pipeline.h"

#include <deque>

namespace tilec {
namespace {

using tile::core::Variant;

struct ProgramCache {
  static constexpr size_t kRecent = 64;
  tile::core::Mutex mutex;
  std::map<std::string, std::weak_ptr<Program>> byText;
  /// Keeps the code of a Kernel that is made anew for each call.
  std::deque<std::shared_ptr<Program>> recent;
};

} // namespace

std::shared_ptr<Program> Program::parse(std::string text, const std::string &sourceName) {
  // Never destroyed: a device's driver may be gone by the time that static objects are.
  static auto *cache = new ProgramCache;
  std::unique_lock lock(cache->mutex);
  if (auto found = cache->byText.find(text); found != cache->byText.end())
    if (std::shared_ptr<Program> program = found->second.lock())
      return program;
  lock.unlock();
  std::shared_ptr<Program> program(new Program(std::move(text), sourceName));
  lock.lock();
  std::erase_if(cache->byText, [](const auto &entry) { return entry.second.expired(); });
  // Another thread may have got there first, and its code must not be compiled a second time.
  std::weak_ptr<Program> &listed = cache->byText[program->text];
  if (std::shared_ptr<Program> earlier = listed.lock())
    return earlier;
  listed = program;
  cache->recent.push_back(program);
  // Unloading code waits for the device, which other threads should not have to.
  std::shared_ptr<Program> oldest;
  if (cache->recent.size() > ProgramCache::kRecent) {
    oldest = std::move(cache->recent.front());
    cache->recent.pop_front();
  }
  lock.unlock();
  return program;
}

Program::Program(std::string source, std::string name) : text(std::move(source)), sourceName(std::move(name)) {
  advise(withKernel([&](Context &context, KernelOp kernel) {
    context.check(checkLimits(kernel), kernel.getKernelName());
    FailureOr<tile::core::Signature> checked = checkProgram(kernel);
    context.check(checked, kernel.getKernelName());
    parameters = std::move(*checked);
    std::string bare;
    llvm::raw_string_ostream stream(bare);
    kernel->print(stream, OpPrintingFlags().enableDebugInfo(false).assumeVerified());
    digest = digestOf(bare);
  }));
}

Program::Advice Program::withKernel(const std::function<void(Context &, KernelOp)> &work) const {
  Advice advice;
  runOnLargeStack([&] {
    Context context;
    work(context, context.parse(text, sourceName));
    advice = std::move(context.advice);
  });
  return advice;
}

Program::Advice Program::withLowering(const Variant &variant,
                                      const std::function<void(Context &, KernelOp)> &lowering) const {
  return withKernel([&](Context &context, KernelOp kernel) {
    Remarks remarks(kernel);
    specialize(kernel, variant);
    lowering(context, kernel);
    remarks.emitFor(kernel);
  });
}

void Program::advise(const Advice &advice) {
  for (const tile::Diagnostic &diagnostic : advice) {
    std::unique_lock lock(listing);
    bool isNew = advised.insert(diagnostic.text).second;
    lock.unlock();
    if (isNew)
      tile::core::report(diagnostic);
  }
}

} // namespace tilec
