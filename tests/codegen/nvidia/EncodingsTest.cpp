// The expected values were printed by a program built on the headers of NVIDIA's CUTLASS 4.7.0.
#include "codegen/nvidia/Encodings.h"
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

using namespace tilec::ptx;

TEST(Encodings, InstructionDescriptors) {
  using enum MmaType;
  const std::vector<std::pair<MmaForm, uint32_t>> rows{
      {{MmaKind::F16, F16, F16, F32, 128, 256, false, false}, 0x08400010},
      {{MmaKind::F16, Bf16, Bf16, F32, 128, 256, false, false}, 0x08400490},
      {{MmaKind::F16, Bf16, Bf16, F32, 256, 256, false, false}, 0x10400490},
      {{MmaKind::F16, Bf16, Bf16, F32, 128, 128, false, true}, 0x08210490},
      {{MmaKind::F16, F16, F16, F16, 64, 8, true, false}, 0x04028000},
      {{MmaKind::F16, Bf16, Bf16, F32, 64, 64, true, true}, 0x04118490},
      {{MmaKind::Tf32, Tf32, Tf32, F32, 128, 128, false, false}, 0x08200910},
      {{MmaKind::F8F6F4, E4M3, E4M3, F32, 128, 256, false, false}, 0x08400010},
      {{MmaKind::F8F6F4, E4M3, E5M2, F32, 256, 128, false, true}, 0x10210410},
      {{MmaKind::F8F6F4, E4M3, E2M1, F32, 128, 128, false, false}, 0x08201410},
      {{MmaKind::F8F6F4, E2M3, E3M2, F32, 128, 64, false, false}, 0x08101190},
      {{MmaKind::I8, S8, S8, S32, 128, 256, false, false}, 0x084004A0},
      {{MmaKind::I8, U8, S8, S32, 256, 32, false, false}, 0x10080420},
      {{MmaKind::MxF8F6F4, E4M3, E4M3, F32, 128, 128, false, false, E8M0, 0, 0}, 0x08A00000},
      {{MmaKind::MxF8F6F4, E4M3, E4M3, F32, 128, 128, false, false, E8M0, 1, 1}, 0x28A00010},
      {{MmaKind::MxF8F6F4, E4M3, E4M3, F32, 128, 256, false, false, E8M0, 3, 3}, 0x68C00030},
      {{MmaKind::MxF8F6F4, E4M3, E4M3, F32, 256, 256, false, false, E8M0, 0, 0}, 0x10C00000},
      {{MmaKind::MxF8F6F4, E5M2, E4M3, F32, 128, 192, false, true, E8M0, 2, 1}, 0x48B10090},
      {{MmaKind::MxF8F6F4, E4M3, E2M1, F32, 128, 256, false, false, E8M0, 0, 0}, 0x08C01400},
      {{MmaKind::MxF8F6F4, E2M1, E2M1, F32, 256, 128, false, false, E8M0, 2, 2}, 0x50A016A0},
      {{MmaKind::MxF4, E2M1, E2M1, F32, 128, 128, false, false, E8M0, 0, 0}, 0x08A00480},
      {{MmaKind::MxF4, E2M1, E2M1, F32, 128, 256, false, false, E8M0, 0, 0}, 0x08C00480},
      {{MmaKind::MxF4, E2M1, E2M1, F32, 128, 256, false, false, E8M0, 2, 2}, 0x48C004A0},
      {{MmaKind::MxF4, E2M1, E2M1, F32, 256, 256, false, false, E8M0, 0, 0}, 0x10C00480},
      {{MmaKind::MxF4, E2M1, E2M1, F32, 256, 256, false, false, E8M0, 2, 2}, 0x50C004A0},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 8, false, false, E4M3, 0, 0}, 0x08020480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 64, false, false, E4M3, 0, 0}, 0x08100480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 128, false, false, E4M3, 0, 0}, 0x08200480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 192, false, false, E4M3, 0, 0}, 0x08300480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 256, false, false, E4M3, 0, 0}, 0x08400480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 256, 128, false, false, E4M3, 0, 0}, 0x10200480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 256, 256, false, false, E4M3, 0, 0}, 0x10400480},
      {{MmaKind::MxF4NvF4, E2M1, E2M1, F32, 128, 256, false, false, E8M0, 0, 0}, 0x08C00480},
  };
  for (const auto &[form, expected] : rows)
    EXPECT_EQ(form.descriptor(), expected) << std::hex << expected;
}

