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

  template <class Read = AnyTypes>
  __device__ static Gain at(const Scan& s, Size h, Size r, Size p) {
    return {Read::other(1.f, s.mimo_z, h, r, p),
            Read::other(1.f, s.mimo_out, h, r, p) * Read::other(1.f, s.norm, h, p)};
  }

  __device__ float operator()(const Scan& s, float gate) const {
    const float z = gate * of_gate;
    return present(s.z) ? z * sigmoid(z) * factor : factor;
  }
};

// The gate's fifth axis is the rank: only a dense layer gives it a stride.
template <class Read = AnyTypes>
__device__ __forceinline__ float output_gain(const Scan& s, Size row, Size t, Size h, Size r,
                                             Size p) {
  const float gate = Read::operand(0.f, s.z, row, t, h, p, r);
  return Gain::at<Read>(s, h, r, p)(s, gate);
}

// Writes one token of one head, as one of so many whole warps. y(r, p) includes the skip term.
template <class Y, class Gain>
__device__ void write_output(const Scan& s, Size row, Size t, Size h, Y y, Gain gain, int warp = 0,
                             int warps = 1) {
  for (Size first = warp * kWarp; first < s.P; first += warps * kWarp) {
    const Size p = first + lane_id();
    float sum = 0;
    for (Size r = 0; r < s.R; ++r) {
      const float scale =
          present(s.norm) ? inverse_rms(s.P, s.eps, [&](Size i) { return y(r, i); }) : 1;
      if (p >= s.P) continue;
      const float term = y(r, p) * scale * gain(r, p);
      if (s.dense) store(term, s.out, row, t, h, r, p);
      sum += term;
    }
    if (!s.dense && p < s.P) store(sum, s.out, row, t, h, 0, p);
  }
}

}  // namespace mambacheck::impl::cuda
