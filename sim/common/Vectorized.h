#pragma once

/// Compiles a hot loop for each level of x86-64, whose baseline has neither fused multiply-add nor vector rounding.
#if defined(__x86_64__) && defined(__GLIBC__)
#define TILE_SIM_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define TILE_SIM_VECTORIZED
#endif
