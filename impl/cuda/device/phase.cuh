// The turned frame. Keys and queries are turned by the phase, which is minus the sum of the angles
// so far; the state then only decays. Phases count whole turns, so wrapping them is exact.
#pragma once

#include "cuda/device/access.cuh"

namespace mambacheck::impl::cuda {

constexpr double kTwoPi = 6.283185307179586;

__device__ __forceinline__ double wrapped(double turns) { return turns - rint(turns); }

// 1 / (2 pi) is taken in two parts, so that a large angle loses nothing.
__device__ __forceinline__ double to_turns(double radians) {
  constexpr double kHigh = 0.15915494309189535, kLow = -9.839338337591243e-18;
  return fma(radians, kLow, fma(radians, kHigh, -rint(radians * kHigh)));
}

// In [0, 2 pi].
__device__ __forceinline__ double to_radians(double turns) {
  return (turns - floor(turns)) * kTwoPi;
}

__device__ inline double initial_turns(const Scan& s, Size sequence, Size h, Size pair) {
  return to_turns(load<double>(s.initial.angle, sequence, h, pair));
}

// What one token adds to the phase.
template <class Real>
__device__ __forceinline__ double logit_turns(Real logit, double dt) {
  return wrapped(0.5 * dt * tanh(logit));
}

__device__ __forceinline__ double angle_turns(const Scan& s, double angle, double dt) {
  return s.dense ? to_turns(-dt * angle) : logit_turns(angle, dt);
}

struct Rotation {
  float cos, sin;

  __device__ static Rotation by(double turns) {
    Rotation rotation;
    sincospif(static_cast<float>(2 * wrapped(turns)), &rotation.sin, &rotation.cos);
    return rotation;
  }

  __device__ float2 operator()(float2 v) const {
    return {v.x * cos - v.y * sin, v.x * sin + v.y * cos};
  }
};

// Pairs cover all of N. Those from S on do not turn, and with an odd N the last has one channel.
__host__ __device__ inline Size pair_count(const Scan& s) { return (s.N + 1) / 2; }

struct Pair {
  Size first, second;

  __device__ bool whole() const { return first != second; }
};

__device__ __forceinline__ Pair pair_at(const Scan& s, Size pair) {
  if (2 * pair + 1 == s.N) return {s.N - 1, s.N - 1};
  return s.split_pairs ? Pair{pair, pair + s.N / 2} : Pair{2 * pair, 2 * pair + 1};
}

__device__ __forceinline__ void put(float2 value, float* row, Pair pair) {
  row[pair.first] = value.x;
  if (pair.whole()) row[pair.second] = value.y;
}

}  // namespace mambacheck::impl::cuda
