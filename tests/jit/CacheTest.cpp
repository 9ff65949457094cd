// The disk cache. A program that is still in memory is not looked for on disk, so most cases run tilec.
#include "tile/cache.h"
#include "core/Serialize.h"
#include "tests/support/InFolder.h"
#include "tile/tensor_file.h"

#include <sys/stat.h>

namespace tile::test {
namespace {

class Cache : public InFolder {
protected:
  void SetUp() override {
    InFolder::SetUp();
    place.emplace("TILE_CACHE_DIR", folder / "cache");
    save_npy(folder / "x.npy", array(f32, {2, 2}, {0, 0, 5, 5}));
  }

  static std::string softmax(const std::string &out = "out.npy") {
    return "tilec run softmax --device cpu -i x.npy -o " + out;
  }
  bool isRight(const std::string &name = "out") const {
    bool right = holds(TensorFile(folder / (name + ".npy")).load(name, Device("ref")), Values(4, 0.5));
    return fs::remove(folder / (name + ".npy")) && right;
  }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder / "cache/code"), {}}; }
  /// An entry that is written again is a new file.
  ino_t identityOf(const fs::path &path) const {
    struct stat status = {};
    EXPECT_EQ(stat(path.c_str(), &status), 0);
    return status.st_ino;
  }

  static double stored(double constant, const char *device = "cpu") {
    Array out(Device(device), f32, {1});
    Kernel("constant", [&] { assemble(full({1}, constant, f32), output("out", f32, {1})); })({{"out", out}});
    return out.to_vector<double>()[0];
  }
  /// Pushes every program out of the memory of recent ones.
  static void forgetPrograms() {
    static int count = 0;
    for (int i = 0; i < 64; ++i)
      Kernel(std::to_string(++count), [] {}).emit("program");
  }

  std::optional<ScopedVariable> place;
  ScopedVariable limit{"TILE_CACHE_LIMIT", "1"};
};

TEST_F(Cache, AnEditedConstantMissesAndAnUnchangedKernelHits) {
  for (uint64_t hitsEach : {0, 1}) {
    forgetPrograms();
    for (const char *device : {"cpu", "sim:sm_90a"})
      for (double constant : {123.0, 1234.0, 0.0, -0.0}) {
        CacheStatus before = cache_status();
        double found = stored(constant, device);
        EXPECT_TRUE(found == constant && std::signbit(found) == std::signbit(constant));
        EXPECT_EQ(cache_status().hits - before.hits, hitsEach);
        EXPECT_EQ(cache_status().compilations - before.compilations, 1 - hitsEach);
      }
  }
  EXPECT_EQ(cache_status().entries, 8);
}

TEST_F(Cache, AllThatShapesTheCodeIsInTheKey) {
  save_npy(folder / "wide.npy", array(f32, {1, 16}, Values(16)));
  std::vector<std::string> commands{"TILE_NUM_THREADS=1 " + softmax(), "TILE_NUM_THREADS=3 " + softmax(),
                                    "TILE_NUM_THREADS=3 " + softmax() + " --set schedule=vector=64",
                                    "TILE_NUM_THREADS=3 " + softmax() + " -i wide.npy --map x=wide"};
#ifdef __x86_64__
  commands.push_back("TILE_NUM_THREADS=3 TILE_CPU_WITHOUT=avx " + softmax());
#endif
  for (size_t i = 0; i < commands.size(); ++i) {
    ASSERT_EQ(shell(commands[i] + " && " + commands[i]), 0) << read("log");
    EXPECT_EQ(files().size(), i + 1) << commands[i];
  }
}

TEST_F(Cache, SixteenProcessesShareAnEmptyOne) {
  ASSERT_EQ(shell("for i in $(seq 16); do " + softmax("out$i.npy") + " & done; wait"), 0);
  EXPECT_EQ(read("log"), "");
  for (int i = 1; i <= 16; ++i)
    EXPECT_TRUE(isRight("out" + std::to_string(i)));
  ASSERT_EQ(files().size(), 1);
  EXPECT_EQ(fs::status(files()[0]).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::status(folder / "cache/code").permissions(), fs::perms::owner_all);
}

