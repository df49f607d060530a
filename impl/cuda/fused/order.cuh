// Lists a packed row's segments from the longest to the shortest. The host never sees their
// lengths. The order changes no result.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/fused/job.cuh"

namespace mambacheck::impl::cuda::fused {

constexpr int kRanked = 1024;  // slots that are ranked together

// Puts the block's kThreads slots in their places, each by counting those that go before it.
template <int kThreads>
__device__ void order_segments(const Job& job, Size block) {
  static_assert(kRanked % kThreads == 0);
  __shared__ int lengths[kRanked];
  const Size first = block * kThreads / kRanked * kRanked;
  const int count = min(Size{kRanked}, job.segments.slots - first);
  const int own = block * kThreads - first + threadIdx.x;
  Piece own_piece = {};
  for (int i = threadIdx.x; i < count; i += kThreads) {
    const Piece piece = job.segments.in_slot(job.scan, first + i);
    lengths[i] = piece.exists ? piece.end - piece.begin : -1;
    if (i == own) own_piece = piece;
  }
  __syncthreads();
  if (own >= count) return;
  int place = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) place += lengths[i] + (i < own) > lengths[own];
  job.order[first + place] = own_piece;
}

}  // namespace mambacheck::impl::cuda::fused
