// The phase at every token of a chunk. A turner owns four pairs of each key tile, for its tokens.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

constexpr int kPairs = kRun / 2;  // in a run
constexpr int kOwnRows = kTile * kRuns / kGroup;

template <class V>
class PhaseSums {
 public:
  static constexpr int kOwnTokens = kOwnRows / V::kRanks;
  using Phases = Phase[kOwnTokens][kPairs];

  struct Angles {
    uint2 raw[kOwnTokens];
    float dt[kOwnTokens];
  };

  __device__ static int first_token() { return group_thread() / kRuns * kOwnTokens; }

  __device__ PhaseSums(const Job& job, const Work& work, Shared<V>& shared)
      : job_(job),
        s_(job.scan),
        work_(work),
        shared_(shared),
        angles_(work.column<const T>(s_.angle, work.h, own_run() * kPairs)),
        dt_(work.column<const float>(s_.dt, work.h)) {}

  __device__ bool turns(int tile) const { return tile * kRuns * kPairs < static_cast<int>(s_.S); }

  __device__ void open() {
    const int pair = group_thread();
    if (pair >= V::kKeyTiles * kRuns * kPairs) return;
    Phase phase = 0;
    if (V::kOutputs && pair < s_.S) {
      phase = work_.whole_sequence()
                  ? to_phase(initial_turns(s_, work_.segment.sequence.index, work_.h, pair))
                  : job_.openings.phase[work_.opening(job_) * s_.S + pair];
    }
    start_of(0, pair) = phase;
  }

  // Only after a barrier.
  __device__ void close(int chunks) {
    const int pair = group_thread();
    if (work_.first_p != 0 || pair >= s_.S) return;
    const Phase phase = start_of(chunks, pair);
    if constexpr (!V::kOutputs) {
      job_.summaries.phase[work_.summary(job_) * s_.S + pair] = phase;
    } else if (work_.segment.last() && job_.turns != nullptr) {
      job_.turns[(work_.segment.sequence.index * s_.H + work_.h) * s_.S + pair] =
          phase_turns(phase);
    }
  }

  __device__ Angles load_angles(int chunk, int tile) const {
    const int pair = (tile * kRuns + own_run()) * kPairs;
    Angles angles;
#pragma unroll
    for (int i = 0; i < kOwnTokens; ++i) {
      const int t = chunk * V::kTokens + first_token() + i;
      const bool valid = t < work_.length && pair < static_cast<int>(s_.S);
      const T* source = angles_.at(s_.angle, t) + tile * kRuns * kPairs;
      angles.raw[i] = valid ? __ldg(reinterpret_cast<const uint2*>(source)) : uint2{};
      angles.dt[i] = valid ? __ldg(dt_.at(s_.dt, t)) : 0;
    }
    return angles;
  }

  // A prefix sum over the thread's tokens, then over its warp, then over the warpgroup.
  __device__ void sum(Phases& phases, const Angles& angles, int chunk, int tile) {
    Phase through[kPairs] = {};
#pragma unroll
    for (int i = 0; i < kOwnTokens; ++i) {
      const float2 low = unpack<T>(angles.raw[i].x), high = unpack<T>(angles.raw[i].y);
      const float angle[kPairs] = {low.x, low.y, high.x, high.y};
      const float half_turns = angles.dt[i] * 0x1p31f;
#pragma unroll
      for (int j = 0; j < kPairs; ++j) {
        through[j] += static_cast<Phase>(__float2ll_rn(tanhf(angle[j]) * half_turns));
        phases[i][j] = through[j];
      }
    }
#pragma unroll
    for (int step = kRuns; step < kWarp; step *= 2) {
#pragma unroll
      for (Phase& total : through) {
        const Phase before = __shfl_up_sync(kAllLanes, total, step);
        if (lane_id() >= step) total += before;
      }
    }
    add_earlier_warps(through, chunk, tile);
#pragma unroll
    for (int j = 0; j < kPairs; ++j) {
      const Phase before = through[j] - phases[kOwnTokens - 1][j];
#pragma unroll
      for (int i = 0; i < kOwnTokens; ++i) phases[i][j] += before;
    }
  }

 private:
  using T = typename V::T;

  __device__ Phase& start_of(int chunk, int pair) const {
    auto& runs = shared_.phase_steps[chunk % kStages][pair / (kRuns * kPairs)][0];
    return reinterpret_cast<Phase*>(runs)[pair % (kRuns * kPairs)];
  }

  __device__ void add_earlier_warps(Phase (&through)[kPairs], int chunk, int tile) {
    constexpr int kLastWarp = kGroup / kWarp - 1;
    const auto share = [&](uint4& to) {
      if (lane_id() >= kWarp - kRuns) to = {through[0], through[1], through[2], through[3]};
    };
    auto& steps = shared_.phase_steps[chunk % kStages][tile];
    if (group_warp() < kLastWarp) share(steps[group_warp() + 1][own_run()]);
    sync_turners();
#pragma unroll
    for (int warp = 0; warp <= kLastWarp; ++warp) {
      const uint4 step = warp <= group_warp() ? steps[warp][own_run()] : uint4{};
      through[0] += step.x, through[1] += step.y, through[2] += step.z, through[3] += step.w;
    }
    if (group_warp() == kLastWarp)
      share(shared_.phase_steps[(chunk + 1) % kStages][tile][0][own_run()]);
  }

  const Job& job_;
  const Scan& s_;
  const Work& work_;
  Shared<V>& shared_;
  const Column<const T> angles_;
  const Column<const float> dt_;
};

}  // namespace mambacheck::impl::cuda::fused
