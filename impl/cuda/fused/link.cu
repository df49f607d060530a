// Chains the summaries of a sequence's segments into the state and phase at each one's start.
#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"
#include "cuda/fused/job.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

struct Summary {
  float2 state;
  Phase phase;
  float decay;
};

// One pair of one row of the state, through every segment.
__device__ void link_pair(const Job& job, const Sequence& sequence, Size h, Size p, Size j) {
  const Scan& s = job.scan;
  const Size count = job.segments.count(sequence);
  if (count == 1) return;
  const Pair pair = pair_at(s, j);
  const Size first_head = job.segments.first_slot(s, sequence) * s.H + h;
  const auto summary_at = [&](Size segment) {
    const Size head = first_head + min(segment, count - 2) * s.H;
    const float* row = job.summaries.state + (head * s.P + p) * s.N;
    return Summary{{row[pair.first], row[pair.second]},
                   j < s.S ? job.summaries.phase[head * s.S + j] : 0,
                   job.decays[head]};
  };

  float2 state = {};
  Phase phase = 0;
  if (present(s.initial.h)) {
    const float weight = incoming_weight(s, sequence, h);
    state = {opening_state(s, sequence.index, h, p, pair.first, weight),
             opening_state(s, sequence.index, h, p, pair.second, weight)};
    if (j < s.S) phase = to_phase(initial_turns(s, sequence.index, h, j));
  }
  constexpr int kBatch = 4;  // summaries in flight at once
  for (Size first = 0; first < count; first += kBatch) {
    Summary summaries[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) summaries[i] = summary_at(first + i);
#pragma unroll
    for (int i = 0; i < kBatch && first + i < count; ++i) {
      const Size head = first_head + (first + i) * s.H;
      put(state, job.openings.state + (head * s.P + p) * s.N, pair);
      if (p == 0 && j < s.S) job.openings.phase[head * s.S + j] = phase;
      const float2 added = rotation_by(phase)(summaries[i].state);
      state = {state.x * summaries[i].decay + added.x, state.y * summaries[i].decay + added.y};
      phase += summaries[i].phase;
    }
  }
}

}  // namespace

void link_segments(const Job& job, Context& context) {
  const Scan& s = job.scan;
  for_each(s.n * s.H * s.P * pair_count(s), context, [job] __device__(Index index) {
    const Scan& s = job.scan;
    const Size j = index.take(pair_count(s)), p = index.take(s.P), h = index.take(s.H);
    link_pair(job, sequence_at(s, index.rest), h, p, j);
  });
}

}  // namespace mambacheck::impl::cuda::fused
