// A head's state and one token's operands, gathered in shared memory. A block serves one head, and
// its time goes into streaming the state, so everything else is worked out while that travels.
#pragma once

#include "cuda/device/copy.cuh"
#include "cuda/device/output.cuh"
#include "cuda/step/step.hpp"

namespace mambacheck::impl::cuda::step {

constexpr int kThreads = kMostRanks * kWarp;
constexpr int kKeyThreads = kColumns / 2;  // one for each pair; the others take the channels of P

// Copies into shared memory are faster if they start on a multiple of this.
constexpr int kSector = 32;

// Ranks from R on have zero keys.
template <class T, int kRanks>
struct Head {
  using Read = UsualTypes<T>;

  struct alignas(kSector) Operands {
    float query[kRanks][kColumns], key[kRanks][kColumns];  // the biases, until they are turned
    float old_key[kRanks][kColumns];
    T raw_query[kRanks][kColumns], raw_key[kRanks][kColumns];
    float decay;
    Taps taps;  // the previous one has decayed already
  };

  struct alignas(16) Channel {
    float value, old_value, gain, y;
  };

  const Scan& s;
  const Token at;
  const int P, N;
  Operands& token;
  Channel* channels;  // [kRanks,P]
  float* state;       // [P,N]

  static Size bytes(const Scan& s) {
    return sizeof(Operands) + s.P * (kRanks * sizeof(Channel) + s.N * sizeof(float));
  }

  __device__ Head(const Scan& s, void* memory)
      : s(s),
        at(s, blockIdx.x / static_cast<unsigned>(s.H), 0, blockIdx.x % static_cast<unsigned>(s.H)),
        P(s.P),
        N(s.N),
        token(*static_cast<Operands*>(memory)),
        channels(reinterpret_cast<Channel*>(&token + 1)),
        state(reinterpret_cast<float*>(channels + kRanks * P)) {}

  __device__ Channel& channel(int r, int p) const { return channels[r * P + p]; }

  // Device memory is fastest if the state is read and written in order.
  __device__ void start_copies() const {
    start_key_copies();
    const float* from = address<float>(s.initial.h, at.row, at.h);
#pragma unroll 8
    for (int i = 4 * threadIdx.x; i < P * N; i += 4 * kThreads) {
      start_copy<16>(state + i, from + i, present(s.initial.h));
    }
  }

  __device__ void store_state() const {
    if (!present(s.final.h)) return;
    float4* to = reinterpret_cast<float4*>(address<float>(s.final.h, at.row, at.h));
#pragma unroll 8
    for (int i = threadIdx.x; i < P * N / 4; i += kThreads)
      to[i] = reinterpret_cast<float4*>(state)[i];
  }

  // Also waits for every copy that the block has started.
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

  // Writes the final key and the output, for which rest(p) is what the channels' y still lack.
  template <class Rest>
  __device__ void finish(Rest rest) const {
    const int n = threadIdx.x;
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      if (r < s.R && n < N) store(token.key[r][n], s.final.k, at.row, at.h, r, n);
    }
    write_output(
        s, at.row, 0, at.h, [&](int r, int p) { return channel(r, p).y + rest(p); },
        [&](int r, int p) { return channel(r, p).gain; }, threadIdx.x / kWarp, kThreads / kWarp);
  }

 private:
  // A warp for each rank.
  __device__ void start_key_copies() const {
    const int r = threadIdx.x / kWarp;
    if (r >= kRanks) return;
    const auto copy = [&]<class Element>(Element* to, const View& from, auto... indices) {
      const int n = lane_id() * 16 / sizeof(Element);
      if (n < N)
        start_copy<16>(to + n, address<Element>(from, indices..., r) + n, present(from) && r < s.R);
    };
    copy(token.raw_query[r], s.C, at.row, 0, at.group);
    copy(token.raw_key[r], s.B, at.row, 0, at.group);
    copy(token.query[r], s.C_bias, at.h);
    copy(token.key[r], s.B_bias, at.h);
    copy(token.old_key[r], s.initial.k, at.row, at.h);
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
      turn_row(token.raw_query[r], token.query[r]);
      turn_row(token.raw_key[r], token.key[r]);
    }
  }

  // All loads come before the first store, so that they are in flight together.
  __device__ void prepare_channel(int p) const {
    const float skip = Read::other(0.f, s.D, at.h);
    Channel ranks[kRanks];
#pragma unroll
    for (int i = 0; i < kRanks; ++i) {
      const int r = min(i, static_cast<int>(s.R) - 1);
      const float value = value_at<Read>(s, at.row, 0, at.h, r, p);
      ranks[i] = {value, incoming_value<Read>(s, at.row, at.h, r, p),
                  output_gain<Read>(s, at.row, 0, at.h, r, p), skip * value};
    }
    const float last = Read::operand(0.f, s.x, at.row, 0, at.h, 0, p);
    const float decay = expf(Read::other(0.f, s.adt, at.row, 0, at.h));
    const Taps taps = taps_at<Read>(s, at.row, 0, at.h);
#pragma unroll
    for (int r = 0; r < kRanks; ++r) channel(r, p) = ranks[r];
    if (p == 0) token.decay = decay, token.taps = {taps.own, taps.previous * decay};
    store(last, s.final.v, at.row, at.h, p);
  }
};

}  // namespace mambacheck::impl::cuda::step