TEST(Encodings, MatrixDescriptors) {
  struct Row {
    int64_t bits;
    bool depthIsContiguous;
    int64_t width, rows, address, step;
    /// The second is 0 where Hopper lacks the form.
    uint64_t tcgen05, wgmma;
  };
  const std::vector<Row> rows{
      {16, true, 128, 128, 1024, 0, 0x4000404000010040, 0x4000004000010040},
      {16, true, 128, 128, 1024, 3, 0x4000404000010046, 0x4000004000010046},
      {16, true, 128, 256, 17408, 0, 0x4000404000010440, 0x4000004000010440},
      {16, true, 128, 256, 17408, 7, 0x4000404000010C46, 0x4000004000010C46},
      {16, true, 64, 128, 1024, 0, 0x8000402000010040, 0x8000002000010040},
      {16, true, 64, 128, 1024, 1, 0x8000402000010042, 0x8000002000010042},
      {16, true, 32, 128, 1024, 0, 0xC000401000010040, 0xC000001000010040},
      {16, true, 16, 128, 1024, 0, 0x0000400800800040, 0x0000000800800040},
      {16, true, 16, 128, 1024, 3, 0x0000400800800340, 0x0000000800800340},
      {8, true, 128, 128, 196608, 0, 0x4000404000013000, 0x4000004000013000},
      {8, true, 128, 128, 196608, 3, 0x4000404000013006, 0x4000004000013006},
      {4, true, 128, 128, 1024, 0, 0x4000404000010040, 0},
      {4, true, 128, 128, 1024, 3, 0x4000404000010046, 0},
      {4, true, 64, 256, 32768, 0, 0x8000402000010800, 0},
      {4, true, 64, 256, 32768, 1, 0x8000402000010802, 0},
      {16, false, 128, 128, 1024, 0, 0x4000408000400040, 0x4000008000400040},
      {16, false, 128, 128, 1024, 3, 0x4000408000400340, 0x4000008000400340},
      {16, false, 64, 128, 1024, 0, 0x8000408000200040, 0x8000008000200040},
      {16, false, 64, 128, 1024, 3, 0x8000408000200340, 0x8000008000200340},
      {16, false, 16, 128, 1024, 0, 0x0000400800800040, 0x0000000800800040},
      {16, false, 16, 128, 1024, 1, 0x0000400800800140, 0x0000000800800140},
      {8, false, 128, 256, 1024, 0, 0x4000408000400040, 0},
      {8, false, 128, 256, 1024, 3, 0x4000408000400640, 0},
  };
  for (const Row &row : rows) {
    // These tiles have their atoms along M or N first, and a step is 32 bytes of K.
    int64_t atom = 8 * row.width, across = row.depthIsContiguous ? row.rows / 8 : row.rows * row.bits / 8 / row.width;
    MatrixAtoms atoms{row.width, row.depthIsContiguous, atom, across * atom};
    int64_t bytes = 32 * row.step;
    int64_t moved = row.depthIsContiguous ? bytes / row.width * atoms.alongDepth + bytes % row.width
                                          : bytes / row.bits * atoms.alongDepth;
    uint64_t address = addressField(row.address) + addressField(moved);
    EXPECT_EQ(atoms.tcgen05Fields() | address, row.tcgen05) << std::hex << row.tcgen05;
    EXPECT_EQ(row.wgmma ? atoms.wgmmaFields() | address : 0, row.wgmma) << std::hex << row.wgmma;
  }
}

