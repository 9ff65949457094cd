#include "tests/codegen/metal/StandInRuntime.h"

#include "sim/metal/run/Dispatch.h"
#include "tile/error.h"

#include <cstring>
#include <deque>
#include <functional>
#include <utility>

namespace tile::test {
namespace {

struct Size {
  uint64_t width, height, depth;
};

struct alignas(4096) Page {
  std::array<std::byte, 4096> bytes;
};

/// The fields of every class. A freed object is kept, so that a later use of it is seen.
struct Object {
  std::string type;
  int references = 1;
  std::vector<Object *> held;
  std::string text;
  std::map<std::string, uint64_t> options;
  std::shared_ptr<sim::metal::Program> program;
  std::vector<Page> pages;
  std::span<std::byte> contents;
  /// Of an encoder: its command buffer, and what has been set.
  Object *commands = nullptr, *pipeline = nullptr;
  sim::metal::Dispatch grid;
  /// Of a command buffer.
  std::vector<std::function<void()>> work;
  bool isEncoding = false;
  uint64_t status = 0;
};

constexpr uint64_t kCommitted = 2, kCompleted = 4, kFailed = 5;

std::deque<Object> objects;
std::vector<std::vector<Object *>> pools;
std::deque<Object *> queued;

void require(bool holds, const std::string &mistake) {
  if (!holds)
    standIn().mistakes.push_back(mistake);
}

Object *create(const std::string &type, const std::string &text = "") {
  return &objects.emplace_back(Object{.type = type, .text = text});
}

Object *retain(Object *object) {
  ++object->references;
  return object;
}

void release(Object *object) {
  require(object->references > 0, "a " + object->type + " is released too often");
  if (--object->references != 0)
    return;
  require(object->type != "Encoder" || !object->commands->isEncoding, "an encoder is freed before it has ended");
  for (Object *each : std::exchange(object->held, {}))
    release(each);
}

Object *autorelease(Object *object) {
  require(!pools.empty(), "a " + object->type + " is autoreleased with no pool");
  if (!pools.empty())
    pools.back().push_back(object);
  return object;
}

/// One message, whose arguments are as they lie in registers.
struct Message {
  Object *self;
  std::string selector;
  std::array<uint64_t, 4> words;
  Size first, second;

  Object *object(int number, const std::string &type) const {
    auto *found = reinterpret_cast<Object *>(words[number]);
    require(found->type == type && found->references > 0, selector + " is given no live " + type);
    return found;
  }

