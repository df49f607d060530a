// Passes over a head's state, in shared memory or in place. Eight lanes share four rows.
#pragma once

#include "cuda/step/head.cuh"

namespace mambacheck::impl::cuda::step {

constexpr int kRowLanes = 8, kRows = 4;
constexpr int kRuns = 2;  // of four columns, that a lane holds of each row at a time

__device__ __forceinline__ float4& run_at(float* memory) {
  return *reinterpret_cast<float4*>(memory);
}

__device__ __forceinline__ float add_dot(float sum, float4 a, float4 b) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// The sums of the four rows over their lanes. Lanes 2i and 2i + 1 get that of row i.
__device__ __forceinline__ float row_sums(const float (&parts)[kRows]) {
  const auto exchange = [](float low, float high, int distance) {
    const bool upper = (threadIdx.x & distance) != 0;
    return (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, distance);
  };
  return lane_sum<2>(exchange(exchange(parts[0], parts[2], 4), exchange(parts[1], parts[3], 4), 2));
}

// Adds the state's product with each query to y. With kUpdates, that is the state after its decay
// and so many writes, which is put back; without, it is the decayed state alone.
template <int kRanks, bool kShared, bool kUpdates>
__device__ __forceinline__ void sweep(const Head& head, int writes) {
  float* const state = kShared ? head.state : head.in<float>(head.job.initial.h);
  const int N = head.job.N, P = head.job.P, R = kRanks == 1 ? 1 : head.job.R;
  const int lane = threadIdx.x % kRowLanes;
  const float decay = head.decay();
  for (int base = 0; base < P; base += kThreads / kRowLanes * kRows) {
    const int first = base + threadIdx.x / kRowLanes * kRows;
    float sums[kRanks][kRows] = {};
    for (int start = 4 * lane; start < N && first < P; start += 4 * kRowLanes * kRuns) {
      // What lies beyond P and N takes other elements' operands, so only results need guards.
      const bool whole = start + 4 * kRowLanes < N;
      const int columns[kRuns] = {start, whole ? start + 4 * kRowLanes : start};
      float4 tile[kRows][kRuns];
      const auto each_run = [&](auto visit) {
#pragma unroll
        for (int j = 0; j < kRuns; ++j) {
#pragma unroll
          for (int i = 0; i < kRows; ++i) visit(tile[i][j], i, j);
        }
      };
      const auto place = [&](int i, int j) -> float4& {
        return run_at(state + min(first + i, P - 1) * N + columns[j]);
      };
      each_run(
          [&](float4& run, int i, int j) { run = kShared ? place(i, j) : __ldcs(&place(i, j)); });
      if constexpr (kUpdates) {
        each_run([&](float4& run, int, int) {
          run = {run.x * decay, run.y * decay, run.z * decay, run.w * decay};
        });
#pragma unroll 2
        for (int write = writes - 1; write >= 0; --write) {
          const float4 four = run_at(head.value(write) + first);
          const float values[kRows] = {four.x, four.y, four.z, four.w};
          each_run([&](float4& run, int i, int j) {
            const float4 k = run_at(head.key(write) + columns[j]);
            const float v = values[i];
            run = {fmaf(k.x, v, run.x), fmaf(k.y, v, run.y), fmaf(k.z, v, run.z),
                   fmaf(k.w, v, run.w)};
          });
        }
      }
#pragma unroll
      for (int r = 0; r < kRanks; ++r) {
        each_run([&](float4& run, int i, int j) {
          const float4 query = run_at(head.query(min(r, R - 1)) + columns[j]);
          if (j == 0 || whole) sums[r][i] = add_dot(sums[r][i], run, query);
        });
      }
      if constexpr (kUpdates) {
        each_run([&](float4& run, int i, int j) {
          if (first + i < P && (j == 0 || whole)) place(i, j) = run;
        });
      }
    }
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      const float sum = row_sums(sums[r]);
      const int p = first + lane / 2;
      if (lane % 2 == 0 && p < P && r < R) head.y(r)[p] += kUpdates ? sum : sum * decay;
    }
  }
}

// The product of the query with each write's key, for writes that stay out of the state.
__device__ __forceinline__ void score_writes(const Head& head, int writes) {
  static_assert(2 + kMostPending <= kThreads / kRowLanes);
  const int write = threadIdx.x / kRowLanes, lane = threadIdx.x % kRowLanes;
  float sum = 0;
  for (int n = 4 * lane; n < head.job.N && write < writes; n += 4 * kRowLanes)
    sum = add_dot(sum, run_at(head.key(write) + n), run_at(head.query(0) + n));
  sum = lane_sum<kRowLanes>(sum);
  if (lane == 0 && write < writes) head.score(write) = sum;
}

}  // namespace mambacheck::impl::cuda::step