TEST(Encodings, Swizzles) {
  const std::vector<std::array<int64_t, 4>> rows{
      {128, 1, 0, 144}, {128, 3, 17, 417}, {128, 7, 127, 911}, {128, 12, 16, 1616}, {128, 127, 5, 16373},
      {64, 1, 0, 64},   {64, 3, 17, 193},  {64, 7, 63, 463},   {64, 12, 16, 816},   {64, 127, 5, 8181},
      {32, 1, 0, 32},   {32, 3, 17, 113},  {32, 7, 31, 239},   {32, 12, 16, 384},   {32, 127, 5, 4085}};
  for (auto [width, line, byte, offset] : rows)
    EXPECT_EQ(line * width + (byte ^ swizzleOf(line * width, width)), offset);
}

TEST(Encodings, ScalesOnChip) {
  struct Row {
    int64_t rows, depth, block, step, columns;
    /// A descriptor and a column for each copy; a column and a byte for each multiply.
    std::vector<std::pair<uint64_t, int64_t>> copies, multiplies;
  };
  const std::vector<Row> rows{
      {128,
       256,
       16,
       64,
       16,
       {{0x0000400800010800, 0}, {0x0000400800010820, 4}, {0x0000400800010840, 8}, {0x0000400800010860, 12}},
       {{0, 0}, {4, 0}, {8, 0}, {12, 0}}},
      {256,
       256,
       16,
       64,
       32,
       {{0x0000400800010800, 0},
        {0x0000400800010820, 4},
        {0x0000400800010840, 8},
        {0x0000400800010860, 12},
        {0x0000400800010880, 16},
        {0x00004008000108A0, 20},
        {0x00004008000108C0, 24},
        {0x00004008000108E0, 28}},
       {{0, 0}, {8, 0}, {16, 0}, {24, 0}}},
      {128, 256, 32, 64, 8, {{0x0000400800010800, 0}, {0x0000400800010820, 4}}, {{0, 0}, {0, 2}, {4, 0}, {4, 2}}},
      {256,
       256,
       32,
       64,
       16,
       {{0x0000400800010800, 0}, {0x0000400800010820, 4}, {0x0000400800010840, 8}, {0x0000400800010860, 12}},
       {{0, 0}, {0, 2}, {8, 0}, {8, 2}}},
      {128, 128, 32, 32, 4, {{0x0000400800010800, 0}}, {{0, 0}, {0, 1}, {0, 2}, {0, 3}}},
      {128, 128, 32, 32, 4, {{0x0000400800010800, 0}}, {{0, 0}, {0, 1}, {0, 2}, {0, 3}}},
      {128,
       256,
       16,
       64,
       16,
       {{0x0000400800010800, 0}, {0x0000400800010820, 4}, {0x0000400800010840, 8}, {0x0000400800010860, 12}},
       {{0, 0}, {4, 0}, {8, 0}, {12, 0}}},
      {256,
       256,
       16,
       64,
       32,
       {{0x0000400800010800, 0},
        {0x0000400800010820, 4},
        {0x0000400800010840, 8},
        {0x0000400800010860, 12},
        {0x0000400800010880, 16},
        {0x00004008000108A0, 20},
        {0x00004008000108C0, 24},
        {0x00004008000108E0, 28}},
       {{0, 0}, {8, 0}, {16, 0}, {24, 0}}},
  };
  constexpr int64_t kAddress = 32768;
  for (const Row &row : rows) {
    ScaleChunks chunks{row.rows, row.depth / row.block};
    std::vector<std::pair<uint64_t, int64_t>> copies, multiplies;
    for (int64_t block = 0; block < chunks.blocks; block += ScaleChunks::kBlocks)
      for (int64_t down = 0; down < chunks.down(); ++down)
        copies.emplace_back(ScaleChunks::kAtoms.tcgen05Fields() |
                                addressField(kAddress + chunks.offsetOf(down * ScaleChunks::kRows, block)),
                            chunks.columnOf(block) + down * ScaleChunks::kColumns);
    for (int64_t k = 0; k < row.depth; k += row.step)
      multiplies.emplace_back(chunks.columnOf(k / row.block), ScaleChunks::byteOf(k / row.block));
    EXPECT_EQ(copies, row.copies);
    EXPECT_EQ(multiplies, row.multiplies);
    EXPECT_EQ(chunks.count() * ScaleChunks::kColumns, row.columns);
  }
}