  Object *giveError(int number, const std::string &text) const {
    *reinterpret_cast<Object **>(words[number]) = autorelease(create("Error", text));
    return nullptr;
  }
};

/// Comes back in both the integer and the floating-point register.
struct Result {
  uint64_t word;
  double real;
};
Result give(uint64_t word) { return {word}; }
Result give(const void *pointer) { return {reinterpret_cast<uint64_t>(pointer)}; }

void runQueue() {
  for (; !queued.empty(); queued.pop_front()) {
    Object *commands = queued.front();
    commands->status = kCompleted;
    try {
      for (const auto &step : commands->work)
        step();
    } catch (const Error &error) {
      commands->status = kFailed;
      commands->text = error.what();
    }
    release(commands);
  }
}

Object *compile(const Message &m) {
  standIn().options = m.object(1, "Options")->options;
  try {
    auto program = std::make_shared<sim::metal::Program>(m.object(0, "String")->text);
    if (standIn().warns)
      m.giveError(2, "a warning");
    Object *library = create("Library");
    library->program = program;
    return library;
  } catch (const Error &error) {
    return m.giveError(2, error.what());
  }
}

Object *derive(const std::string &type, const Object *from, const std::string &text) {
  Object *made = create(type, text);
  made->program = from->program;
  return made;
}

Object *newBuffer(size_t bytes) {
  Object *buffer = create("Buffer");
  buffer->pages.resize(bytes / sizeof(Page) + 1);
  buffer->contents = {buffer->pages[0].bytes.data(), bytes};
  return buffer;
}

/// A command buffer keeps what it uses.
Result bind(const Message &m, Object *buffer, uint64_t offset) {
  m.self->commands->held.push_back(buffer);
  m.self->grid.buffers.at(m.words[2]) = buffer->contents.subspan(offset);
  return {};
}

Result setOption(const Message &m) {
  require(standIn().hasMathMode || !m.selector.starts_with("setMath"), "this system has no " + m.selector);
  m.self->options[m.selector] = m.selector == "setFastMathEnabled:" ? m.words[0] & 0xFF : m.words[0];
  return {};
}

Result encodeDispatch(const Message &m) {
  require(m.first.height == 1 && m.first.depth == 1 && m.second.height == 1 && m.second.depth == 1 && m.first.width > 0,
          "the grid is not a line");
  sim::metal::Dispatch grid = m.self->grid;
  grid.threadgroups = m.first.width;
  grid.threads = m.second.width;
  m.self->commands->work.emplace_back([grid, pipeline = m.self->pipeline] {
    sim::metal::Counters counters;
    dispatch(*pipeline->program, pipeline->text, grid, counters);
  });
  return {};
}

using M = const Message &;
const std::map<std::string, Result (*)(M)> methods{
    {"NSString stringWithCString:encoding:",
     [](M m) {
       require(m.words[1] == 4, "the text is not UTF-8");
       return give(autorelease(create("String", reinterpret_cast<const char *>(m.words[0]))));
     }},
    {"String UTF8String", [](M m) { return give(m.self->text.c_str()); }},
    {"Error localizedDescription", [](M m) { return give(autorelease(create("String", m.self->text))); }},
    {"Array count", [](M m) { return give(m.self->held.size()); }},
    {"Array objectAtIndex:", [](M m) { return give(m.self->held.at(m.words[0])); }},

    {"Device name", [](M) { return give(autorelease(create("String", "Stand-in GPU"))); }},
    {"Device supportsFamily:", [](M m) { return give(m.words[0] == 1007 && standIn().isAppleSilicon); }},
    {"Device maxBufferLength", [](M) { return give(uint64_t{1} << 30); }},
    {"Device newCommandQueue", [](M) { return give(create("Queue")); }},
    {"Device newBufferWithLength:options:",
     [](M m) {
       require(m.words[0] > 0 && m.words[0] <= 1 << 30 && m.words[1] == 0, "a buffer is empty, too long or not shared");
       return give(newBuffer(m.words[0]));
     }},
    {"Buffer contents", [](M m) { return give(m.self->contents.data()); }},

    {"MTLCompileOptions alloc", [](M) { return give(create("Uninitialized")); }},
    {"Uninitialized init",
     [](M m) {
       m.self->type = "Options";
       return give(m.self);
     }},
    {"Options respondsToSelector:",
     [](M m) { return give(standIn().hasMathMode && *reinterpret_cast<std::string *>(m.words[0]) == "setMathMode:"); }},
    {"Options setLanguageVersion:", setOption},
    {"Options setMathMode:", setOption},
    {"Options setMathFloatingPointFunctions:", setOption},
    {"Options setFastMathEnabled:", setOption},
    {"Device newLibraryWithSource:options:error:", [](M m) { return give(compile(m)); }},
    {"Library newFunctionWithName:",
     [](M m) {
       for (const sim::metal::Kernel &kernel : m.self->program->kernels)
         if (kernel.name == m.object(0, "String")->text)
           return give(derive("Function", m.self, kernel.name));
       return Result();
     }},
    {"Device newComputePipelineStateWithFunction:error:",
     [](M m) { return give(derive("Pipeline", m.object(0, "Function"), m.object(0, "Function")->text)); }},
    {"Pipeline threadExecutionWidth", [](M) { return give(standIn().simdWidth); }},
    {"Pipeline maxTotalThreadsPerThreadgroup", [](M) { return give(standIn().maxThreads); }},

    {"Queue commandBuffer", [](M) { return give(autorelease(create("Commands"))); }},
    {"Commands computeCommandEncoder",
     [](M m) {
       Object *encoder = autorelease(create("Encoder"));
       encoder->commands = m.self;
       m.self->isEncoding = true;
       return give(encoder);
     }},
    {"Encoder setComputePipelineState:",
     [](M m) {
       m.self->pipeline = retain(m.object(0, "Pipeline"));
       m.self->commands->held.push_back(m.self->pipeline);
       return Result();
     }},
    {"Encoder setBytes:length:atIndex:",
     [](M m) {
       require(m.words[1] > 0 && m.words[1] <= 4096, "setBytes carries 1 to 4096 bytes");
       Object *copy = newBuffer(m.words[1]);
       std::memcpy(copy->contents.data(), reinterpret_cast<const void *>(m.words[0]), m.words[1]);
       return bind(m, copy, 0);
     }},
    {"Encoder setBuffer:offset:atIndex:", [](M m) { return bind(m, retain(m.object(0, "Buffer")), m.words[1]); }},
    {"Encoder dispatchThreadgroups:threadsPerThreadgroup:", encodeDispatch},
    {"Encoder endEncoding",
     [](M m) {
       m.self->commands->isEncoding = false;
       return Result();
     }},
    {"Commands commit",
     [](M m) {
       require(!m.self->isEncoding && m.self->status == 0, "a command buffer is committed twice, or while encoding");
       m.self->status = kCommitted;
       queued.push_back(retain(m.self));
       if (standIn().isQuick)
         runQueue();
       return Result();
     }},
    {"Commands waitUntilCompleted",
     [](M m) {
       require(m.self->status >= kCommitted, "the wait for a command buffer would never end");
       runQueue();
       return Result();
     }},
    {"Commands status", [](M m) { return give(m.self->status); }},
    {"Commands error", [](M m) { return give(autorelease(create("Error", m.self->text))); }},
    {"Commands GPUStartTime", [](M m) { return Result{0, m.self->status == kCompleted ? 100.0 : 0}; }},
    {"Commands GPUEndTime", [](M m) { return Result{0, m.self->status == kCompleted ? 100 + kStandInSeconds : 0}; }},
};

Result send(const Message &m) {
  if (!m.self)
    return {};
  std::string name = m.self->type + " " + m.selector;
  standIn().messages.push_back(name);
  require(m.self->references > 0, name + " is sent to a freed object");
  require(m.self->type != "Encoder" || m.self->commands->isEncoding, name + " comes after the end");
  if (m.selector == "retain")
    return give(retain(m.self));
  if (m.selector == "release") {
    release(m.self);
    return {};
  }
  if (standIn().failing.contains(m.selector))
    return m.selector.ends_with("WithFunction:error:") ? give(m.giveError(1, "Metal's own words")) : Result();
  auto method = methods.find(name);
  require(method != methods.end(), name + " is not a method");
  return method == methods.end() ? Result() : method->second(m);
}

} // namespace

StandIn &standIn() {
  static StandIn state;
  return state;
}

std::multiset<std::string> liveObjects() {
  std::multiset<std::string> types;
  for (const Object &object : objects)
    if (object.references > 0)
      types.insert(object.type);
  return types;
}

extern "C" {

const void *sel_registerName(const char *name) {
  static std::set<std::string> names;
  return &*names.insert(name).first;
}

void *objc_getClass(const char *name) {
  static std::map<std::string, Object> classes;
  return &classes.try_emplace(name, Object{.type = name}).first->second;
}

void *objc_autoreleasePoolPush() {
  pools.emplace_back();
  return reinterpret_cast<void *>(pools.size());
}

void objc_autoreleasePoolPop(void *token) {
  require(reinterpret_cast<size_t>(token) == pools.size(), "pools are popped out of order");
  for (Object *object : pools.back())
    release(object);
  pools.pop_back();
}

void *MTLCopyAllDevices() {
  Object *array = create("Array");
  if (standIn().listsDevice)
    array->held.push_back(create("Device"));
  return array;
}

void *MTLCreateSystemDefaultDevice() { return standIn().hasDefaultDevice ? create("Device") : nullptr; }

// On x86-64 the first six words come in registers, and large structures on the stack, whatever the method.
Result objc_msgSend(Object *self, const std::string *selector, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                    Size first, Size second) {
  return send({self, *selector, {a, b, c, d}, first, second});
}
}

} // namespace tile::test
