// Barriers for blocks whose warps do different jobs.
#pragma once

namespace mambacheck::impl::cuda {

template <int kId, int kThreads>
__device__ __forceinline__ void meet() {
  asm volatile("bar.sync %0, %1;" ::"n"(kId), "n"(kThreads) : "memory");
}

// Where warps arrive from different places in the code. One barrier orders every access, but
// compute-sanitizer's racecheck then reports the reads that directly follow it; the second keeps
// that check usable.
template <int kThreads>
__device__ __forceinline__ void meet_across_jobs() {
  meet<3, kThreads>();
  meet<4, kThreads>();
}

}  // namespace mambacheck::impl::cuda
