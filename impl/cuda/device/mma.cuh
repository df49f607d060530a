// Pairs of 16-bit operands, and the warp-wide tensor-core product.
//
// A warp holds a 16 x 8 tile of results in four registers a lane: register i is row
// fragment_row(i) and column fragment_column(i). Wider results repeat that along the columns.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>
#include <type_traits>

#include "cuda/device/launch.cuh"

namespace mambacheck::impl::cuda {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, __half>;

__device__ __forceinline__ int fragment_row(int i) { return lane_id() / 4 + i % 4 / 2 * 8; }
__device__ __forceinline__ int fragment_column(int i) {
  return i / 4 * 8 + lane_id() % 4 * 2 + i % 2;
}

template <class T>
__device__ __forceinline__ unsigned pack(float2 v) {
  unsigned bits;
  if constexpr (kIsHalf<T>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(v.x), "f"(v.y));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(v.x), "f"(v.y));
  }
  return bits;
}

template <class T>
__device__ __forceinline__ float2 unpack(unsigned bits) {
  if constexpr (kIsHalf<T>) {
    return __half22float2(reinterpret_cast<const __half2&>(bits));
  } else {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
  }
}

// A masked score is 0, and 0 times a later token's infinity would spoil an earlier output. So the
// values that meet the scores are first clamped to this.
template <class T>
constexpr float kLargest = std::is_same_v<T, float> ? FLT_MAX
                           : kIsHalf<T>             ? 65504.f
                                                    : 0x1.fep127f;

template <class T>
__device__ __forceinline__ unsigned clamp_two(unsigned bits) {
  using Two = std::conditional_t<kIsHalf<T>, __half2, __nv_bfloat162>;
  const Two largest{T(kLargest<T>), T(kLargest<T>)};
  const Two clamped = __hmax2(__hmin2(reinterpret_cast<const Two&>(bits), largest), -largest);
  return reinterpret_cast<const unsigned&>(clamped);
}

// c[16 x 8] += a[16 x 16] b[8 x 16]^T
template <class T>
__device__ __forceinline__ void mma(float* c, const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MC_MMA(type)                                               \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsHalf<T>) {
    MC_MMA("f16");
  } else {
    MC_MMA("bf16");
  }
#undef MC_MMA
}

}  // namespace mambacheck::impl::cuda
