// Each rule of MSL that the simulator checks at load, on a good kernel that is then damaged.
#include "tests/codegen/metal/Harness.h"

namespace tile::test {
namespace {

const std::string kGood = R"(#include <metal_stdlib>
using namespace metal;
struct Sizes { uint count; };
[[max_total_threads_per_threadgroup(64)]]
kernel void copy(device const float *x [[buffer(0)]], device bfloat *y [[buffer(1)]],
                 constant Sizes &sizes [[buffer(30)]], uint3 group [[threadgroup_position_in_grid]],
                 uint3 own [[thread_position_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
  threadgroup float staged[8192];
  long i = group.x * 64 + own.x;
  device const float *from = x + i;
  threadgroup float *slot = (threadgroup float *)staged + own.x;
  *slot = *from;
  if (i < sizes.count)
    y[i] = (bfloat)simd_shuffle(*slot, lane);
}
)";

TEST(MslRules, TheGoodKernelLoadsWithTheBindingsOfItsText) {
  sim::metal::Program program(kGood);
  ASSERT_EQ(program.kernels.size(), 1);
  const sim::metal::Kernel &kernel = program.kernels[0];
  EXPECT_EQ(kernel.name, "copy");
  EXPECT_EQ(kernel.maxThreads, 64);
  ASSERT_EQ(kernel.parameters.size(), 6);
  EXPECT_EQ(kernel.parameters[1].buffer, 1);
  EXPECT_EQ(kernel.parameters[2].buffer, 30);
  EXPECT_EQ(kernel.parameters[4].input, sim::metal::Input::ThreadPositionInThreadgroup);
}

struct Damage {
  std::string name, from, to;
  std::vector<std::string> words;
};

std::ostream &operator<<(std::ostream &stream, const Damage &damage) { return stream << damage.name; }

class MslRule : public testing::TestWithParam<Damage> {};

TEST_P(MslRule, IsRefused) {
  Damage damage = GetParam();
  damage.words.emplace_back("invalid MSL");
  EXPECT_TRUE(reports([&] { sim::metal::Program program(damaged(kGood, damage.from, damage.to)); }, damage.words));
}

const std::string kStatement = "*slot = *from;";

const std::vector<Damage> kDamages{
    {"PointerToAnotherSpace", "device const float *from", "threadgroup const float *from", {"line 10"}},
    {"CastToAnotherSpace", "(threadgroup float *)staged", "(threadgroup float *)y", {"address space", "line 11"}},
    {"PointerWithNoSpace", "device const float *from", "const float *from", {"must name its address space", "line 10"}},
    {"CastToNoSpace", "= *from", "= *(const float *)from", {"must name its address space", "line 12"}},
    {"ReferenceWithNoSpace", kStatement, "float &place = *slot; place = 1;", {"must name its address space"}},
    {"WriteToConstant", kStatement, "sizes.count = 0;", {"line 12", "sizes.count = 0"}},
    {"WriteToConstDevice", kStatement, "x[0] = 0;", {"read-only"}},
    {"ProgramScopeVariable", "struct Sizes", "int total; struct Sizes", {"constant address space"}},
    {"Double", kStatement, "*slot = (double)*from;", {"poisoned", "(double)"}},
    {"LongLong", "long i", "long long i", {"no 'long long'"}},
    {"Goto", kStatement, "goto end; end:;", {"poisoned", "goto"}},
    {"New", kStatement, "*slot = *new float;", {"poisoned", "new float"}},
    {"ReservedName", kStatement, "int fragment = 0;", {"poisoned", "fragment"}},
    {"StaticLocal", kStatement, "static int calls;", {"static"}},
    {"VariableLengthArray", kStatement, "float some[sizes.count];", {"not a constant"}},
    {"Lambda", kStatement, "*slot = [] { return 1.0f; }();", {"no lambdas"}},
    {"NewerSyntax", "if (i <", "if (long j = i; j <", {"C++14"}},
    {"DerivedClass", "struct Sizes {", "struct Base {};\nstruct Sizes : Base {", {"no derived classes"}},
    {"ImplicitBfloat", "(bfloat)simd", "simd", {"bfloat implicitly"}},
    {"ShuffleOfBfloat", "(bfloat)simd_shuffle(*slot", "simd_shuffle((bfloat)*slot", {"deleted function"}},
    {"ShuffleOfLong", kStatement, "i = simd_shuffle_xor(i, 1);", {"deleted function"}},
    {"IntegerMatrix", kStatement, "simdgroup_matrix<int, 8, 8> sums;", {"half, bfloat or float"}},
    {"ImpreciseFunction", kStatement, "*slot = exp(*from);", {"'exp'"}},
    {"FunctionWithNoBody", "kernel void copy", "float f(float);\nkernel void g() { f(1); }\nkernel void copy", {}},
    {"MixedInputWidths",
     "uint3 group [[threadgroup_position_in_grid]]",
     "uint2 group [[threadgroup_position_in_grid]]",
     {"all vectors of one width"}},
    {"VectorIndex",
     "uint lane [[",
     "uint2 pair [[simdgroup_index_in_threadgroup]], uint lane [[",
     {"cannot have the type"}},
    {"ParameterWithNoAttribute", " [[thread_index_in_simdgroup]]", "", {"parameter 6 has no attribute"}},
    {"UnknownAttribute", "thread_index_in_simdgroup", "thread_index_in_warp", {"thread_index_in_warp"}},
    {"BufferByValue", "constant Sizes &sizes", "Sizes sizes", {"device or constant pointer"}},
    {"ThirtySecondBuffer", "buffer(30)", "buffer(31)", {"0 to 30, not 31"}},
    {"BufferUsedTwice", "buffer(1)", "buffer(0)", {"two parameters are buffer 0"}},
    {"TooMuchThreadgroupMemory", "[8192]", "[8193]", {"32772 bytes", "32768"}},
    {"TooManyThreads", "threadgroup(64)", "threadgroup(2048)", {"1 to 1024"}},
    {"KernelNamedMain", "void copy", "void main", {"main"}},
};

INSTANTIATE_TEST_SUITE_P(, MslRule, testing::ValuesIn(kDamages), [](const auto &info) { return info.param.name; });

TEST(MslRules, AKernelCannotCallAnother) {
  EXPECT_TRUE(reports([] { sim::metal::Program program(kGood + "kernel void a() {}\nkernel void b() { a(); }"); },
                      {"'a' is called from another"}));
}

TEST(MslRules, RecursionIsRefused) {
  std::string source = damaged(kGood, "struct Sizes", "uint f(uint n) { return n ? n * f(n - 1) : 1; }\nstruct Sizes");
  EXPECT_TRUE(reports([&] { sim::metal::Program program(damaged(source, "*from;", "f(lane);")); }, {"recursive"}));
}

TEST(MslRules, AMissingClangIsExplained) {
  setenv("TILE_CLANG", "/no/such/clang", 1);
  EXPECT_TRUE(reports([] { sim::metal::Program program(kGood); }, {"TILE_CLANG", "/no/such/clang"}));
  unsetenv("TILE_CLANG");
}

} // namespace
} // namespace tile::test
