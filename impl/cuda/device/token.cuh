// One token's operands, as the recurrence uses them.
//
// With the write W = sum_r B[r] (outer) x[r], the prefill kernels carry
//     U_t = h_t + previous_{t+1} W_t = exp(adt_t) U_{t-1} + (own_t + previous_{t+1}) W_t,
// which has one tap in place of two, and equals h at the end of a sequence.
#pragma once

#include "cuda/device/phase.cuh"
#include "cuda/device/selection.cuh"
#include "cuda/device/sequences.cuh"

namespace mambacheck::impl::cuda {

// Both are good to two ulp, exact at powers of two, and flush subnormal numbers.
__device__ __forceinline__ float reciprocal(float v) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}

__device__ __forceinline__ float power_of_two(float v) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(v));
  return v;
}

__device__ __forceinline__ float sigmoid(float v) { return reciprocal(1 + expf(-v)); }

// The weights of a token's own write, and of the write before it.
struct Taps {
  float own, previous;

  // 1 - sigmoid(v) is taken as sigmoid(-v), which does not cancel.
  __device__ static Taps from_logit(float logit, float dt) {
    return {sigmoid(logit) * dt, sigmoid(-logit) * dt};
  }
};

__device__ inline Taps taps_at(const Scan& s, Size row, Size t, Size h) {
  const double lam = load<double>(s.lam, row, t, h);
  const float dt = load(s.dt, row, t, h);
  if (s.dense) return {static_cast<float>(lam) * dt, static_cast<float>(1 - lam) * dt};
  return Taps::from_logit(static_cast<float>(lam), dt);
}

struct TokenWeights {
  float adt;
  float own;    // of the write in this token's output
  float total;  // of the write in U
};

// Tokens past the end of the sequence change nothing.
__device__ inline TokenWeights weights_at(const AnyScan& s, const Sequence& sequence, Size t,
                                          Size h) {
  if (t >= sequence.end) return {};
  if (is_mamba2(s)) {
    const auto [step, adt] =
        Selector<double>(s.selection, h)(load<double>(s.dt, sequence.row, t, h));
    return {adt, step, step};
  }
  const float own = taps_at(s, sequence.row, t, h).own;
  const float next = t + 1 < sequence.end ? taps_at(s, sequence.row, t + 1, h).previous : 0;
  return {load(s.adt, sequence.row, t, h), own, own + next};
}

// The weight with which the incoming write enters U.
__device__ inline float incoming_weight(const Scan& s, const Sequence& sequence, Size h) {
  return sequence.empty() || !present(s.lam) ? 0
                                             : taps_at(s, sequence.row, sequence.begin, h).previous;
}

struct Token {
  Size row, t, h, group;

  __device__ Token(const Scan& s, Size row, Size t, Size h)
      : row(row), t(t), h(h), group(static_cast<unsigned>(h) / static_cast<unsigned>(s.H / s.G)) {}
};

// A pair of B or C, with its bias.
__device__ __forceinline__ float2 biased_pair(const View& keys, const View& bias, const Token& at,
                                              Size r, Pair pair) {
  const auto channel = [&](Size n) {
    return load(keys, at.row, at.t, at.group, r, n) + load(bias, at.h, r, n);
  };
  return {channel(pair.first), channel(pair.second)};
}

__device__ __forceinline__ float value_at(const Scan& s, Size row, Size t, Size h, Size r, Size p) {
  return load(s.x, row, t, h, r, p) * load_or(1.f, s.mimo_x, h, r, p);
}

// The x of the write that a resumed sequence brings along.
__device__ __forceinline__ float incoming_value(const Scan& s, Size sequence, Size h, Size r,
                                                Size p) {
  return load(s.initial.v, sequence, h, p) * load_or(1.f, s.mimo_x, h, r, p);
}

// An element of U before the first token; `weight` is the incoming_weight().
__device__ inline float opening_state(const Scan& s, Size sequence, Size h, Size p, Size n,
                                      float weight) {
  float write = load(s.initial.write, sequence, h, p, n);
  if (present(s.initial.k)) {
    for (Size r = 0; r < s.R; ++r) {
      write += load(s.initial.k, sequence, h, r, n) * incoming_value(s, sequence, h, r, p);
    }
  }
  return load(s.initial.h, sequence, h, p, n) + weight * write;
}

}  // namespace mambacheck::impl::cuda
