#include "runtime/Internals.h"
#include "runtime/LoadedKernel.h"
#include "runtime/Overlap.h"
#include "runtime/Placement.h"
#include "runtime/Registry.h"

#include <gtest/gtest.h>

#include <bit>
#include <random>
#include <set>

namespace {
using namespace tile;
using namespace tile::core;
using namespace tile::runtime;
using Named = std::vector<NamedArgument>;

const Expr rows = Expr::slot(0), columns = Expr::slot(1);

Signature scaling() {
  return {"scaling",
          {"M", "K"},
          {{"out", Role::Output, f32, {rows, columns}},
           {"x", Role::Input, f32, {rows, columns}},
           {"scale", Role::Input, f8e8m0, {rows, Expr::combine(IntegerOp::CeilDiv, columns, 32)}, Storage::Paired},
           {"count", Role::Scalar, i8}},
          {{rows, 100, true, "f.cpp:3: too many rows"}}};
}

Array make(DType type, std::vector<int64_t> shape) { return {Device("cpu"), type, std::move(shape)}; }

Named argumentsWith(const std::string &name = "", const ArgumentValue &value = 0.0) {
  Named arguments{
      {"x", make(f32, {3, 80})}, {"scale", make(f8e8m0, {3, 2, 2})}, {"out", make(f32, {3, 80})}, {"count", 5.0}};
  for (NamedArgument &argument : arguments)
    if (argument.name == name)
      argument.value = value;
  return arguments;
}

std::string errorOf(const Named &arguments, const Signature &signature = scaling()) {
  try {
    bindByName(signature, arguments);
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

TensorFacts factsOf(const Array &array) {
  Signature signature{.parameters = {{"x", Role::Input, array.dtype(), {array.shape().begin(), array.shape().end()}}}};
  return bindByName(signature, Named{{"x", array}}).variant.parameters[0];
}

TEST(Bind, FillsTheFrame) {
  Named arguments = argumentsWith();
  auto address = [&](int index) { return reinterpret_cast<intptr_t>(std::get<Array>(arguments[index].value).data()); };
  Call call = bindByName(scaling(), arguments);
  EXPECT_EQ(call.frame, (std::vector<int64_t>{3, 80, address(2), 80, 1, address(0), 80, 1, address(1), 4, 2, 1, 5}));
  EXPECT_EQ(call.variant.sizes, (std::vector<IndexFacts>{{64, 1, true}, {128, 16, true}}));
  EXPECT_EQ(call.device, Device("cpu"));
}

TEST(Bind, NamesTheArgumentAndBothValues) {
  EXPECT_EQ(errorOf(argumentsWith("out", make(f32, {3, 81}))),
            "scaling: argument 'out' has shape [3, 81], but must have shape [3, 80], which is [M, K] (M = 3 from 'x', "
            "K = 80 from 'x')");
  EXPECT_EQ(errorOf(argumentsWith("x", make(f16, {3, 80}))),
            "scaling: argument 'x' has type f16, but must have type f32");
  EXPECT_EQ(errorOf(argumentsWith("x", make(f32, {3}))),
            "scaling: argument 'x' has shape [3] of rank 1, but must have rank 2: [M, K]");
  EXPECT_EQ(errorOf(argumentsWith("x", 1.0)), "scaling: argument 'x' must be an array, but is a number");
  EXPECT_EQ(errorOf(argumentsWith("count", int64_t{128})),
            "scaling: argument 'count' is 128, but its type i8 holds the whole numbers from -128 to 127");
  EXPECT_EQ(errorOf(argumentsWith("x", Array(Device("ref"), f32, {3, 80}))),
            "scaling: argument 'x' is on device ref, but 'out' is on cpu");
  EXPECT_EQ(errorOf({{"y", 0.0}}), "scaling: there is no argument 'y'; it takes out, x, scale, count");
  EXPECT_EQ(errorOf({{"x", 0.0}, {"x", 0.0}}), "scaling: argument 'x' is given twice");
  EXPECT_EQ(errorOf({}), "scaling: argument 'out' is missing; it takes out, x, scale, count");
  Signature strict = scaling();
  strict.requirements[0].rhs = 2;
  EXPECT_EQ(errorOf(argumentsWith(), strict),
            "scaling: f.cpp:3: too many rows, but M = 3 is more than 2 (M = 3 from 'x')");
}

TEST(Bind, TakesSizesFromPaddedStorageOnlyWhenNothingElseGivesThem) {
  Signature signature{"k",
                      {"M", "K"},
                      {{"a", Role::Input, i8, {rows, columns}, Storage::Nz},
                       {"b", Role::Input, i8, {columns}},
                       {"out", Role::Output, i8, {rows, columns}}}};
  Array packed = describeArray(i8, {2, 3, 16, 32});
  EXPECT_EQ(inferShapes(signature, Named{{"a", packed}})[2], (std::vector<int64_t>{48, 64}));
  EXPECT_EQ(inferShapes(signature, Named{{"a", packed}, {"b", describeArray(i8, {40})}})[2],
            (std::vector<int64_t>{48, 40}));
  EXPECT_THROW(inferShapes(signature, Named{{"a", packed}, {"b", describeArray(i8, {32})}}), Error);
}

TEST(Bind, AssumesOnlyWhatHolds) {
  Array memory = make(f32, {1000});
  EXPECT_EQ(factsOf(memory.as_strided({4, 8}, {8, 1})), (TensorFacts{1, true, true, true}));
  EXPECT_EQ(factsOf(memory.as_strided({4, 8}, {8, 1}, 1)), (TensorFacts{1, false, false, true}));
  EXPECT_EQ(factsOf(memory.as_strided({4, 7}, {7, 1})), (TensorFacts{1, false, true, true}));
  EXPECT_EQ(factsOf(memory.as_strided({1, 7}, {7, 1})), (TensorFacts{1, true, true, true}));
  EXPECT_EQ(factsOf(memory.as_strided({4, 8}, {1, 12})), (TensorFacts{0, true, true, false}));
  EXPECT_EQ(factsOf(memory.as_strided({4, 8}, {0, 1})), (TensorFacts{1, false, true, false}));
  EXPECT_EQ(factsOf(memory.as_strided({4, 8}, {16, 2})), (TensorFacts{-1, false, true, false}));
  EXPECT_FALSE(factsOf(make(f32, {0, 8})).aligned);
}

TEST(Bind, RefusesOverlapButNotInterleaving) {
  Array wide = make(f32, {3, 160});
  Named arguments = argumentsWith("x", wide.as_strided({3, 80}, {160, 1}));
  arguments[2].value = wide.as_strided({3, 80}, {160, 1}, 80);
  EXPECT_EQ(errorOf(arguments), "");
  arguments[2].value = wide.as_strided({3, 80}, {160, 1}, 79);
  EXPECT_EQ(
      errorOf(arguments),
      "scaling: argument 'out' is written, but overlaps 'x'; pass separate memory, or declare one inout argument");
  EXPECT_NE(errorOf(argumentsWith("out", wide.as_strided({3, 80}, {0, 1}))).find("overlap each other"),
            std::string::npos);
}

TEST(Overlap, AgreesWithListingEveryElement) {
  Array memory = make(i8, {1000});
  std::mt19937 random(1);
  auto between = [&](int low, int high) { return std::uniform_int_distribution<int64_t>(low, high)(random); };
  auto draw = [&](std::set<int64_t> &covered) {
    std::vector<int64_t> shape{between(1, 4), between(1, 4), between(1, 3)};
    std::vector<int64_t> strides{between(-30, 30), between(-9, 9), between(-3, 3)};
    int64_t first = between(480, 520);
    for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i)
      covered.insert(first + i % shape[0] * strides[0] + i / shape[0] % shape[1] * strides[1] +
                     i / shape[0] / shape[1] * strides[2]);
    return memory.as_strided(shape, strides, first);
  };
  for (int trial = 0; trial < 5000; ++trial) {
    std::set<int64_t> left, right;
    Array lhs = draw(left), rhs = draw(right);
    ASSERT_EQ(mayOverlapItself(Internals::stateOf(lhs)), left.size() < lhs.size());
    ASSERT_EQ(mayOverlap(Internals::stateOf(lhs), Internals::stateOf(rhs)),
              std::ranges::any_of(left, [&](int64_t place) { return right.contains(place); }));
  }
}

/// Remembers the last frame, and has streams that could run at once.
struct Recorder : HostBackend {
  struct Code : Executable {
    void run(std::span<const int64_t> frame, StreamHandle) override { lastFrame.assign(frame.begin(), frame.end()); }
  };
  static inline std::vector<int64_t> lastFrame;

  std::string name() const override { return "recorder"; }
  std::string description() const override { return "a test's device"; }
  std::string target() const override { return "cpu"; }
  int cores() const override { return 1; }
  uint64_t identityOf(StreamHandle stream) override { return std::bit_cast<uint64_t>(stream); }
  std::unique_ptr<Executable> load(const Artifact &) override { return std::make_unique<Code>(); }
};

TEST(LoadedKernel, ReusesAWorkspaceForEachStream) {
  static auto *state = new OpenDevice(std::make_unique<Recorder>(), /*isAccelerator=*/false);
  Device device = Internals::handleOf(state);
  Signature signature{"k", {"M"}, {{"x", Role::Input, f32, {rows}}}};
  LoadedKernel kernel(device, {.signature = signature, .temporaries = {{rows * 4}, {1}}});
  auto temporariesOf = [&](int64_t size, const Stream &stream) {
    kernel.run(bindByName(signature, Named{{"x", Array(device, f32, {size})}}), stream);
    return std::pair(Recorder::lastFrame[3], Recorder::lastFrame[4]);
  };
  auto [first, second] = temporariesOf(100, {});
  EXPECT_EQ(first % 256, 0);
  EXPECT_EQ(second - first, 512);
  EXPECT_EQ(temporariesOf(10, {}), std::pair(first, first + 256));
  EXPECT_NE(temporariesOf(10, Stream::wrap(device, state)).first, first);
  EXPECT_THROW(temporariesOf(10, Stream(Device("cpu"))), Error);
}

TEST(LoadedKernel, LaysOverlaidTemporariesEndToEndOverTheirHost) {
  static auto *state = new OpenDevice(std::make_unique<Recorder>(), /*isAccelerator=*/false);
  Device device = Internals::handleOf(state);
  Signature signature{"k", {"M"}, {{"x", Role::Input, f32, {rows}}}};
  LoadedKernel kernel(device, {.signature = signature, .temporaries = {{1}, {1024}, {rows, true}, {1, true}, {1}}});
  auto offsetsFor = [&](int64_t size) {
    kernel.run(bindByName(signature, Named{{"x", Array(device, f32, {size})}}));
    std::vector<int64_t> offsets;
    for (size_t slot = 4; slot < Recorder::lastFrame.size(); ++slot)
      offsets.push_back(Recorder::lastFrame[slot] - Recorder::lastFrame[3]);
    return offsets;
  };
  EXPECT_EQ(offsetsFor(300), (std::vector<int64_t>{256, 256, 768, 1280}));
  // They are longer than the host, and what follows must still be clear of them.
  EXPECT_EQ(offsetsFor(1024), (std::vector<int64_t>{256, 256, 1280, 1536}));
}

TEST(Placement, SharesMemoryOnlyBetweenTemporariesThatAreNeverLiveTogether) {
  std::minstd_rand random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int round = 0; round < 200; ++round) {
    Artifact artifact;
    int64_t sum = 0;
    for (int number = 0; number < 12; ++number) {
      int first = static_cast<int>(random() % 10), last = first + static_cast<int>(random() % 3);
      auto bytes = static_cast<int64_t>(256 * (1 + random() % 9));
      artifact.temporaries.push_back({bytes, false, false, first, last});
      sum += bytes;
    }
    std::vector<int64_t> starts;
    int64_t total = placeTemporaries(artifact, starts);
    EXPECT_LT(total, sum);
    const auto &all = artifact.temporaries;
    auto endOf = [&](size_t number) { return starts[number] + all[number].bytes.evaluate({}); };
    for (size_t i = 0; i < all.size(); ++i) {
      ASSERT_LE(endOf(i), total);
      for (size_t j = 0; j < i; ++j)
        ASSERT_TRUE(endOf(i) <= starts[j] || endOf(j) <= starts[i] || all[i].lastLaunch < all[j].firstLaunch ||
                    all[j].lastLaunch < all[i].firstLaunch);
    }
  }
}

TEST(Placement, HoldsBackAnEarlyStartOnlyToSaveMuchMemory) {
  Artifact artifact{.temporaries = {{rows, false, false, 0, 1}, {rows, false, false, 1, 2}, {rows, false, false, 2, 3}},
                    .launches = {{}, {.startsEarly = true}, {.startsEarly = true}, {.startsEarly = true}}};
  for (auto [bytes, isShared] : {std::pair(1 << 20, false), {1 << 26, true}}) {
    std::vector<int64_t> frame{bytes};
    EXPECT_EQ(placeTemporaries(artifact, frame), (isShared ? 2 : 3) * bytes);
    for (int launch = 0; launch < 4; ++launch)
      EXPECT_EQ(reusesMemory(artifact.temporaries, frame, launch), isShared && launch == 2);
  }
}

} // namespace
