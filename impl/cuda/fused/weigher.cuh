// Works out a chunk's weights, on one warp. The loads are a step of their own, to be issued early.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Weigher {
 public:
  using T = typename V::T;

  // Of a lane's two tokens, and the one after them.
  struct Scalars {
    float dt[3], adt[2];
    T logit[3];
  };

  __device__ Weigher(const Scan& s, const Work& work)
      : s_(s),
        dt_(work.column<const float>(s.dt, work.h)),
        adt_(work.column<const float>(s.adt, work.h)),
        logits_(work.column<const T>(s.lam, work.h)),
        reach_(work.length + (work.segment.last() ? 0 : 1)) {}

  __device__ Scalars load(int chunk) const {
    Scalars scalars;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int t = chunk * V::kTokens + 2 * lane_id() + i;
      const bool valid = 2 * lane_id() < V::kTokens && t < reach_;
      scalars.dt[i] = valid ? __ldg(dt_.at(s_.dt, t)) : 0;
      scalars.logit[i] = valid ? __ldg(logits_.at(s_.lam, t)) : T{};
      if (i < 2) scalars.adt[i] = valid ? __ldg(adt_.at(s_.adt, t)) : 0;
    }
    return scalars;
  }

  // Brings a later chunk's scalars from device memory to the L2 cache.
  __device__ void prefetch(int chunk) const {
    const int t = chunk * V::kTokens + 2 * lane_id();
    if (t >= reach_) return;
    asm volatile(
        "prefetch.global.L2 [%0];\nprefetch.global.L2 [%1];\nprefetch.global.L2 [%2];" ::"l"(
            dt_.at(s_.dt, t)),
        "l"(adt_.at(s_.adt, t)), "l"(logits_.at(s_.lam, t)));
  }

  __device__ static void weigh(const Scalars& scalars, ChunkWeights& weights) {
    TokenWeights tokens[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float own = Taps::from_logit(scalars.logit[i], scalars.dt[i]).own;
      const float next = Taps::from_logit(scalars.logit[i + 1], scalars.dt[i + 1]).previous;
      tokens[i] = {scalars.adt[i], own, own + next};
    }
    weights.fill<T>(tokens);
  }

 private:
  const Scan& s_;
  const Column<const float> dt_, adt_;
  const Column<const T> logits_;
  const int reach_;  // tokens that may be read: a token's weight depends on the next one
};

}  // namespace mambacheck::impl::cuda::fused