class EncodingsOn : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(, EncodingsOn, testing::Values("sim:sm_100a", "cuda"), deviceTestName);

TEST_P(EncodingsOn, ScalesInATensor) {
  const std::vector<std::array<int64_t, 7>> rows{
      {16, 256, 512, 0, 1, 1, 8192},      {16, 256, 512, 1, 0, 16, 8192},     {16, 256, 512, 31, 3, 499, 8192},
      {16, 256, 512, 32, 0, 4, 8192},     {16, 256, 512, 127, 3, 511, 8192},  {16, 256, 512, 0, 4, 512, 8192},
      {16, 256, 512, 128, 0, 4096, 8192}, {16, 256, 512, 165, 6, 4694, 8192}, {16, 256, 512, 255, 31, 8191, 8192},
      {32, 256, 512, 0, 1, 1, 4096},      {32, 256, 512, 1, 0, 16, 4096},     {32, 256, 512, 31, 3, 499, 4096},
      {32, 256, 512, 32, 0, 4, 4096},     {32, 256, 512, 127, 3, 511, 4096},  {32, 256, 512, 0, 4, 512, 4096},
      {32, 256, 512, 128, 0, 2048, 4096}, {32, 256, 512, 165, 6, 2646, 4096}, {32, 256, 512, 255, 15, 4095, 4096},
      {16, 300, 208, 0, 1, 1, 6144},      {16, 300, 208, 1, 0, 16, 6144},     {16, 300, 208, 31, 3, 499, 6144},
      {16, 300, 208, 32, 0, 4, 6144},     {16, 300, 208, 127, 3, 511, 6144},  {16, 300, 208, 0, 4, 512, 6144},
      {16, 300, 208, 128, 0, 2048, 6144}, {16, 300, 208, 165, 6, 2646, 6144}, {16, 300, 208, 299, 12, 5812, 6144}};
  for (auto [block, count, depth, row, column, offset, size] : rows) {
    Array flat = array(i32, {size}, sequence(size)), out = blank(i32, {count, depth / block});
    run({{"flat", flat}, {"out", out}}, [] {
      Tensor out = output("out", i32, {"R", "C"});
      assemble(input("flat", i32, {"R", "C"}, Layout::chunks_128x4), out);
    });
    EXPECT_EQ(Matrix(out)(row, column), offset) << row << ", " << column;
  }
}

TEST_P(EncodingsOn, RoundingToFp4) {
  const Values values{0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 2.6, 3.5, 5, 5.1, 7, -0.1, -2.5, kNan};
  const std::vector<int> codes{0, 1, 2, 2, 4, 4, 5, 6, 6, 7, 7, 8, 12, 7};
  Array out = blank(f4e2m1, {std::ssize(values)});
  run({{"x", array(f32, out.shape(), values)}, {"out", out}},
      [] { assemble(cast(input("x", f32, {"N"}), f4e2m1), output("out", f4e2m1, {"N"})); });
  std::vector<std::byte> bytes = out.to_bytes();
  for (size_t i = 0; i < codes.size(); ++i)
    EXPECT_EQ(static_cast<int>(bytes[i / 2]) >> i % 2 * 4 & 15, codes[i]) << values[i];
}

} // namespace
} // namespace tile::test
