// Chains the summaries of a sequence's segments into the state and phase at each one's start.
#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"
#include "cuda/fused/job.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

constexpr int kThreads = 256;

struct Summary {
  float2 state;
  Phase phase;
  float decay;
};

// One pair of one row of the state, through every segment.
__device__ void link_pair(const Job& job, const Sequence& sequence, Size h, Size p, Size j) {
  const Scan& s = job.scan;
  const Size count = job.segments.count(sequence);

  const Pair pair = pair_at(s, j);

  const auto summary_at = [&](Size segment) {
    const Size head = job.summary_index(sequence, min(segment, count - 2), h);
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
      const Size head = job.opening_index(sequence, first + i, h);
      put(state, job.openings.state + (head * s.P + p) * s.N, pair);
      if (p == 0 && j < s.S) job.openings.phase[head * s.S + j] = phase;
      const float2 added = rotation_by(phase)(summaries[i].state);
      state = {state.x * summaries[i].decay + added.x, state.y * summaries[i].decay + added.y};
      phase += summaries[i].phase;
    }
  }
}

// A packed row's few long members are found through their first links.
__global__ void __launch_bounds__(kThreads) link_kernel(const __grid_constant__ Job job) {
  const Scan& s = job.scan;
  const unsigned pairs = pair_count(s), heads = s.H, parts = ceil_div(s.P * pairs, kThreads);
  const unsigned element = blockIdx.x % parts * kThreads + threadIdx.x;
  const unsigned h = blockIdx.x / parts % heads, index = blockIdx.x / parts / heads;
  const Piece first = job.segments.before_link(
      s, present(s.cu_seqlens) ? index : index * (job.segments.per_row - 1));
  if (first.exists && first.first() && element / pairs < s.P) {
    link_pair(job, first.sequence, h, element / pairs, element % pairs);
  }
}

}  // namespace

void link_segments(const Job& job, Context& context) {
  const Scan& s = job.scan;
  const bool packed = present(s.cu_seqlens);
  const Size blocks =
      (packed ? job.segments.links : s.n) * s.H * ceil_div(s.P * pair_count(s), kThreads);
  launch(link_kernel, {blocks, kThreads}, context, job);
}

}  // namespace mambacheck::impl::cuda::fused
