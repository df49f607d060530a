// SiLU in five instructions. Its error is a few units of roundoff of its argument.
#pragma once

#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda {

constexpr float kLog2E = 1.44269504f;

__device__ __forceinline__ float silu(float v) {
  return v * reciprocal(1 + power_of_two(-v * kLog2E));
}

}  // namespace mambacheck::impl::cuda
