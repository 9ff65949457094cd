#include "tests/codegen/ascend/Harness.h"

#include "runtime/Registry.h"
#include "sim/ascend/Device.h"

#include <regex>
#include <sstream>

namespace tile::test {
namespace {

Edit pendingEdit;
std::string lastText;

class EditedKernel final : public runtime::Executable {
public:
  EditedKernel(runtime::Backend &simulator, core::Artifact artifact)
      : simulator(simulator), artifact(std::move(artifact)) {}

  void run(std::span<const int64_t> frame, runtime::StreamHandle stream) override {
    core::Artifact edited = artifact;
    lastText = artifact.code;
    edited.code = pendingEdit ? pendingEdit(lastText) : lastText;
    simulator.load(edited)->run(frame, stream);
  }

private:
  runtime::Backend &simulator;
  core::Artifact artifact;
};

class EditingDevice final : public runtime::HostBackend {
public:
  explicit EditingDevice(const std::string &target) : simulator(sim::makeAscendSimulator(target)) {}

  std::string name() const override { return simulator->name(); }
  std::string description() const override { return simulator->description(); }
  std::string target() const override { return simulator->target(); }
  int cores() const override { return simulator->cores(); }
  void *allocate(size_t bytes) override { return simulator->allocate(bytes); }
  void release(void *address) noexcept override { simulator->release(address); }
  std::vector<std::pair<std::string, uint64_t>> statistics() const override { return simulator->statistics(); }
  std::unique_ptr<runtime::Executable> load(const core::Artifact &artifact) override {
    return std::make_unique<EditedKernel>(*simulator, artifact);
  }

private:
  std::unique_ptr<runtime::Backend> simulator;
};

const runtime::DeviceKind a2("a2", [] { return std::make_unique<EditingDevice>("ascend-a2"); });
const runtime::DeviceKind a5("a5", [] { return std::make_unique<EditingDevice>("ascend-a5"); });

/// Applies a change to each line, which must change some.
Edit eachLine(const std::function<std::string(const std::string &)> &change, const std::string &sought) {
  return [=](const std::string &text) {
    std::string result;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);)
      result += change(line) + "\n";
    if (result == text)
      throw std::logic_error("the text lacks " + sought);
    return result;
  };
}

} // namespace

Edit without(const std::vector<std::string> &words) {
  auto blank = [=](const std::string &line) {
    return std::ranges::all_of(words, [&](const std::string &word) { return line.find(word) != std::string::npos; })
               ? ""
               : line;
  };
  return eachLine(blank, words.front());
}

Edit replacing(const std::string &pattern, const std::string &replacement) {
  return eachLine([=, sought = std::regex(pattern)](
                      const std::string &line) { return std::regex_replace(line, sought, replacement); },
                  pattern);
}

void OnAscend::SetUp() {
  OnDevice::SetUp();
  pendingEdit = nullptr;
}

std::map<std::string, uint64_t> OnAscend::launch(const Kernel &kernel, const Arguments &arguments, const Edit &edit) {
  std::map<std::string, uint64_t> counts;
  for (const auto &[name, count] : device().statistics())
    counts[name] -= count;
  pendingEdit = edit;
  kernel(arguments);
  for (const auto &[name, count] : device().statistics())
    counts[name] += count;
  return counts;
}

const std::string &OnAscend::text() { return lastText; }

} // namespace tile::test