TEST_F(Cache, ADamagedEntryIsCompiledAgain) {
  ASSERT_EQ(shell(softmax()), 0);
  const fs::path entry = files().at(0);
  const std::string whole = read(entry);
  auto flipped = [&](size_t at) { return std::string(whole).replace(at, 1, 1, static_cast<char>(whole[at] ^ 4)); };
  for (const auto &[damaged, word] : {std::pair(whole.substr(0, whole.size() / 2), "ends inside"),
                                      {"", "not an entry"},
                                      {flipped(whole.size() / 2), "checksum"},
                                      {flipped(whole.size() - 1), "checksum"},
                                      {std::string(whole).replace(8, 1, 1, 99), "format 99"}}) {
    write(entry, damaged);
    EXPECT_EQ(shell(softmax()), 0);
    EXPECT_TRUE(isRight());
    EXPECT_TRUE(has(read("log"), word));
    EXPECT_EQ(read(entry), whole);
  }
  ino_t before = identityOf(entry);
  EXPECT_EQ(shell(softmax()), 0);
  EXPECT_TRUE(isRight());
  EXPECT_EQ(identityOf(entry), before);
}

TEST_F(Cache, AKilledWriterLeavesNoEntry) {
  // The signal for passing the limit on a file's size kills it in the middle of the write.
  ASSERT_NE(shell("ulimit -c 0; ulimit -f 1; " + softmax()), 0);
  ASSERT_EQ(files().size(), 1);
  EXPECT_EQ(cache_status().entries, 0);
  fs::last_write_time(files()[0], fs::file_time_type::clock::now() - std::chrono::hours(2));
  EXPECT_EQ(shell(softmax()), 0);
  EXPECT_TRUE(isRight());
  EXPECT_EQ(files().size(), 1);
  EXPECT_EQ(cache_status().entries, 1);
}

TEST_F(Cache, AFullDiskIsOnlyAWarning) {
  EXPECT_EQ(shell("trap '' XFSZ; ulimit -f 1; " + softmax()), 0);
  EXPECT_TRUE(isRight());
  EXPECT_TRUE(has(read("log"), "is not being kept"));
  EXPECT_TRUE(files().empty());
}

TEST_F(Cache, AFolderThatCannotBeUsedDrawsOneWarning) {
  fs::create_directories(folder / "open/code");
  fs::permissions(folder / "open/code", fs::perms::all);
  double constant = 50;
  for (auto [name, reason] : {std::pair("x.npy/cache", "cannot make"), {"open", "other users"}}) {
    ScopedVariable unusable("TILE_CACHE_DIR", folder / name);
    std::vector<std::string> warnings;
    set_diagnostic_handler([&](const Diagnostic &diagnostic) { warnings.push_back(diagnostic.text); });
    for (int i = 0; i < 2; ++i, ++constant)
      EXPECT_EQ(stored(constant), constant);
    ASSERT_EQ(warnings.size(), 1);
    EXPECT_TRUE(has(warnings[0], reason));
  }
  EXPECT_TRUE(fs::is_empty(folder / "open/code"));
}

