// Tile declares the driver's interface for itself. Where the toolkit is installed, this holds it to cuda.h.
#include "runtime/Bind.h"
#include "runtime/cuda/Capability.h"
#include "runtime/cuda/Driver.h"
#include "tests/support/OnDevice.h"

TEST(CudaDriver, MustBeAsNewAsThePtx) {
  using namespace tile;
  Arguments arguments{{"x", runtime::describeArray(f32, {8})}};
  EXPECT_NE(kernels::softmax.emit("asm", "sm_90a", arguments).find(".version 8.0\n"), std::string::npos);
  EXPECT_NE(kernels::softmax.emit("asm", "sm_100a", arguments).find(".version 8.7\n"), std::string::npos);
  EXPECT_NO_THROW(runtime::cuda::requireDriverFor("sm_90a", 12000, "cuda:0"));
  EXPECT_NO_THROW(runtime::cuda::requireDriverFor("sm_100a", 12080, "cuda:0"));
  EXPECT_TRUE(test::refused([] { runtime::cuda::requireDriverFor("sm_100a", 12060, "cuda:0"); },
                            {"cuda:0", "CUDA 12.8 or later", "for CUDA 12.6"}));
}

#if __has_include(<cuda.h>)
#include <cuda.h>

namespace {
using namespace tile::runtime::cuda;

TEST(CudaDriver, ConstantsMatchTheToolkit) {
  const std::vector<std::pair<int, int>> pairs{
      {kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {kL2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
      {kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {kMaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
      {kErrorLogBuffer, CU_JIT_ERROR_LOG_BUFFER},
      {kErrorLogBufferBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES},
      {kNonBlockingStream, CU_STREAM_NON_BLOCKING},
      {kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED},
      {kNotInitialized, CUDA_ERROR_NOT_INITIALIZED},
      {kClusterDimension, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION},
      {kProgrammaticSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
      {kMapUint8, CU_TENSOR_MAP_DATA_TYPE_UINT8},
      {kMapUint16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
      {kMapUint32, CU_TENSOR_MAP_DATA_TYPE_UINT32},
      {kMapUint64, CU_TENSOR_MAP_DATA_TYPE_UINT64},
      {kMapFloat32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32},
#if CUDA_VERSION >= 12080
      {kMapPaddedNibbles, CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B},
#endif
      {kNoSwizzle, CU_TENSOR_MAP_SWIZZLE_NONE},
      {kSwizzle32, CU_TENSOR_MAP_SWIZZLE_32B},
      {kSwizzle64, CU_TENSOR_MAP_SWIZZLE_64B},
      {kSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B},
      {kNoInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE},
      {kPromoteL2By128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
      {kFillWithZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE}};
  for (size_t i = 0; i < pairs.size(); ++i)
    EXPECT_EQ(pairs[i].first, pairs[i].second) << "pair " << i;
}

TEST(CudaDriver, LayoutsMatchTheToolkit) {
  EXPECT_EQ(sizeof(EncodedTensorMap), sizeof(CUtensorMap));
  EXPECT_GE(alignof(EncodedTensorMap), alignof(CUtensorMap));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, sharedBytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attributeCount), offsetof(CUlaunchConfig, numAttrs));
}

} // namespace
#else
TEST(CudaDriver, MatchesTheToolkit) { GTEST_SKIP() << "cuda.h is not installed"; }
#endif
