// Works out a chunk's weights, on one warp. The loads are a step of their own, to be issued early.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

template <class V>
class Mamba3Weigher {
 public:
  using T = typename V::T;

  // Of a lane's two tokens, and the one after them.
  struct Scalars {
    float dt[3], adt[2];
    T logit[3];
  };

  __device__ Mamba3Weigher(const Scan& s, const Work& work)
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
    prefetch_to_l2(dt_.at(s_.dt, t));
    prefetch_to_l2(adt_.at(s_.adt, t));
    prefetch_to_l2(logits_.at(s_.lam, t));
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

template <class V>
class Mamba2Weigher {
 public:
  struct Scalars {
    TokenWeights tokens[2];
  };

  __device__ Mamba2Weigher(const AnyScan& s, const Work& work)
      : s_(s), work_(work), selector_(s.selection, work.h) {}

  __device__ Scalars load(int chunk) const {
    float dt[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) dt[i] = cuda::load(s_.dt, row(), place(chunk, i), work_.h);
    Scalars scalars;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto [step, adt] = selector_(dt[i]);
      scalars.tokens[i] =
          token(chunk, i) < work_.length ? TokenWeights{adt, step, step} : TokenWeights{};
    }
    return scalars;
  }

  __device__ void prefetch(int chunk) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Size element = offset(s_.dt, row(), place(chunk, i), work_.h);
      if (token(chunk, i) < work_.length)
        prefetch_to_l2(static_cast<const char*>(s_.dt.data) + element * bytes_of(s_.dt.type));
    }
  }

  __device__ static void weigh(const Scalars& scalars, ChunkWeights& weights) {
    weights.fill<typename V::T>(scalars.tokens);
  }

 private:
  __device__ static int token(int chunk, int i) { return chunk * kTile + 2 * lane_id() + i; }
  __device__ Size row() const { return work_.segment.sequence.row; }
  __device__ Size place(int chunk, int i) const {
    return work_.segment.begin + min(token(chunk, i), work_.length - 1);
  }

  const Scan& s_;
  const Work& work_;
  const Selector<> selector_;
};

template <class V>
using Weigher = std::conditional_t<V::kMamba2, Mamba2Weigher<V>, Mamba3Weigher<V>>;

}  // namespace mambacheck::impl::cuda::fused
