// MSL is compiled as C++ for OpenCL, which has the same address spaces and rules on them. This header supplies the
// rest. It holds only what Tile's code uses, and a little more for the tests, so anything else fails to compile.
#include "sim/metal/compile/StandIn.h"

namespace tile::sim::metal {

const std::string_view kStandInHeader = R"msl(#pragma once
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION __cl_clang_non_portable_kernel_param_types : enable

#define __METAL_VERSION__ 310
#define device __global
#define threadgroup __local
#define thread __private
// OpenCL owns these names, and MSL does not.
#define local local_
#define global global_
#define generic generic_
#define atomic_int atomic_int_
#define atomic_uint atomic_uint_
#define atomic_float atomic_float_

// The number goes in the text, because clang writes invalid SPIR for an annotation's arguments.
#define __NUMBERED(name, n) clang::annotate(name " " #n)
#define buffer(n) __NUMBERED("buffer", n)
#define max_total_threads_per_threadgroup(n) __NUMBERED("max_total_threads_per_threadgroup", n)
#define thread_index_in_threadgroup clang::annotate("thread_index_in_threadgroup")
#define thread_index_in_simdgroup clang::annotate("thread_index_in_simdgroup")
#define simdgroup_index_in_threadgroup clang::annotate("simdgroup_index_in_threadgroup")
#define threadgroup_position_in_grid clang::annotate("threadgroup_position_in_grid")
#define thread_position_in_grid clang::annotate("thread_position_in_grid")
#define thread_position_in_threadgroup clang::annotate("thread_position_in_threadgroup")
#define threads_per_threadgroup clang::annotate("threads_per_threadgroup")
#define threadgroups_per_grid clang::annotate("threadgroups_per_grid")

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __bf16 bfloat;

#define __VECTORS(T) \
  typedef T T##2 __attribute__((ext_vector_type(2))); \
  typedef T T##3 __attribute__((ext_vector_type(3))); \
  typedef T T##4 __attribute__((ext_vector_type(4)));
__VECTORS(ushort) __VECTORS(uint) __VECTORS(ulong) __VECTORS(half) __VECTORS(float)
#define uint2(...) ((uint2)(__VA_ARGS__))
#define uint4(...) ((uint4)(__VA_ARGS__))
#define ulong2(...) ((ulong2)(__VA_ARGS__))
#define float2(...) ((float2)(__VA_ARGS__))
#define float4(...) ((float4)(__VA_ARGS__))

// The hooks. A first argument of 0 is replaced by the number of the call's site.
extern "C" {
uint __tile_lane();
void __tile_barrier(uint, uint flags, uint wholeThreadgroup);
uint __tile_shuffle(uint, uint value, uint lane);
void __tile_agree(uint, ulong address, ulong stride);
ulong __tile_multiply(uint, float, float, float, float, float, float);
float __tile_exp(float), __tile_exp2(float), __tile_log(float), __tile_log2(float), __tile_sin(float), __tile_cos(float);
float __tile_tanh(float), __tile_rsqrt(float), __tile_pow(float, float);

// LLVM calls this where the host has no instruction, and older C libraries lack it.
bfloat __truncsfbf2(float value) {
  uint bits = __builtin_bit_cast(uint, value);
  bits = (bits & 0x7FFFFFFF) > 0x7F800000 ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1);
  return __builtin_bit_cast(bfloat, (ushort)(bits >> 16));
}
}

template <typename To, typename From> inline To as_type(From value) { return __builtin_bit_cast(To, value); }

