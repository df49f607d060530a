// The decays and weights within a chunk of tokens, for the matrix form of the recurrence.
#pragma once

#include "cuda/device/mma.cuh"
#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda {

constexpr int kChunk = 64;

// A running sum of log2-decays. The coarse parts are multiples of 2^-8 below 2^15, so their
// difference is exact, and a huge decay costs the tokens after it no accuracy.
struct alignas(8) LogDecay {
  float coarse, fine;

  __device__ static LogDecay split(double sum) {
    const double coarse = rint(sum * 0x1p8) * 0x1p-8;
    return {static_cast<float>(coarse), static_cast<float>(sum - coarse)};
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

  // The weighted score of any token s in the output of token t. The future is masked by selecting.
  __device__ float mix(float score, int t, int s) const {
    const float past = earlier(t, s), now = own[t];
    const float weighted = score * (s == t ? now : past);
    return s > t ? 0 : weighted;
  }

  // By one warp: lane i brings tokens 2i and 2i + 1.
  template <class T>
  __device__ void fill(const TokenWeights (&tokens)[2]) {
    const double first = log2_decay(tokens[0].adt), second = log2_decay(tokens[1].adt);
    double sum = first + second;
#pragma unroll
    for (int step = 1; step < kWarp; step *= 2) {
      const double before = __shfl_up_sync(kAllLanes, sum, step);
      if (lane_id() >= step) sum += before;
    }
    const double before = __shfl_up_sync(kAllLanes, sum, 1);
    const LogDecay sums[2] = {LogDecay::split((lane_id() == 0 ? 0 : before) + first),
                              LogDecay::split(sum)};
    const LogDecay end = {__shfl_sync(kAllLanes, sums[1].coarse, kWarp - 1),
                          __shfl_sync(kAllLanes, sums[1].fine, kWarp - 1)};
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
      write[t] = writes[i] / scale;
    }
    if (lane_id() == 0) decay = end.since({}), unit = scale;
  }

 private:
  // Nothing survives a decay of 2^-256 in f32, so the floor changes no result.
  __device__ static double log2_decay(float adt) {
    constexpr float kFloor = -177;
    return (adt < kFloor ? kFloor : adt) * 1.4426950408889634;
  }

  // The power of two above every lane's magnitude, within 2^-40 and 2^40.
  __device__ static float unit_above(float magnitude) {
    const float bounded = fminf(fmaxf(magnitude, 0x1p-40f), 0x1p39f);
    const unsigned exponent = __reduce_max_sync(kAllLanes, __float_as_uint(bounded) >> 23);
    return __uint_as_float((exponent + 1) << 23);
  }
};

}  // namespace mambacheck::impl::cuda
