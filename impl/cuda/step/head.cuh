// One token's operands for one head, gathered in shared memory.
#pragma once

#include "cuda/device/copy.cuh"
#include "cuda/device/output.cuh"

namespace mambacheck::impl::cuda::step {

constexpr int kThreads = 128;
constexpr int kColumns = 128;              // the largest N
constexpr int kKeyThreads = kColumns / 2;  // one for each pair; the others take the channels of P
constexpr int kMostRanks = kThreads / kWarp;

// Ranks from R on are zero.
template <class T, int kRanks>
struct Head {
  using Read = UsualTypes<T>;

  struct alignas(16) Keys {
    float query[kRanks][kColumns], key[kRanks][kColumns];  // the biases, until they are turned
    float old_key[kRanks][kColumns];
    T raw_query[kRanks][kColumns], raw_key[kRanks][kColumns];
    float decay;
  };

  const Scan& s;
  const Token at;
  const int P, N;
  Keys& keys;
  float* state;     // [P,N]
  float2* values;   // [kRanks,P]: this token's and the one before, each times its weight
  float *gain, *y;  // [kRanks,P]

  static Size bytes(const Scan& s) {
    return sizeof(Keys) + s.P * (s.N + 4 * kRanks) * sizeof(float);
  }

  __device__ Head(const Scan& s, void* memory)
      : s(s),
        at(s, blockIdx.x / static_cast<unsigned>(s.H), 0, blockIdx.x % static_cast<unsigned>(s.H)),
        P(s.P),
        N(s.N),
        keys(*static_cast<Keys*>(memory)),
        state(reinterpret_cast<float*>(&keys + 1)),
        values(reinterpret_cast<float2*>(state + P * N)),
        gain(reinterpret_cast<float*>(values + kRanks * P)),
        y(gain + kRanks * P) {}

  // A warp for each rank.
  __device__ void start_key_copies() const {
    const int r = threadIdx.x / kWarp;
    if (r >= kRanks) return;
    const auto copy = [&]<class Element>(Element* to, const View& from, auto... indices) {
      const int n = lane_id() * 16 / sizeof(Element);
      if (n < N)
        start_copy<16>(to + n, address<Element>(from, indices..., r) + n, present(from) && r < s.R);
    };
    copy(keys.raw_query[r], s.C, at.row, 0, at.group);
    copy(keys.raw_key[r], s.B, at.row, 0, at.group);
    copy(keys.query[r], s.C_bias, at.h);
    copy(keys.key[r], s.B_bias, at.h);
    copy(keys.old_key[r], s.initial.k, at.row, at.h);
  }

  __device__ Rotation advance_phase(int j) const {
    if (j >= s.S) return {1, 0};
    const double turns =
        initial_turns(s, at.row, at.h, j) + token_turns<Read>(s, at.row, 0, at.h, j);
    store(to_radians(turns), s.final.angle, at.row, at.h, j);
    return Rotation::by(turns);
  }

  __device__ void turn_pair(int j, Rotation turn) const {
    const Pair pair = pair_at(s, j);
    const int first = pair.first, second = pair.second;
    const auto turn_row = [&](const T* raw, float* row) {
      const float2 v = turn({static_cast<float>(raw[first]) + row[first],
                             static_cast<float>(raw[second]) + row[second]});
      row[first] = v.x, row[second] = v.y;
    };
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      turn_row(keys.raw_query[r], keys.query[r]);
      turn_row(keys.raw_key[r], keys.key[r]);
    }
  }

  __device__ void store_key() const {
    const int n = threadIdx.x;
    for (int r = 0; r < s.R && n < N; ++r) store(keys.key[r][n], s.final.k, at.row, at.h, r, n);
  }

  // y starts as the skip term.
  __device__ void prepare_channel(int p) const {
    float value[kRanks], old_value[kRanks], factor[kRanks];
#pragma unroll
    for (int i = 0; i < kRanks; ++i) {
      const int r = min(i, static_cast<int>(s.R) - 1);
      value[i] = value_at<Read>(s, at.row, 0, at.h, r, p);
      old_value[i] = incoming_value<Read>(s, at.row, at.h, r, p);
      factor[i] = output_gain<Read>(s, at.row, 0, at.h, r, p);
    }
    const float last = Read::operand(0.f, s.x, at.row, 0, at.h, 0, p);
    const float skip = Read::other(0.f, s.D, at.h);
    const float alpha = expf(Read::other(0.f, s.adt, at.row, 0, at.h));
    const Taps taps = taps_at<Read>(s, at.row, 0, at.h);
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      const float2 weighted = {value[r] * taps.own, old_value[r] * taps.previous * alpha};
      values[r * P + p] = r < s.R ? weighted : float2{};
      gain[r * P + p] = factor[r];
      y[r * P + p] = skip * value[r];
    }
    if (p == 0) keys.decay = alpha;
    store(last, s.final.v, at.row, at.h, p);
  }

  // By the whole block. Also waits for every copy that the block has started.
  __device__ void prepare() const {
    const int j = threadIdx.x;
    Rotation turn = {};
    if (j < kKeyThreads) {
      turn = advance_phase(j);
    } else {
      for (int p = j - kKeyThreads; p < P; p += kThreads - kKeyThreads) prepare_channel(p);
    }
    finish_copies();
    __syncthreads();
    if (2 * j < N) turn_pair(j, turn);
    __syncthreads();
  }

  // By the whole block, once y is complete.
  __device__ void finish() const {
    store_key();
    __syncthreads();
    write_output(
        s, at.row, 0, at.h, [&](int r, int p) { return y[r * P + p]; },
        [&](int r, int p) { return gain[r * P + p]; }, threadIdx.x / kWarp, kThreads / kWarp);
  }
};

}  // namespace mambacheck::impl::cuda::step
