#include "tests/support/InFolder.h"

namespace tile::test {
namespace {

class Tuning : public OnDevice {
protected:
  void SetUp() override {
    OnDevice::SetUp();
    folder = fs::path(testing::TempDir()) / ("tile-tuning-" + std::to_string(getpid()));
    place.emplace("TILE_CACHE_DIR", folder);
  }

  void TearDown() override {
    OnDevice::TearDown();
    set_diagnostic_handler({});
    fs::remove_all(folder);
  }

  fs::path onlyRecord() const {
    std::vector<fs::path> records(fs::directory_iterator(folder / "tuning"), {});
    EXPECT_EQ(records.size(), 1);
    return records.at(0);
  }

  Arguments operands(int64_t rows) {
    return {{"a", integers(bf16, {rows, 80})}, {"b", integers(bf16, {80, 64})}, {"sum", filled(f32, {rows, 64}, 5)}};
  }

  Kernel accumulate{"accumulate", [] {
                      Tensor a = input("a", bf16, {"M", "K"}), b = input("b", bf16, {"K", "N"});
                      Tensor sum = inout("sum", f32, {"M", "N"});
                      assemble(sum + matmul(a, b, f32), sum);
                    }};
  fs::path folder;
  std::optional<ScopedVariable> place;
};
INSTANTIATE_TEST_SUITE_P(, Tuning, testing::Values("sim:sm_90a", "cuda"), deviceTestName);

TEST_P(Tuning, TriesSeveralSchedulesAndLeavesTheArraysAlone) {
  Arguments arguments = operands(290);
  std::vector<Trial> trials;
  Trial best = accumulate.tune(arguments, [&](const Trial &trial) { trials.push_back(trial); });
  EXPECT_GE(trials.size(), 4);
  EXPECT_EQ(std::ranges::count(trials, best.schedule, &Trial::schedule), 1);
  for (const Trial &trial : trials)
    EXPECT_EQ(trial.problem, "") << trial.schedule;
  const auto &sum = std::get<Array>(arguments[2].value);
  EXPECT_TRUE(holds(sum, Values(sum.size(), 5)));

  std::stringstream record;
  record << std::ifstream(onlyRecord()).rdbuf();
  EXPECT_NE(record.str().find('"' + best.schedule + '"'), std::string::npos);
}

TEST_P(Tuning, ARecordServesNearbySizesAndADamagedOneIsReported) {
  accumulate.tune(operands(290));
  std::vector<std::string> warnings;
  set_diagnostic_handler([&](const Diagnostic &diagnostic) { warnings.push_back(diagnostic.text); });
  std::ofstream(onlyRecord()) << R"({"format": 1, "schedule": "rows=)";
  accumulate(operands(400));
  EXPECT_EQ(warnings.size(), 0);
  accumulate(operands(291));
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_NE(warnings[0].find(onlyRecord().string()), std::string::npos);

  std::ofstream(onlyRecord()) << "\xEF\xBB\xBF{\"format\": 7,\r\n\"schedule\": \"default\"}";
  accumulate(operands(294));
  EXPECT_TRUE(has(warnings.back(), "it has format 7"));

  if (GetParam() == "cuda")
    return;
  auto matrixInstructions = [&](int64_t rows, const std::string &schedule) {
    std::ofstream(onlyRecord()) << R"({"format": 1, "schedule": ")" << schedule << R"("})";
    auto count = [&] {
      auto counters = device().statistics();
      return std::ranges::find(counters, "matrix instructions", &decltype(counters)::value_type::first)->second;
    };
    uint64_t before = count();
    accumulate(operands(rows));
    EXPECT_GT(count(), before);
    return count() - before;
  };
  EXPECT_EQ(matrixInstructions(292, "rows=64,columns=16,cluster=1"),
            4 * matrixInstructions(293, "rows=64,columns=64,cluster=1"));
}

} // namespace
} // namespace tile::test
