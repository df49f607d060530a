// Chains the summaries of a sequence's segments into the state and phase at each one's start.
#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"
#include "cuda/fused/job.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 4;   // of the state, in which a thread has one pair
constexpr int kBatch = 4;  // summaries in flight at once

struct Summary {
  float2 state[kRows];
  Phase phase;
  float decay;
};

// One thread's elements of the state, on their way through a sequence.
struct Chain {
  const Job& job;
  Sequence sequence;
  int h, first_p, j;
  float2 state[kRows] = {};
  Phase phase = 0;

  __device__ void open() {
    const Scan& s = job.scan;
    if (!present(s.initial.h)) return;
    const Pair pair = pair_at(s, j);
    const float weight = incoming_weight(s, sequence, h);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      state[i] = {opening_state(s, sequence.index, h, first_p + i, pair.first, weight),
                  opening_state(s, sequence.index, h, first_p + i, pair.second, weight)};
    }
    if (j < s.S) phase = to_phase(initial_turns(s, sequence.index, h, j));
  }

  __device__ Summary summary_of(Size segment) const {
    const Scan& s = job.scan;
    const Pair pair = pair_at(s, j);
    const Size head = job.summary_index(sequence, segment, h);
    Summary summary = {{}, j < s.S ? job.summaries.phase[head * s.S + j] : 0, job.decays[head]};
    const float* row = job.summaries.state + (head * s.P + first_p) * s.N;
#pragma unroll
    for (int i = 0; i < kRows; ++i, row += s.N)
      summary.state[i] = {row[pair.first], row[pair.second]};
    return summary;
  }

  __device__ void store_opening(Size segment) const {
    const Scan& s = job.scan;
    const Size head = job.opening_index(sequence, segment, h);
    float* row = job.openings.state + (head * s.P + first_p) * s.N;
#pragma unroll
    for (int i = 0; i < kRows; ++i, row += s.N) put(state[i], row, pair_at(s, j));
    if (first_p == 0 && j < s.S) job.openings.phase[head * s.S + j] = phase;
  }

  __device__ void pass(const Summary& segment) {
    const Rotation turn = rotation_by(phase);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float2 added = turn(segment.state[i]);
      state[i] = {state[i].x * segment.decay + added.x, state[i].y * segment.decay + added.y};
    }
    phase += segment.phase;
  }

  __device__ void run() {
    const Size links = job.segments.count(sequence) - 1;
    open();
    store_opening(0);
    for (Size first = 0; first < links; first += kBatch) {
      Summary summaries[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) summaries[i] = summary_of(min(first + i, links - 1));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i >= links) break;
        pass(summaries[i]);
        store_opening(first + i + 1);
      }
    }
  }
};

__host__ __device__ Size blocks_per_head(const Scan& s) {
  return ceil_div(s.P / kRows * pair_count(s), kThreads);
}

// A packed row's few long members are found through their first links.
__global__ void __launch_bounds__(kThreads) link_kernel(const __grid_constant__ Job job) {
  const Scan& s = job.scan;
  const unsigned pairs = pair_count(s), heads = s.H, parts = blocks_per_head(s);
  const unsigned element = blockIdx.x % parts * kThreads + threadIdx.x;
  const int h = blockIdx.x / parts % heads, first_p = element / pairs * kRows, j = element % pairs;
  const Size index = blockIdx.x / parts / heads;
  const Piece first = job.segments.before_link(
      s, present(s.cu_seqlens) ? index : index * (job.segments.per_row - 1));
  if (first.exists && first.first() && first_p < s.P)
    Chain{job, first.sequence, h, first_p, j}.run();
}

}  // namespace

void link_segments(const Job& job, Context& context) {
  const Scan& s = job.scan;
  const Size sequences = present(s.cu_seqlens) ? job.segments.links : s.n;
  launch(link_kernel, {sequences * s.H * blocks_per_head(s), kThreads}, context, job);
}

}  // namespace mambacheck::impl::cuda::fused
