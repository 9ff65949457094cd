// ptxas accepts slow code with no more than a note, so its notes are read here.
#include "runtime/Bind.h"
#include "tests/programs/General.h"
#include "tests/support/OnDevice.h"

#include <filesystem>
#include <fstream>

namespace tile::test {
namespace {

namespace fs = std::filesystem;

struct Workload {
  std::string name;
  const Kernel *kernel;
  Arguments arguments;
  /// 0 for any number.
  size_t launches = 1;
  bool multiplies = true;
  std::string target = "sm_90a";
};

void PrintTo(const Workload &workload, std::ostream *stream) {
  *stream << workload.name;
} // NOLINT(readability-identifier-naming): GoogleTest's name.

std::vector<Workload> workloads() {
  auto tensor = runtime::describeArray;
  auto dense = [&](const std::string &name, DType type, int64_t rows, bool transposed) {
    return Workload{name,
                    &kernels::matmul,
                    {{"a", tensor(type, {rows, 4096})}, {"b", tensor(type, {4096, 4096})}, {"b_trans", transposed}}};
  };
  auto scaled = [&](const std::string &name, DType type, DType scale, int64_t rows, size_t launches) {
    int64_t blocks = 8192 / scale_block(scale);
    return Workload{name,
                    &kernels::scaled_mm,
                    {{"a", tensor(type, {rows, 8192})},
                     {"b", tensor(type, {8192, 8192})},
                     {"scale_a", tensor(scale, {rows, blocks})},
                     {"scale_b", tensor(scale, {8192, blocks})},
                     {"out_dtype", bf16},
                     {"b_trans", true}},
                    launches};
  };
  Array heads = tensor(bf16, {4, 32, 4096, 128}), rows = tensor(bf16, {16384, 4096});
  Arguments attention{{"q", heads}, {"k", heads}, {"v", heads}, {"out", heads}, {"causal", true}};
  Arguments groups{{"x", rows}, {"w", tensor(bf16, {8, 4096, 4096})}, {"group_sizes", tensor(i32, {8})}};
  Arguments gathered{{"src", tensor(bf16, {1 << 20, 576})},
                     {"indices", tensor(i32, {1, 65536})},
                     {"page_table", tensor(i32, {1, 65536})}};
  auto plus = [](Arguments arguments, const Arguments &more) {
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  };
  Array weights = tensor(bf16, {576, 128});
  Workload onFp8Units = scaled("Mxfp4OnFp8Units", f4e2m1, f8e8m0, 8192, 8);
  onFp8Units.arguments.emplace_back("fp8_sums", true);
  return {dense("Bf16", bf16, 4096, false),
          dense("Bf16Transposed", bf16, 4096, true),
          dense("Bf16FewRows", bf16, 16, true),
          dense("Fp8", f8e4m3, 4096, true),
          dense("Int8", i8, 4096, true),
          scaled("Mxfp8", f8e4m3, f8e8m0, 8192, 3),
          scaled("Mxfp4", f4e2m1, f8e8m0, 8192, 3),
          onFp8Units,
          scaled("Nvfp4", f4e2m1, f8e4m3, 8192, 3),
          scaled("Fp8Blocks", f8e4m3, f32, 8192, 2),
          scaled("Mxfp8FewRows", f8e4m3, f8e8m0, 16, 2),
          scaled("Mxfp4FewRows", f4e2m1, f8e8m0, 16, 2),
          scaled("Nvfp4FewRows", f4e2m1, f8e4m3, 16, 2),
          scaled("Mxfp4SomeRows", f4e2m1, f8e8m0, 256, 3),
          {"Gather", &kernels::gather_matmul, plus(gathered, {{"other", weights}, {"block_size", 16}})},
          {"GroupedSwiglu", &kernels::grouped_matmul, plus(groups, {{"swiglu", true}})},
          {"Attention", &kernels::attention, attention},
          {"GeneralAttention", &general::attention, attention},
          {"GeneralGrouped", &general::grouped, groups},
          {"GeneralGatherRelu", &general::gatherRelu, plus(gathered, {{"w", weights}, {"bias", tensor(f32, {128})}})},
          {"BlockwiseQuant", &kernels::blockwise_quant, {{"x", tensor(f32, {1 << 28})}}, 2, false},
          {"AddRmsNorm",
           &kernels::add_rms_norm2,
           {{"x", rows}, {"residual", rows}, {"weight", tensor(bf16, {4096})}},
           1,
           false}};
}

/// The same, where block scales need no launch to decode them, and then every other kernel of the library.
std::vector<Workload> blackwellWorkloads() {
  auto tensor = runtime::describeArray;
  std::vector<Workload> all = workloads();
  for (Workload &each : all)
    // Few rows would leave over half of the cores idle, so a second launch adds up the parts of K.
    each.launches = each.name.ends_with("FewRows")                                   ? 2
                    : each.kernel == &kernels::scaled_mm && each.name != "Fp8Blocks" ? 1
                                                                                     : each.launches;
  auto chunked = [&](const std::string &name, DType left, DType right, DType scale, const char *cube) {
    Array scales = tensor(scale, {8192 * 8192 / scale_block(scale)});
    all.push_back({name,
                   &kernels::scaled_mm,
                   {{"a", tensor(left, {8192, 8192})},
                    {"b", tensor(right, {8192, 8192})},
                    {"scale_a", scales},
                    {"scale_b", scales},
                    {"out_dtype", bf16},
                    {"b_trans", true},
                    {"cube", cube}}});
  };
  chunked("Nvfp4Chunks", f4e2m1, f4e2m1, f8e4m3, "128x256");
  chunked("Nvfp4ChunksInPairs", f4e2m1, f4e2m1, f8e4m3, "256x256");
  chunked("MixedChunksInPairs", f8e4m3, f4e2m1, f8e8m0, "256x256");

  Array rows = tensor(bf16, {16384, 4096}), row = tensor(bf16, {4096}), one = tensor(f32, {1});
  Array square = tensor(f32, {4096, 4096}), angles = tensor(f32, {4096, 64}), cache = tensor(bf16, {4096, 16, 8, 128});
  auto paged = [&](const Argument &tokens) {
    return Arguments{{"q", tensor(bf16, {64, 32, 128})},
                     {"k_cache", cache},
                     {"v_cache", cache},
                     {"page_table", tensor(i32, {64, 512})},
                     tokens};
  };
  auto vector = [&](const std::string &name, const Kernel &kernel, const Arguments &arguments, size_t launches = 1) {
    all.push_back({name, &kernel, arguments, launches, false});
  };
  all.insert(all.end(),
             {{"Tf32", &kernels::matmul, {{"a", square}, {"b", square}, {"b_trans", true}, {"tf32", true}}},
              {"GroupedNvfp4Swiglu",
               &kernels::grouped_matmul,
               {{"x", tensor(f4e2m1, {16384, 4096})},
                {"w", tensor(f4e2m1, {8, 4096, 4096})},
                {"x_scale", tensor(f8e4m3, {16384, 256})},
                {"w_scale", tensor(f8e4m3, {8, 4096, 256})},
                {"group_sizes", tensor(i32, {8})},
                {"swiglu", true},
                {"swiglu_limit", 10.0},
                {"out_dtype", bf16}}},
              {"WeightOnly",
               &kernels::quant_linear,
               {{"x", rows}, {"w", tensor(f4e2m1, {4096, 4096})}, {"w_scale", tensor(f8e8m0, {4096, 128})}},
               2},
              {"PagedAttention", &kernels::paged_attention, paged({"lengths", tensor(i32, {64})}), 1},
              {"SparseAttention", &kernels::sparse_attention, paged({"indices", tensor(i32, {64, 2048})}), 1}});
  Array tokens = tensor(bf16, {16384, 32, 128}), keyTokens = tensor(bf16, {16384, 8, 128});
  all.push_back({"VarlenAttention",
                 &kernels::varlen_attention,
                 {{"q", tokens},
                  {"k", keyTokens},
                  {"v", keyTokens},
                  {"cu_seqlens", tensor(i32, {9})},
                  {"causal", true},
                  {"window", 1024}}});
  all.push_back({"LatentAttention",
                 &kernels::latent_attention,
                 {{"q", tensor(bf16, {64, 128, 576})},
                  {"cache", tensor(bf16, {4096, 64, 576})},
                  {"page_table", tensor(i32, {64, 64})},
                  {"lengths", tensor(i32, {64})}},
                 1});
  Array pages = tensor(bf16, {2048, 16, 8, 128});
  all.push_back({"SplitKeys",
                 &kernels::paged_attention,
                 {{"q", tensor(bf16, {1, 32, 128})},
                  {"k_cache", pages},
                  {"v_cache", pages},
                  {"page_table", tensor(i32, {1, 2048})},
                  {"lengths", tensor(i32, {1})}},
                 2});
  vector("Sample", kernels::sample, {{"logits", tensor(f32, {64, 128256})}, {"seed", 1}, {"top_k", 50}, {"top_p", 0.9}},
         0);
  for (auto [name, type, scale] : {std::tuple("Int4OneRow", i4, f32), {"Mxfp4OneRow", f4e2m1, f8e8m0}})
    all.push_back({name,
                   &kernels::quant_linear,
                   {{"x", tensor(bf16, {1, 4096})},
                    {"w", tensor(type, {14336, 4096})},
                    {"w_scale", tensor(scale, {14336, 4096 / scale_block(scale)})}}});
  Array wideHeads = tensor(bf16, {1, 16, 4096, 256});
  all.push_back(
      {"WideAttention", &kernels::attention, {{"q", wideHeads}, {"k", wideHeads}, {"v", wideHeads}, {"causal", true}}});
  vector("F32", kernels::matmul, {{"a", square}, {"b", square}});
  vector("Dequantize", kernels::dequantize, {{"q", tensor(i8, {1 << 28})}, {"scales", tensor(f32, {1 << 20})}}, 2);
  vector("Quantize", kernels::quantize, {{"x", rows}, {"scale", one}});
  vector("QuantizeMx", kernels::quantize_mx, {{"x", rows}, {"scale_layout", "128x4"}});
  vector("QuantizeNvfp4", kernels::quantize_nvfp4, {{"x", rows}, {"global_scale", one}, {"scale_layout", "128x4"}});
  vector("RmsNorm", kernels::rms_norm, {{"x", rows}, {"weight", row}});
  vector("AddRmsNormAlone", kernels::add_rms_norm, {{"x", rows}, {"residual", rows}, {"weight", row}});
  vector("Softmax", kernels::softmax, {{"x", rows}});
  vector("Swiglu", kernels::swiglu, {{"gate", rows}, {"up", rows}});
  vector("Rotary", kernels::rotary_embedding, {{"x", tensor(bf16, {4096, 32, 128})}, {"cos", angles}, {"sin", angles}});
  vector("Router", kernels::top_k_router, {{"logits", tensor(f32, {4096, 256})}});
  vector("Dropout", kernels::dropout, {{"x", rows}, {"seed", 1}});
  vector("LayerNorm", kernels::layer_norm, {{"x", rows}, {"weight", row}, {"bias", row}});
  vector("RmsNormBackward", kernels::rms_norm_backward, {{"x", rows}, {"weight", row}, {"grad_out", rows}}, 3);
  vector("LayerNormBackward", kernels::layer_norm_backward,
         {{"x", rows}, {"weight", row}, {"bias", row}, {"grad_out", rows}}, 5);
  vector("SoftmaxBackward", kernels::softmax_backward, {{"out", rows}, {"grad_out", rows}});
  vector("SwigluBackward", kernels::swiglu_backward, {{"gate", rows}, {"up", rows}, {"grad_out", rows}});
  Array logits = tensor(bf16, {4096, 128256}), target = tensor(i64, {4096}), perRow = tensor(f32, {4096});
  vector("CrossEntropy", kernels::cross_entropy, {{"logits", logits}, {"target", target}});
  vector("CrossEntropyBackward", kernels::cross_entropy_backward,
         {{"logits", logits}, {"target", target}, {"lse", perRow}, {"grad_loss", perRow}});
  Array queries = tensor(bf16, {4, 32, 2048, 128}), keys = tensor(bf16, {4, 8, 2048, 128});
  all.push_back({"AttentionBackward",
                 &kernels::attention_backward,
                 {{"q", queries},
                  {"k", keys},
                  {"v", keys},
                  {"out", queries},
                  {"grad_out", queries},
                  {"lse", tensor(f32, {4, 32, 2048})},
                  {"causal", true}},
                 3});
  for (Workload &each : all)
    each.target = "sm_100a";
  return all;
}

std::vector<Workload> workloadsFor(const std::string &target) {
  std::vector<Workload> all = blackwellWorkloads();
  for (Workload &each : all) {
    each.target = target;
    each.launches = 0;
  }
  return all;
}

TEST(PtxWorkloads, BlackwellsWorkloadsCoverTheLibrary) {
  std::vector<Workload> all = blackwellWorkloads();
  for (const Kernel &kernel : kernels::list())
    EXPECT_TRUE(std::ranges::any_of(all, [&](const Workload &each) { return each.kernel->name() == kernel.name(); }))
        << kernel.name();
}

size_t countOf(const std::string &text, const std::string &part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

/// What a tool of the CUDA toolkit prints; nothing if it is not installed.
std::optional<std::string> outputOf(const std::string &tool, const std::string &logFile) {
  std::string command = "PATH=\"$PATH:${CUDA_HOME:-/usr/local/cuda}/bin\" " + tool + " >'" + logFile + "' 2>&1";
  int status = std::system(command.c_str()); // NOLINT(bugprone-command-processor)
  std::stringstream stream;
  stream << std::ifstream(logFile).rdbuf();
  fs::remove(logFile);
  constexpr int kNotFound = 127;
  if (WEXITSTATUS(status) == kNotFound)
    return std::nullopt;
  EXPECT_EQ(status, 0) << stream.str();
  return stream.str();
}

/// The innermost loops that multiply, in nvdisasm's listing. A jump back over an exit only returns from a rare path.
std::vector<std::string> multiplyLoopsOf(const std::string &listing) {
  std::vector<std::string> loops;
  size_t lastEnd = 0;
  for (size_t end = listing.find("`("); end != std::string::npos; end = listing.find("`(", end + 1)) {
    size_t start = listing.rfind("\n" + listing.substr(end + 2, listing.find(')', end) - end - 2) + ":", end);
    if (start == std::string::npos || start < lastEnd)
      continue;
    if (std::string loop = listing.substr(start, end - start);
        countOf(loop, "MMA") + countOf(loop, "LDTM") > 0 && !countOf(loop, " EXIT")) {
      loops.push_back(loop);
      lastEnd = end;
    }
  }
  return loops;
}

class Ptx : public testing::TestWithParam<Workload> {
protected:
  static std::string emit() { return GetParam().kernel->emit("asm", GetParam().target, GetParam().arguments); }
};
INSTANTIATE_TEST_SUITE_P(, Ptx, testing::ValuesIn(workloads()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Blackwell, Ptx, testing::ValuesIn(blackwellWorkloads()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sm80, Ptx, testing::ValuesIn(workloadsFor("sm_80")), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sm86, Ptx, testing::ValuesIn(workloadsFor("sm_86")), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sm89, Ptx, testing::ValuesIn(workloadsFor("sm_89")), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sm100F, Ptx, testing::ValuesIn(workloadsFor("sm_100f")), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Sm120F, Ptx, testing::ValuesIn(workloadsFor("sm_120f")), testing::PrintToStringParamName());

TEST_P(Ptx, UsesTheTensorCoresAndAssemblesWithNoSpillAndNoSerialisedMultiply) {
  std::string code = emit();
  size_t launches = countOf(code, ".entry ");
  if (GetParam().launches) {
    EXPECT_EQ(launches, GetParam().launches);
  }
  bool isByWarps = GetParam().name == "LatentAttention" || GetParam().name.ends_with("OneRow") ||
                   (GetParam().target == "sm_100f" && GetParam().name == "Int8");
  const char *instruction = GetParam().target == "sm_90a" && !GetParam().name.ends_with("fp4FewRows")
                                ? "wgmma.mma_async"
                            : GetParam().target.starts_with("sm_100") && !isByWarps ? "tcgen05.mma"
                                                                                    : "mma.sync";
  EXPECT_EQ(countOf(code, instruction) > 0, GetParam().multiplies);

  std::string stem = fs::path(testing::TempDir()) / ("tile-ptxas-" + std::to_string(getpid()));
  std::ofstream(stem + ".ptx") << code;
  std::optional<std::string> notes =
      outputOf("ptxas -arch=" + GetParam().target + " -v -o '" + stem + ".cubin' '" + stem + ".ptx'", stem + ".log");
  std::string log = notes.value_or("");
  bool spills = countOf(log, " 0 bytes stack frame, 0 bytes spill stores") != launches;
  std::optional<std::string> listing = spills ? outputOf("nvdisasm -c '" + stem + ".cubin'", stem + ".log") : "";
  fs::remove(stem + ".ptx");
  fs::remove(stem + ".cubin");
  if (!notes || !listing)
    GTEST_SKIP() << "ptxas or nvdisasm is not installed";

  // With operands in registers too, the largest tiles leave no room for what is needed only after their loop.
  bool hasOnlyMmaSync = GetParam().target.starts_with("sm_8") || GetParam().target == "sm_120f";
  // Nor do heads of 256 leave the other roles room for it.
  bool isTight = hasOnlyMmaSync || (GetParam().target.starts_with("sm_100") && GetParam().name == "WideAttention");
  EXPECT_TRUE(!spills || (isTight && !multiplyLoopsOf(*listing).empty())) << log;
  for (const std::string &loop : multiplyLoopsOf(*listing))
    EXPECT_EQ(countOf(loop, " LDL") + countOf(loop, " STL"), 0) << log;
  // C7508 is an ignored setmaxnreg; C7510 to C7520 are multiplies that were serialised or given extra waits.
  EXPECT_EQ(countOf(log, "(C75"), 0) << log;
}

} // namespace
} // namespace tile::test
