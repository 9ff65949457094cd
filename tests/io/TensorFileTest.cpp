// Files that other programs must read, and that they wrote.
#include "io/TensorFormats.h"
#include "tests/support/InFolder.h"
#include "tile/safetensors.h"

namespace tile::test {
namespace {

class TensorFiles : public InFolder {};

TEST_F(TensorFiles, EveryTensorIsSavedAtAMultipleOfItsElement) {
  Arguments tensors;
  for (DType type : {f4e2m1, u8, f32, boolean, bf16, f8e4m3, i64})
    tensors.emplace_back(std::string(name_of(type)),
                         array(type, {type == f4e2m1 ? 2 : 3}, Values(type == f4e2m1 ? 2 : 3, 1)));
  save_safetensors(folder / "t.safetensors", tensors);
  std::string file = read("t.safetensors");
  for (const auto &[name, tensor] : readSafetensors("t", file).tensors)
    EXPECT_EQ((tensor.bytes.data() - file.data()) * 8 % tensor.bits, 0) << name;
  Arguments loaded = load_safetensors(folder / "t.safetensors", Device("ref"));
  EXPECT_EQ(loaded.size(), tensors.size());
  for (const auto &[name, value] : loaded)
    EXPECT_TRUE(holds(std::get<Array>(value), Values(name == "f4e2m1" ? 2 : 3, 1))) << name;
}

TEST_F(TensorFiles, AnOddCountOfFp4IsRefused) {
  std::string path = write("t.safetensors", "old");
  EXPECT_TRUE(
      refused([&] { save_safetensors(path, {{"q", array(f4e2m1, {3}, {1, 2, 3})}}); }, {"'q'", "3 elements", "even"}));
  EXPECT_EQ(read("t.safetensors"), "old");
}

TEST_F(TensorFiles, MlDtypesSavesOneFourBitValueToAByte) {
  auto load = [&](const std::string &fields, const std::string &data, DType type) {
    std::string header = "{" + fields + "}";
    return TensorFile(
               write("x.npy", "\x93NUMPY\1" + std::string{0, static_cast<char>(header.size()), 0} + header + data))
        .load("x", Device("cpu"), type);
  };
  const std::string three = "'fortran_order': False, 'shape': (3,), 'descr': ";
  EXPECT_TRUE(holds(load(three + "'<V1'", "\x02\x0F\x01", f4e2m1), {1, -6, 0.5}));
  EXPECT_TRUE(holds(load(three + "'|V1'", "\x02\x0F\xF8", i4), {2, -1, -8}));
  EXPECT_TRUE(holds(load(three + "'|u1'", "\x02\x0F\x21", f4e2m1), {1, 0, -6, 0, 0.5, 1}));
  EXPECT_TRUE(
      holds(load("'fortran_order': True, 'shape': (3, 2), 'descr': '<V1'", "\1\2\3\4\5\6", i4), {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(refused([&] { load(three + "'<V1'", "\x02\x38\x01", f4e2m1); }, {"x.npy", "56", "uint8"}));
  // So large that any other would be mapped.
  Array large = load("'fortran_order': False, 'shape': (2097152,), 'descr': '<V1'", std::string(1 << 21, 2), f4e2m1);
  EXPECT_TRUE(holds(large.as_strided({2}, {(1 << 21) - 1}), {1, 1}));
}

} // namespace
} // namespace tile::test
