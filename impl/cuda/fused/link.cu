// Chains the summaries of a sequence's segments into the state and phase at each one's start.
#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"
#include "cuda/fused/order.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

constexpr int kThreads = 128;
constexpr int kResident = 3;  // blocks on a multiprocessor
constexpr int kRows = 4;      // of the state, in which a thread has one pair
constexpr int kBatch = 4;     // summaries in flight at once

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

// A packed row's few long members are found through their first links.
__device__ void link_head(const Job& job, unsigned block, unsigned parts) {
  const Scan& s = job.scan;
  const unsigned pairs = pair_count(s), heads = s.H, chains = s.P / kRows * pairs;
  const int h = block / parts % heads;
  const Size index = block / parts / heads;
  const Piece first = job.segments.before_link(
      s, present(s.cu_seqlens) ? index : index * (job.segments.per_row - 1));
  if (!first.exists || !first.first()) return;
  await_earlier_work();
  for (unsigned i = block % parts * kThreads + threadIdx.x; i < chains; i += parts * kThreads) {
    const int first_p = i / pairs * kRows, j = i % pairs;
    Chain{job, first.sequence, h, first_p, j}.run();
  }
}

// Only the chains need the summaries, so the rest is done while those are made.
__global__ void __launch_bounds__(kThreads, kResident)
    link_kernel(const __grid_constant__ Job job, unsigned orderers, unsigned parts) {
  if (blockIdx.x >= orderers) return link_head(job, blockIdx.x - orderers, parts);
  order_segments<kThreads>(job, blockIdx.x);
  await_earlier_work();  // or this kernel might end before the one it follows
}

}  // namespace

void link_segments(const Job& job, Context& context) {
  const Scan& s = job.scan;
  const bool packed = present(s.cu_seqlens);
  const Size orderers = packed ? ceil_div(job.segments.slots, kThreads) : 0;
  const Size heads = (packed ? job.segments.links : s.n) * s.H;
  Size parts = ceil_div(s.P / kRows * pair_count(s), kThreads);
  // Most of a packed row's blocks find nothing to do, and should all do so at once.
  if (packed && heads > 0)
    parts = std::clamp<Size>(kResident * context.device.multiprocessors / heads, 1, parts);
  const Grid grid{
      .blocks = orderers + heads * parts, .threads = kThreads, .starts_early = packed && heads > 0};
  launch(link_kernel, grid, context, job, static_cast<unsigned>(orderers),
         static_cast<unsigned>(parts));
}

}  // namespace mambacheck::impl::cuda::fused
