// The same kernel compiled on the spot and ahead of time, with both libraries in one process.
#include <long_k.h>
#include <my_kernels.h>
#include <tile/precompiled.h>

#include <cstdio>

using namespace tile;

extern const Kernel mx_matmul;

static bool splits_k(std::int64_t side, std::int64_t depth) {
  Device device("sim:sm_90a");
  Array operand(device, bf16, {side, depth}), out(device, bf16, {side, side});
  return PrecompiledKernel(tile_code_long_k).workspace_bytes({{"a", operand}, {"b", operand}, {"out", out}}) > 0;
}

int main() {
  if (!splits_k(384, 16384) || !splits_k(512, 8192) || splits_k(2048, 1024)) {
    std::puts("K is split for the wrong sizes");
    return 1;
  }
  for (const char *name : {"cpu", "sim:sm_90a", "cuda"})
    for (int offset : {0, 1}) {
      if (name == std::string_view("cuda") && !Device::best().target().starts_with("sm_"))
        continue;
      Device device(name);
      auto filled = [&](DType type, std::int64_t rows, std::int64_t columns, float value) {
        Array array(device, type, {rows * columns + 1});
        array.copy_from(std::vector(array.size(), value));
        return array.as_strided({rows, columns}, {columns, 1}, offset);
      };
      Array out = filled(f32, 16, 32, 0);
      Arguments arguments{{"a", filled(f8e4m3, 16, 512, 1)},
                          {"b", filled(f8e4m3, 32, 512, 3)},
                          {"scale_a", filled(f8e8m0, 16, 16, 2)},
                          {"scale_b", filled(f8e8m0, 32, 16, 4)},
                          {"out", out},
                          {"alpha", 0.5}};
      const PrecompiledKernel precompiled(tile_code_mx_matmul);
      Array workspace(device, u8, {static_cast<std::int64_t>(precompiled.workspace_bytes(arguments))});
      for (int way : {0, 1, 2}) {
        out.copy_from(std::vector<float>(out.size()));
        way == 0 ? mx_matmul(arguments) : way == 1 ? precompiled(arguments) : precompiled(arguments, {}, workspace);
        if (out.to_vector<float>() != std::vector<float>(out.size(), 512 * 3 * 2 * 4 * 0.5)) {
          std::printf("wrong on %s, at offset %d, in way %d\n", name, offset, way);
          return 1;
        }
      }
    }
  std::puts("ok");
}
