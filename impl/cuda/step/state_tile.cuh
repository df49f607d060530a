// A thread's share of some rows of a head's state, in registers.
#pragma once

#include "cuda/step/head.cuh"

namespace mambacheck::impl::cuda::step {

__device__ __forceinline__ float4 run_at(const float* memory) {
  return *reinterpret_cast<const float4*>(memory);
}

__device__ __forceinline__ float add_dot(float sum, float4 a, float4 b) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

template <class T, int kRanks>
class StateTile {
 public:
  // Calls visit(tile) for each tile of the head, holding the state times `decay`.
  template <class Visit>
  __device__ static void for_each(const Head<T, kRanks>& head, float decay, Visit visit) {
    for (int first = 0; first < head.P; first += kRows * kRowStep) {
      StateTile tile(head, first + threadIdx.x / kRowLanes);
      tile.each_run([&](float4& run, int i, int j) {
        const float4 stored =
            tile.has_row(i) && tile.has_column(j) ? run_at(tile.place(i, j)) : float4{};
        run = {stored.x * decay, stored.y * decay, stored.z * decay, stored.w * decay};
      });
      visit(tile);
    }
  }

  // Adds value(p) * key[n] to each element.
  template <class Value>
  __device__ void add_write(const float* key, Value value) {
    each_run([&](float4& run, int i, int j) {
      const float4 k = run_at(key + column(j));
      const float v = value(row(i));
      run = {fmaf(k.x, v, run.x), fmaf(k.y, v, run.y), fmaf(k.z, v, run.z), fmaf(k.w, v, run.w)};
    });
  }

  // Adds the token's two taps, with this weight for the earlier one.
  __device__ void add_taps(float previous) {
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      add_write(head_.token.old_key[r],
                [&](int p) { return head_.channel(r, p).old_value * previous; });
      add_write(head_.token.key[r],
                [&](int p) { return head_.channel(r, p).value * head_.token.taps.own; });
    }
  }

  // Each of a row's lanes adds the sum for one rank and row to y.
  __device__ void read_out() {
    static_assert(kRanks * kRows <= kRowLanes);
    float sums[kRanks][kRows] = {};
    each_run([&](float4& run, int i, int j) {
#pragma unroll
      for (int r = 0; r < kRanks; ++r) {
        const float4 query = run_at(head_.token.query[r] + column(j));
        if (has_column(j)) sums[r][i] = add_dot(sums[r][i], run, query);
      }
    });
    const int own = threadIdx.x % kRowLanes;
    float own_sum = 0;
#pragma unroll
    for (int k = 0; k < kRanks * kRows; ++k) {
      const float sum = lane_sum<kRowLanes>(sums[k / kRows][k % kRows]);
      if (k == own) own_sum = sum;
    }
    if (own < kRanks * kRows && has_row(own % kRows))
      head_.channel(own / kRows, row(own % kRows)).y += own_sum;
  }

  __device__ void put_back() {
    each_run([&](float4& run, int i, int j) {
      if (has_row(i) && has_column(j)) *reinterpret_cast<float4*>(place(i, j)) = run;
    });
  }

 private:
  static constexpr int kRowLanes = 8;                     // threads that share a row
  static constexpr int kRuns = kColumns / kRowLanes / 4;  // of four columns, that each holds of it
  static constexpr int kRows = 2;
  static constexpr int kRowStep = kThreads / kRowLanes;

  __device__ StateTile(const Head<T, kRanks>& head, int first_row)
      : head_(head), first_row_(first_row) {}

  // Rows and columns beyond P and N take the first one's operands, so only results need guards.
  __device__ int wanted_row(int i) const { return first_row_ + i * kRowStep; }
  __device__ static int wanted_column(int j) {
    return (threadIdx.x % kRowLanes + j * kRowLanes) * 4;
  }
  __device__ bool has_row(int i) const { return wanted_row(i) < head_.P; }
  __device__ bool has_column(int j) const { return wanted_column(j) < head_.N; }
  __device__ int row(int i) const { return has_row(i) ? wanted_row(i) : 0; }
  __device__ int column(int j) const { return has_column(j) ? wanted_column(j) : 0; }
  __device__ float* place(int i, int j) const {
    return head_.state + wanted_row(i) * head_.N + wanted_column(j);
  }

  template <class Visit>
  __device__ void each_run(Visit visit) {
#pragma unroll
    for (int j = 0; j < kRuns; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) visit(runs_[i][j], i, j);
    }
  }

  const Head<T, kRanks>& head_;
  const int first_row_;
  float4 runs_[kRows][kRuns];
};

}  // namespace mambacheck::impl::cuda::step
