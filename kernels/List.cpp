#include "tile/kernels.h"

std::vector<tile::Kernel> tile::kernels::list() {
  return {matmul,        scaled_mm,      gather_matmul,  blockwise_quant,  dequantize,
          quantize,      quantize_mx,    quantize_nvfp4, rms_norm,         add_rms_norm,
          add_rms_norm2, softmax,        swiglu,         rotary_embedding, top_k_router,
          quant_linear,  grouped_matmul, attention,      paged_attention,  sparse_attention};
}
