// The functions of Mamba-1's scan. Its speed is that of the unit for exponentials, so they use that
// unit sparingly.
#pragma once

#include <cfloat>

#include "cuda/device/silu.cuh"

namespace mambacheck::impl::cuda::mamba1 {

// The softplus. Its log(1 + e) / e is a minimax polynomial on [0, 1], good to one ulp.
__device__ __forceinline__ float step_size(float v) {
  const float e = power_of_two(-fabsf(v) * kLog2E);
  float p = 0.0053647249f;
  p = fmaf(p, e, -0.0300653987f);
  p = fmaf(p, e, 0.0792039037f);
  p = fmaf(p, e, -0.137537494f);
  p = fmaf(p, e, 0.191536307f);
  p = fmaf(p, e, -0.248571575f);
  p = fmaf(p, e, 0.33321321f);
  p = fmaf(p, e, -0.499996483f);
  p = fmaf(p, e, 1);
  return fmaf(p, e, fmaxf(v, 0));
}

// A log2(e), so that a decay is 2^(rate dt). It is finite, so that a step of 0 changes nothing.
__device__ __forceinline__ float binary_rate(float A, bool is_log) {
  constexpr float kRest = 1.92596303e-8f;  // without it, every decay would be off alike
  if (is_log) A = -expf(A);
  const float rate = fmaf(A, kLog2E, A * kRest);
  return rate < -FLT_MAX ? -FLT_MAX : rate;
}

// 2^v. The hardware's is biased, and near 1 that adds up over tokens to more than f32 allows.
template <bool kUnbiased>
__device__ __forceinline__ float decay(float v) {
  const float rough = power_of_two(v);
  if constexpr (!kUnbiased) return rough;
  const float near_one = fmaf(fmaf(fmaf(0.0555041087f, v, 0.240226507f), v, 0.693147181f), v, 1);
  return fabsf(v) < 1.f / 32 ? near_one : rough;
}

}  // namespace mambacheck::impl::cuda::mamba1
