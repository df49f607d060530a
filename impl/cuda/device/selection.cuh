// The step and the decay of Mamba-1 and Mamba-2, which the kernels derive from the raw dt.
#pragma once

#include "common/selective.hpp"
#include "cuda/device/access.cuh"

namespace mambacheck::impl::cuda {

template <class Real>
__device__ __forceinline__ Real softplus(Real v) {
  return fmax(v, Real{0}) + log1p(exp(-fabs(v)));
}

__host__ __device__ inline bool is_mamba2(const AnyScan& s) {
  return s.selection.generation == Generation::mamba2;
}

// Of one head of Mamba-2.
template <class Real = float>
struct Selector {
  struct Step {
    float step, adt;
  };

  Real bias, rate;

  __device__ Selector(const Selection& selection, Size h)
      : Selector(load<Real>(selection.dt_bias, h), load<Real>(selection.A, h), selection.A_is_log) {
  }
  __device__ Selector(Real bias, Real A, bool is_log) : bias(bias), rate(is_log ? -exp(A) : A) {}

  __device__ Step operator()(Real dt) const {
    const Real step = softplus(dt + bias);
    return {static_cast<float>(step), static_cast<float>(rate * step)};
  }
};

}  // namespace mambacheck::impl::cuda
