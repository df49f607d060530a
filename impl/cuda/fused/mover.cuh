// Moves values and gates into shared memory, and outputs back out. A thread owns one run of one
// token in each block of 16.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Mover {
 public:
  __device__ Mover(const Scan& s, const Work& work, Shared<V>& shared) : s_(s), shared_(shared) {
    const int p = work.first_p + own_run() * kRun;
    reach_ = p < s.P ? work.length : 0;
    values_ = work.column<const T>(s.x, work.h, 0, p);
    gates_ = work.column<const T>(s.z, work.h, p);
    outputs_ = work.column<T>(s.out, work.h, 0, p);
  }

  __device__ void start_copies(int chunk) {
    const int stage = chunk % kStages;
#pragma unroll
    for (int block = 0; block < V::kTokenBlocks; ++block) {
      const int t = chunk * V::kTokens + row(block);
      start_copy<16>(&shared_.values[stage].at(row(block), own_run()), values_.at(s_.x, t),
                     t < reach_);
      if (V::kOutputs && present(s_.z)) {
        start_copy<16>(&shared_.gates[stage].at(row(block), own_run()), gates_.at(s_.z, t),
                       t < reach_);
      }
    }
  }

  __device__ void store_outputs(int chunk) {
    uint4 runs[V::kTokenBlocks];
#pragma unroll
    for (int block = 0; block < V::kTokenBlocks; ++block) {
      runs[block] = shared_.gates[chunk % kStages].at(row(block), own_run());
    }
#pragma unroll
    for (int block = 0; block < V::kTokenBlocks; ++block) {
      const int t = chunk * V::kTokens + row(block);
      if (t < reach_) __stcs(reinterpret_cast<uint4*>(outputs_.at(s_.out, t)), runs[block]);
    }
  }

 private:
  using T = typename V::T;

  __device__ static int row(int block) { return 16 * block + group_thread() / kRuns; }

  const Scan& s_;
  Shared<V>& shared_;
  Column<const T> values_, gates_;
  Column<T> outputs_;
  int reach_;  // tokens that this thread moves: none if its run lies beyond P
};

}  // namespace mambacheck::impl::cuda::fused