TEST_F(Cache, TheEntriesUsedLongestAgoGoFirst) {
  ASSERT_EQ(shell(softmax()), 0);
  const fs::path used = files().at(0);
  auto age = [](const fs::path &path, int days) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::days(days));
  };
  age(used, 9);
  for (int days : {1, 2, 3})
    age(write("cache/code/" + std::to_string(days) + ".code", std::string(400'000, 'x')), days);
  ASSERT_EQ(shell(softmax() + " && " + softmax() + " --set schedule=vector=64"), 0);
  EXPECT_TRUE(fs::exists(used) && fs::exists(folder / "cache/code/2.code"));
  EXPECT_FALSE(fs::exists(folder / "cache/code/3.code"));
  EXPECT_LE(cache_status().bytes, cache_status().limit_bytes);
}

TEST_F(Cache, AHitRepeatsTheWarnings) {
  std::vector<std::string> warnings;
  set_diagnostic_handler([&](const Diagnostic &diagnostic) {
    if (diagnostic.severity == Diagnostic::Severity::warning)
      warnings.push_back(diagnostic.text);
  });
  uint64_t hits = cache_status().hits;
  for (int run = 0; run < 2; ++run) {
    forgetPrograms();
    Kernel("serial", [] {
      Tensor x = inout("x", f32, {"N"});
      for (Index i : loop(1, dim("N")))
        assemble(view(x, {1}, {i - 1}), {i}, x);
    })({{"x", Array(Device("sim:sm_90a"), f32, {3})}});
  }
  EXPECT_EQ(cache_status().hits, hits + 1);
  ASSERT_EQ(warnings.size(), 2);
  EXPECT_TRUE(has(warnings[1], "one core"));
}

TEST_F(Cache, TilecShowsAndClearsItButKeepsTuningRecords) {
  ASSERT_EQ(shell(softmax() + " && mkdir cache/tuning && touch cache/tuning/a.json && tilec cache"), 0);
  EXPECT_TRUE(has(read("log"), "kernels         1\n"));
  ASSERT_EQ(tilec("cache clear"), 0);
  EXPECT_TRUE(has(read("log"), "kernels         0\n"));
  EXPECT_TRUE(has(read("log"), "tuning records  1\n"));
  EXPECT_EQ(shell("TILE_CACHE_LIMIT=0 " + softmax()), 0);
  EXPECT_TRUE(files().empty());
  EXPECT_EQ(shell("TILE_CACHE_LIMIT=1G " + softmax()), 1);
}

TEST_F(Cache, TuningLeavesAnInPlaceKernelsDataAlone) {
  Kernel increment("increment", [] {
    Tensor x = inout("x", f32, {"N"});
    assemble(x + 1, x);
  });
  Array x(Device("cpu"), f32, {20000});
  int trials = 0;
  increment.tune({{"x", x}}, [&](const Trial &) { ++trials; });
  increment({{"x", x}});
  EXPECT_GE(trials, 3);
  EXPECT_TRUE(holds(x, Values(20000, 1)));
}

TEST(ArtifactBytes, SurviveARoundTripAndKeepToTheirFormat) {
  core::Expr size = core::Expr::combine(core::IntegerOp::CeilDiv, core::Expr::slot(1), -3);
  core::Artifact artifact{
      .target = "t",
      .signature = {"k", {"M"}, {{"a", core::Role::InOut, i4, {size}, core::Storage::Nz}}, {{size, 2, true, "w"}}, {0}},
      .variant = {{{64, 16}}, {{-1, true, false, true}}},
      .code = std::string("a\0b", 3),
      .temporaries = {{INT64_MIN, true}},
      .launches = {{.entry = "e",
                    .cores = size,
                    .threads = 384,
                    .tensorMaps = {{size, 2, {5}, {6}, {7}, 128}},
                    .values = {{size, core::HostValue::Shift}}}}};
  core::ByteWriter first, second;
  first.artifact(artifact);
  core::Artifact read = core::ByteReader(first.bytes).artifact();
  second.artifact(read);
  EXPECT_EQ(first.bytes, second.bytes);
  EXPECT_EQ(read.launches.at(0).cores.evaluate(std::array<int64_t, 2>{0, 10}), -3);
  EXPECT_EQ(read.code, artifact.code);
  for (size_t length = 0; length < first.bytes.size(); ++length)
    EXPECT_TRUE(refused([&] { core::ByteReader(first.bytes.substr(0, length)).artifact(); }, {"ends inside"}));
  EXPECT_EQ(std::pair(core::kArtifactFormat, first.bytes.size()), std::pair(4U, size_t{177}))
      << "a field has come or gone: once the old format has been released, raise kArtifactFormat";
}

} // namespace
} // namespace tile::test
