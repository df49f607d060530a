// A head's pending writes, as the step and the export read them.
#pragma once

#include "cuda/device/mma.cuh"
#include "cuda/device/phase.cuh"
#include "cuda/step/job.hpp"

namespace mambacheck::impl::cuda::step {

// As Pair, in 32 bits, for an even N.
struct Columns {
  int first, second;

  __device__ Columns(int pair, int N, bool split)
      : first(split ? pair : 2 * pair), second(first + (split ? N / 2 : 1)) {}

  template <class T>
  __device__ float2 of(const T* row) const {
    return {static_cast<float>(row[first]), static_cast<float>(row[second])};
  }

  template <class T>
  __device__ void put(float2 value, T* row) const {
    row[first] = T(value.x), row[second] = T(value.y);
  }
};

// A pair of a key as it arrived.
template <class T>
using RawPair = std::conditional_t<sizeof(T) == 4, float2, unsigned>;

template <class T>
__device__ __forceinline__ RawPair<T> to_raw(float2 pair) {
  if constexpr (sizeof(T) == 4)
    return pair;
  else
    return pack<T>(pair);
}

template <class T>
__device__ __forceinline__ float2 from_raw(RawPair<T> pair) {
  if constexpr (sizeof(T) == 4)
    return pair;
  else
    return unpack<T>(pair);
}

__device__ __forceinline__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

__device__ __forceinline__ int count_of(const Ledger& ledger, const PendingRows& rows) {
  return min(ledger.count, static_cast<unsigned>(rows.capacity));
}

__device__ __forceinline__ float decay_of(const Ledger& ledger) {
  const float stored = ledger.decay;
  return ledger.count == 0 ? 1 : stored;
}

// The fast sine is off by 2^-21, which is nothing beside a 16-bit key's own rounding.
template <class T>
__device__ __forceinline__ Rotation rotation_by(float turns) {
  if constexpr (sizeof(T) == 4) return Rotation::by(turns);
  Rotation rotation;
  __sincosf(turns * static_cast<float>(kTwoPi), &rotation.sin, &rotation.cos);
  return rotation;
}

}  // namespace mambacheck::impl::cuda::step
