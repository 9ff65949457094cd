#include "tile/precompiled.h"

#include "core/Fork.h"
#include "core/Numbers.h"
#include "core/Serialize.h"
#include "runtime/AsDeclared.h"
#include "runtime/LoadedKernel.h"
#include "runtime/Precompiled.h"
#include "runtime/cpu/ObjectLoader.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <set>

namespace tile {

bool runtime::hostCanRun(std::string_view processor) {
#ifdef __x86_64__
  // Compilers before 2024 cannot ask for a level by name, so each is known by the features that came with it.
  const char *setting = std::getenv("TILE_CPU_WITHOUT");
  std::string barred = fmt::format(",{},", setting ? setting : "");
  __builtin_cpu_init();
#define TILE_HAS(feature) (__builtin_cpu_supports(feature) && barred.find("," feature ",") == std::string::npos)
  bool v2 = TILE_HAS("sse4.2") && TILE_HAS("popcnt");
  bool v3 = v2 && TILE_HAS("avx") && TILE_HAS("avx2") && TILE_HAS("fma") && TILE_HAS("bmi") && TILE_HAS("bmi2");
  bool v4 = v3 && TILE_HAS("avx512f") && TILE_HAS("avx512bw") && TILE_HAS("avx512cd") && TILE_HAS("avx512dq") &&
            TILE_HAS("avx512vl");
#undef TILE_HAS
  return processor == "x86-64-v4" ? v4 : processor == "x86-64-v3" ? v3 : processor == "x86-64-v2" && v2;
#else
  return processor == kProcessors[0];
#endif
}

namespace {

using runtime::Call;
using runtime::LoadedKernel;

class LinkedEntries final : public runtime::LoadedObject {
public:
  explicit LinkedEntries(const tile_code &code) : code(code) {}
  void *addressOf(const std::string &entry) override { return code.entries[core::parseNumber<size_t>(entry).value()]; }

private:
  const tile_code &code;
};

class Contents {
public:
  explicit Contents(const tile_code &code) : code(code) {
    core::ByteReader reader({code.bytes, code.size});
    if (int64_t format = reader.number(); format != core::kArtifactFormat)
      throw Error(fmt::format("a precompiled kernel has format {}, and this runtime reads format {}; compile it with "
                              "the tilec of the same release",
                              format, core::kArtifactFormat));
    for (size_t left = reader.count(); left > 0; --left) {
      std::string processor(reader.text());
      variants.push_back({processor, processor.empty() || runtime::hostCanRun(processor), reader.artifact()});
    }
  }

  /// Made at first use, and kept for as long as the process.
  static Contents &of(tile_code &code) {
    if (!code.state) {
      auto fresh = std::make_unique<Contents>(code);
      if (void *none = nullptr; code.state.compare_exchange_strong(none, fresh.get()))
        return *fresh.release();
    }
    return *static_cast<Contents *>(code.state.load());
  }

  Call bind(const Arguments &arguments) const {
    std::vector<runtime::NamedArgument> named;
    for (const Argument &argument : arguments)
      named.push_back({argument.name, valueOf(argument)});
    Call call = runtime::bindByName(signature(), named);
    if (!call.device)
      throw Error(signature().kernel + ": no array says which device to run on");
    return call;
  }

  const LoadedKernel &loadedFor(const Call &call) {
    Device device = *call.device;
    std::string target = device.target();
    auto found = std::ranges::find_if(variants, [&](const Variant &each) {
      return each.canRun && each.artifact.target == target && runtime::serves(each.artifact.variant, call);
    });
    if (found == variants.end())
      refuse(device);
    std::scoped_lock lock(mutex);
    for (const auto &[owner, kernel] : found->loaded)
      if (owner == device)
        return kernel;
    const core::Artifact &artifact = found->artifact;
    auto linked = [&] { return runtime::adoptObject(artifact, std::make_unique<LinkedEntries>(code)); };
    return found->loaded
        .emplace_back(device, found->processor.empty() ? LoadedKernel(device, artifact)
                                                       : LoadedKernel(device, artifact, linked()))
        .second;
  }

private:
  struct Variant {
    std::string processor;
    bool canRun;
    core::Artifact artifact;
    std::list<std::pair<Device, LoadedKernel>> loaded;
  };

  const core::Signature &signature() const { return variants.front().artifact.signature; }

  runtime::ArgumentValue valueOf(const Argument &argument) const {
    auto parameter = std::ranges::find(signature().parameters, argument.name, &core::Parameter::name);
    if (parameter == signature().parameters.end())
      return int64_t{0}; // Binding refuses it, and lists the right names.
    if (const auto *array = std::get_if<Array>(&argument.value))
      return runtime::asDeclared(*parameter, *array, signature().kernel);
    if (const auto *real = std::get_if<double>(&argument.value))
      return *real;
    if (const auto *truth = std::get_if<bool>(&argument.value))
      return int64_t{*truth};
    if (const auto *integer = std::get_if<int64_t>(&argument.value))
      return *integer;
    throw Error(fmt::format("{}: argument '{}' must be an array or a number", signature().kernel, argument.name));
  }

  [[noreturn]] void refuse(Device device) const {
    std::set<std::string> targets;
    for (const Variant &each : variants)
      targets.insert(each.processor.empty() ? each.artifact.target : each.processor);
    std::string list;
    for (const std::string &target : targets)
      list += (list.empty() ? "" : ", ") + target;
    throw Error(fmt::format("{}: it was compiled for {}, which device {} ({}) cannot run; add its target to --target",
                            signature().kernel, list, device.name(), device.description()));
  }

  const tile_code &code;
  std::list<Variant> variants;
  core::Mutex mutex;
};

} // namespace

void PrecompiledKernel::operator()(const Arguments &arguments, const Stream &stream) const {
  Call call = Contents::of(*code_).bind(arguments);
  Contents::of(*code_).loadedFor(call).run(call, stream);
}

void PrecompiledKernel::operator()(const Arguments &arguments, const Stream &stream, const Array &workspace) const {
  Call call = Contents::of(*code_).bind(arguments);
  Contents::of(*code_).loadedFor(call).run(call, stream, &workspace);
}

size_t PrecompiledKernel::workspace_bytes(const Arguments &arguments) const {
  Call call = Contents::of(*code_).bind(arguments);
  return Contents::of(*code_).loadedFor(call).workspaceBytes(call);
}

} // namespace tile
