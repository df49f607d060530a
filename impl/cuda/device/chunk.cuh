// The decays and weights within a chunk of tokens, for the matrix form of the recurrence.
#pragma once

#include "cuda/device/mma.cuh"
#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda {

constexpr int kChunk = 64;

// A log2-decay, or a chunk's running sum of them. The coarse parts are multiples of 2^-8 below
// 2^15, so they add and subtract exactly, and a huge decay costs the tokens after it no accuracy.
struct alignas(8) LogDecay {
  float coarse, fine;

  // Nothing survives a decay of 2^-255 in f32, so the floor changes no result.
  __device__ static LogDecay of(float adt) {
    constexpr float kFloor = -177, kLog2eHigh = 1.44269502f, kLog2eLow = 1.92596303e-8f;
    constexpr float kRounder = 0x1.8p15f;  // its last bit is worth 2^-8
    const float bounded = adt < kFloor ? kFloor : adt;
    const float coarse = fmaf(bounded, kLog2eHigh, kRounder) - kRounder;
    return {coarse, fmaf(bounded, kLog2eLow, fmaf(bounded, kLog2eHigh, -coarse))};
  }

  __device__ LogDecay operator+(LogDecay other) const {
    return {coarse + other.coarse, fine + other.fine};
  }

  __device__ LogDecay in_lane(int lane) const {
    return {__shfl_sync(kAllLanes, coarse, lane), __shfl_sync(kAllLanes, fine, lane)};
  }

  // That of the lane so far before this one, or 0 if there is none.
  __device__ LogDecay lanes_back(int count) const {
    const LogDecay before = {__shfl_up_sync(kAllLanes, coarse, count),
                             __shfl_up_sync(kAllLanes, fine, count)};
    return lane_id() >= count ? before : LogDecay{};
  }

  __device__ float since(LogDecay earlier) const {
    return power_of_two((coarse - earlier.coarse) + (fine - earlier.fine));
  }
};

struct alignas(16) ChunkWeights {
  LogDecay log_decay[kChunk];
  float own[kChunk], total[kChunk];
  float read[kChunk];   // the decay from the chunk's start to each token
  float write[kChunk];  // each token's weight in the state at the chunk's end, over `unit`
  float decay;          // of the whole chunk
  float unit;           // a power of two that keeps x * write within the range of f16; else 1

  // The weight of token s in the output of a later token t.
  __device__ float earlier(int t, int s) const {
    return log_decay[t].since(log_decay[s]) * total[s];
  }

  // The weighted score of the token `lag` before t, given what it would be if that were earlier.
  // The future is masked by selecting.
  __device__ float masked(float score, float if_earlier, int t, int lag) const {
    const float if_own = score * own[t];
    return lag > 0 ? if_earlier : lag == 0 ? if_own : 0;
  }

  // By one warp: lane i brings tokens 2i and 2i + 1.
  template <class T>
  __device__ void fill(const TokenWeights (&tokens)[2]) {
    const LogDecay first = LogDecay::of(tokens[0].adt);
    LogDecay sum = first + LogDecay::of(tokens[1].adt);
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) sum = sum + sum.lanes_back(step);
    const LogDecay sums[2] = {sum.lanes_back(1) + first, sum}, end = sum.in_lane(kWarp - 1);
    const float writes[2] = {end.since(sums[0]) * tokens[0].total,
                             end.since(sums[1]) * tokens[1].total};
    const float scale = kIsHalf<T> ? unit_above(fmaxf(fabsf(writes[0]), fabsf(writes[1]))) : 1;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int t = 2 * lane_id() + i;
      log_decay[t] = sums[i];
      own[t] = tokens[i].own;
      total[t] = tokens[i].total;
      read[t] = sums[i].since({});
      write[t] = kIsHalf<T> ? writes[i] * reciprocal(scale) : writes[i];
    }
    if (lane_id() == 0) decay = end.since({}), unit = scale;
  }

 private:
  // The power of two above every lane's magnitude, within 2^-40 and 2^40.
  __device__ static float unit_above(float magnitude) {
    const float bounded = fminf(fmaxf(magnitude, 0x1p-40f), 0x1p39f);
    const unsigned exponent = __reduce_max_sync(kAllLanes, __float_as_uint(bounded) >> 23);
    return __uint_as_float((exponent + 1) << 23);
  }
};

}  // namespace mambacheck::impl::cuda
