// The simulator stands in for the GPU in CI, so where there is a GPU the two are held to the same bits.
#include "tests/support/OnDevice.h"

namespace tile::test {
namespace {

class SameBits : public OnDevice {
protected:
  void expectSame(const Kernel &kernel, Arguments onGpu) {
    Arguments outputs = kernel.outputs_for(onGpu), simulated = onGpu;
    for (Argument &argument : simulated)
      if (const auto *original = std::get_if<Array>(&argument.value)) {
        Array copy(Device("sim:" + device().target()), original->dtype(), original->shape());
        copy.copy_from_bytes(original->to_bytes());
        argument.value = copy;
      }
    Arguments simulatedOutputs = kernel.outputs_for(simulated);
    onGpu.insert(onGpu.end(), outputs.begin(), outputs.end());
    simulated.insert(simulated.end(), simulatedOutputs.begin(), simulatedOutputs.end());
    kernel(onGpu);
    kernel(simulated);
    for (size_t i = 0; i < outputs.size(); ++i)
      EXPECT_TRUE(std::get<Array>(outputs[i].value).to_bytes() == std::get<Array>(simulatedOutputs[i].value).to_bytes())
          << kernel.name() << " differs in " << outputs[i].name << " for "
          << name_of(std::get<Array>(onGpu[0].value).dtype());
  }
};
INSTANTIATE_TEST_SUITE_P(, SameBits, testing::Values("cuda"), deviceTestName);

TEST_P(SameBits, Matmuls) {
  for (DType type : {f32, bf16, f16, f8e4m3, f8e5m2, i8})
    for (bool transposed : {false, true})
      expectSame(kernels::matmul,
                 {{"a", integers(type, {300, 400})}, {"b", integers(type, {400, 400})}, {"b_trans", transposed}});
}

TEST_P(SameBits, Fp8SumsThatNeedMoreThanThirteenBits) {
  expectSame(kernels::matmul, {{"a", integers(f8e4m3, {128, 512}, -448, 448)},
                               {"b", integers(f8e4m3, {128, 512}, -448, 448)},
                               {"b_trans", true}});
}

TEST_P(SameBits, ScaledMatmuls) {
  for (DType type : {f8e4m3, f4e2m1})
    for (DType scale : {f8e8m0, f8e4m3, f32})
      for (int64_t rows : {16, 300})
        expectSame(kernels::scaled_mm, {{"a", integers(type, {rows, 1024})},
                                        {"b", integers(type, {272, 1024})},
                                        {"scale_a", integers(scale, {rows, 1024 / scale_block(scale)}, 1, 2)},
                                        {"scale_b", integers(scale, {272, 1024 / scale_block(scale)}, 1, 2)},
                                        {"b_trans", true}});
}

TEST_P(SameBits, GatheredAndGroupedMatmuls) {
  expectSame(kernels::gather_matmul, {{"src", integers(bf16, {256, 192})},
                                      {"indices", integers(i32, {1, 500}, -5, 260)},
                                      {"page_table", integers(i32, {1, 16}, 0, 15)},
                                      {"other", integers(bf16, {192, 128})},
                                      {"block_size", 16}});
  expectSame(kernels::grouped_matmul, {{"x", integers(bf16, {400, 128})},
                                       {"w", integers(bf16, {3, 272, 128})},
                                       {"group_sizes", array(i32, {3}, {130, 0, 270})}});
}

TEST_P(SameBits, Quantisation) {
  expectSame(kernels::blockwise_quant, {{"x", integers(f32, {70000}, -1000, 1000)}});
  expectSame(kernels::quantize_mx, {{"x", integers(f32, {100, 256}, -1000, 1000)}});
}

} // namespace
} // namespace tile::test
