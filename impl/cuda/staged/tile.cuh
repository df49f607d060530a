// The work of one block of a core: kTile channels of P, by the channels of kTile / 2 pairs of N.
#pragma once

#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda::staged {

constexpr int kWarps = kThreads / kWarp;
static_assert(kTile == 2 * kWarp, "a lane has one pair");

__device__ __forceinline__ int warp_id() { return threadIdx.x / kWarp; }

// In runs of four, permuted so that both a row's runs and every fourth row's spread over the banks.
struct Matrix {
  static constexpr int kRuns = kTile / 4;

  float4 runs[kTile * kRuns];

  // Run i of the row 4 * quad + line.
  __device__ float4& run(unsigned quad, unsigned line, unsigned i) {
    return (runs + (quad * 4 * kRuns + (i ^ quad % 8)))[line * kRuns];
  }
  __device__ float4& run(unsigned row, unsigned i) { return run(row / 4, row % 4, i); }
  __device__ float2& two(unsigned row, unsigned i) {
    return reinterpret_cast<float2*>(&run(row, i / 2))[i % 2];
  }
};

struct Tile {
  Sequence sequence;
  Size h, first_p, part;  // that is, of N
  int rows, columns;      // that lie within P and N

  static Size count(const Scan& s) { return s.n * s.H * tiles(s.P) * tiles(s.N); }

  __device__ explicit Tile(const Scan& s) {
    Index index{blockIdx.x};
    part = index.take(tiles(s.N));
    first_p = index.take(tiles(s.P)) * kTile;
    h = index.take(s.H);
    sequence = sequence_at(s, index.rest);
    rows = min(Size{kTile}, s.P - first_p);
    columns = min(Size{kTile}, s.N - part * kTile);
  }

  __device__ Size own_pair() const { return part * kWarp + lane_id(); }
  __device__ bool has_pair() const { return 2 * lane_id() < columns; }

  __device__ float* y(const Scan& s, const Buffers& buffers, Size t, Size r) const {
    return buffers.y_at(s, sequence.row, t, h, r, first_p) + part * s.T * kTile;
  }

  __device__ void open(const Scan& s, Matrix& state) const {
    const bool resumed = present(s.initial.h) || present(s.initial.write);
    const float weight = resumed ? incoming_weight(s, sequence, h) : 0;
    const Pair pair = pair_at(s, own_pair());
#pragma unroll 1
    for (int p = warp_id(); p < kTile; p += kWarps) {
      const auto element = [&](Size n) {
        return opening_state(s, sequence.index, h, first_p + p, n, weight);
      };
      state.two(p, lane_id()) =
          resumed && has_pair() && p < rows
              ? float2{element(pair.first), pair.whole() ? element(pair.second) : 0}
              : float2{};
    }
    __syncthreads();
  }

  // `turns` is the phase of the lane's pair. No other block reads this part of a state in place.
  __device__ void close(const Scan& s, const Buffers& buffers, Matrix& state, double turns) const {
    __syncthreads();
    const Size j = own_pair(), i = sequence.index;
    if (first_p == 0 && warp_id() == 0 && j < s.S) buffers.turns[(i * s.H + h) * s.S + j] = turns;
    if (!has_pair() || !(present(s.final.h) || present(s.final.write))) return;
    const Pair pair = pair_at(s, j);
#pragma unroll 1
    for (int row = warp_id(); row < rows; row += kWarps) {
      const Size p = first_p + row;
      if (sequence.empty()) {
#pragma unroll 1
        for (const Size n : {pair.first, pair.second}) {
          copy_element(s.initial.h, s.final.h, i, h, p, n);
          copy_element(s.initial.write, s.final.write, i, h, p, n);
        }
        continue;
      }
      const auto store_pair = [&](auto value, const View& to) {
        store(value.x, to, i, h, p, pair.first);
        if (pair.whole()) store(value.y, to, i, h, p, pair.second);
      };
      const double2 turned = {state.two(row, lane_id()).x, state.two(row, lane_id()).y};
      store_pair(s.dense && j < s.S ? turned_back(turned, turns) : turned, s.final.h);
      if (present(s.final.write)) store_pair(last_write(s, p, pair), s.final.write);
    }
  }

 private:
  __device__ float2 last_write(const Scan& s, Size p, Pair pair) const {
    const Token last(s, sequence.row, sequence.end - 1, h);
    float2 sum = {};
#pragma unroll 1
    for (Size r = 0; r < s.R; ++r) {
      const float2 key = biased_pair(s.B, s.B_bias, last, r, pair);
      const float value = value_at(s, last.row, last.t, h, r, p);
      sum = {sum.x + key.x * value, sum.y + key.y * value};
    }
    return sum;
  }

  // In f64: a run of steps would pile up the rounding of an f32 cosine and sine.
  __device__ static double2 turned_back(double2 v, double turns) {
    double sin, cos;
    sincospi(2 * turns, &sin, &cos);
    return {v.x * cos + v.y * sin, v.y * cos - v.x * sin};
  }
};

}  // namespace mambacheck::impl::cuda::staged
