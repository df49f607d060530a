// From the recurrence's y to the scan's result: the norm, the gate and the sum over ranks.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda {

// 1 / sqrt(mean(v^2) + eps), by a whole warp. In f64, no square of an f32 overflows or vanishes.
template <class Element>
__device__ double inverse_rms(Size count, double eps, Element element) {
  double squares = 0;
  for (Size i = lane_id(); i < count; i += kWarp) {
    const double value = element(i);
    squares += value * value;
  }
  return rsqrt(lane_sum(squares) / static_cast<double>(count) + eps);
}

// All the factors of an element that do not depend on y.
struct Gain {
  float of_gate, factor;

  __device__ static Gain at(const Scan& s, Size h, Size r, Size p) {
    return {load_or(1.f, s.mimo_z, h, r, p),
            load_or(1.f, s.mimo_out, h, r, p) * load_or(1.f, s.norm, h, p)};
  }

  __device__ float operator()(const Scan& s, float gate) const {
    const float z = gate * of_gate;
    return present(s.z) ? z * sigmoid(z) * factor : factor;
  }
};

}  // namespace mambacheck::impl::cuda