namespace metal {

inline uint clz(uint x) { return x ? __builtin_clz(x) : 32; }

inline bool isnan(float x) { return x != x; }
inline float fmin(float a, float b) { return b < a || a != a ? b : a; }
inline float fmax(float a, float b) { return b > a || a != a ? b : a; }
inline float fabs(float x) { return __builtin_fabsf(x); }
inline float floor(float x) { return __builtin_floorf(x); }
inline float ceil(float x) { return __builtin_ceilf(x); }
inline float trunc(float x) { return __builtin_truncf(x); }
inline float rint(float x) { return __builtin_rintf(x); }
inline float copysign(float x, float sign) { return __builtin_copysignf(x, sign); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

// The forms outside `precise` follow the compiler's options, so they are left out.
namespace precise {
#define __FUNCTION(name) inline float name(float x) { return __tile_##name(x); }
__FUNCTION(exp) __FUNCTION(exp2) __FUNCTION(log) __FUNCTION(log2) __FUNCTION(sin) __FUNCTION(cos) __FUNCTION(tanh)
__FUNCTION(rsqrt)
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline float pow(float x, float y) { return __tile_pow(x, y); }
}

enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2 };
inline mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
inline void threadgroup_barrier(mem_flags flags) { __tile_barrier(0, uint(flags), 1); }
inline void simdgroup_barrier(mem_flags flags) { __tile_barrier(0, uint(flags), 0); }

#define __SHUFFLE(T, Bits) \
  inline T simd_shuffle(T x, ushort lane) { return as_type<T>((Bits)__tile_shuffle(0, as_type<Bits>(x), lane)); } \
  inline T simd_shuffle_xor(T x, ushort mask) { return simd_shuffle(x, __tile_lane() ^ mask); }
__SHUFFLE(ushort, ushort) __SHUFFLE(half, ushort) __SHUFFLE(int, uint) __SHUFFLE(uint, uint) __SHUFFLE(float, uint)
template <typename T> T simd_shuffle(T, ushort) = delete;
template <typename T> T simd_shuffle_xor(T, ushort) = delete;

enum memory_order { memory_order_relaxed };
struct atomic_int { int __value; };
struct atomic_uint { uint __value; };
struct atomic_float { float __value; };
#define __ATOMIC(T, name) \
  inline T atomic_fetch_##name##_explicit(device atomic_##T *object, T operand, memory_order) { \
    return __atomic_fetch_##name(&object->__value, operand, __ATOMIC_RELAXED); \
  }
__ATOMIC(int, add) __ATOMIC(uint, add) __ATOMIC(float, add) __ATOMIC(uint, and) __ATOMIC(uint, or)
__ATOMIC(int, max) __ATOMIC(int, min)
inline uint atomic_load_explicit(device atomic_uint *object, memory_order) {
  return __atomic_fetch_or(&object->__value, 0, __ATOMIC_RELAXED);
}
inline bool atomic_compare_exchange_weak_explicit(device atomic_uint *object, thread uint *expected, uint desired,
                                                  memory_order, memory_order) {
  uint hoped = *expected;
  *expected = __sync_val_compare_and_swap(&object->__value, hoped, desired);
  return *expected == hoped;
}

// Each lane holds two neighbours in one row.
template <typename T, int Columns, int Rows> struct simdgroup_matrix {
  static_assert(Columns == 8 && Rows == 8, "a SIMD-group matrix is 8 by 8");
  static_assert(__is_floating_point(T), "a SIMD-group matrix holds half, bfloat or float");
  T __elements[2];
  typedef T __pair[2];
  thread __pair &thread_elements() thread { return __elements; }
};
typedef simdgroup_matrix<half, 8, 8> simdgroup_half8x8;
typedef simdgroup_matrix<bfloat, 8, 8> simdgroup_bfloat8x8;
typedef simdgroup_matrix<float, 8, 8> simdgroup_float8x8;

inline ulong __place(ulong stride, ulong2 origin, bool transpose, uint element) {
  uint lane = __tile_lane();
  ulong row = (lane >> 2 & 4) | (lane >> 1 & 3), column = (lane >> 1 & 4) | (lane & 1) << 1 | element;
  return (origin.y + (transpose ? column : row)) * stride + origin.x + (transpose ? row : column);
}

#define __MATRIX_LOAD(space) \
  template <typename T> \
  inline void simdgroup_load(thread simdgroup_matrix<T, 8, 8> &d, const space T *source, ulong stride = 8, \
                             ulong2 origin = 0, bool transpose = false) { \
    __tile_agree(0, (ulong)(source + origin.y * stride + origin.x), stride); \
    ulong first = __place(stride, origin, transpose, 0); \
    d.__elements[0] = source[first]; \
    d.__elements[1] = source[first + (transpose ? stride : 1)]; \
  }
__MATRIX_LOAD(device) __MATRIX_LOAD(threadgroup)

template <typename Sum, typename T>
inline void simdgroup_multiply_accumulate(thread simdgroup_matrix<Sum, 8, 8> &d, simdgroup_matrix<T, 8, 8> a,
                                          simdgroup_matrix<T, 8, 8> b, simdgroup_matrix<Sum, 8, 8> c) {
  ulong pair = __tile_multiply(0, a.__elements[0], a.__elements[1], b.__elements[0], b.__elements[1], c.__elements[0],
                               c.__elements[1]);
  d.__elements[0] = (Sum)as_type<float>((uint)pair);
  d.__elements[1] = (Sum)as_type<float>((uint)(pair >> 32));
}

} // namespace metal

#pragma clang poison double goto new delete try throw typeid dynamic_cast virtual register thread_local
#pragma clang poison vertex fragment
)msl";

} // namespace tile::sim::metal
