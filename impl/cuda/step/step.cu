// One token of Mamba-3 or Mamba-2. The time goes into moving the state, so it is read once, and
// written at most once.
#include "common/bind.hpp"
#include "cuda/device/output.cuh"
#include "cuda/scan.hpp"
#include "cuda/step/sweep.cuh"
#include "cuda/step/token.cuh"

namespace mambacheck::impl::cuda {
namespace step {
namespace {

// The `scored` writes are not yet in y.
template <class T, int kRanks>
__device__ void write_token(const Head& head, int scored) {
  const Job& job = head.job;
  const auto y = [&](int r, int p) {
    float sum = head.y(r)[p];
    for (int write = 0; write < scored; ++write) sum += head.score(write) * head.value(write)[p];
    return sum;
  };
  for (int first = threadIdx.x - lane_id(); first < job.P; first += kThreads) {
    const int p = min(first + lane_id(), job.P - 1);
    float sum = 0;
    for (int r = 0; r < (kRanks == 1 ? 1 : job.R); ++r) {
      const float scale =
          job.norm ? inverse_rms(job.P, job.eps, [&](Size i) { return y(r, i); }) : 1;
      sum += y(r, p) * scale * head.gain(r)[p];
    }
    if (p == first + lane_id()) head.in<T>(job.out)[p] = T(sum);
  }
}

// As many as shared memory or registers allow.
template <class T, int kRanks, bool kDefers>
constexpr int kResidentBlocks = kDefers && sizeof(T) == 2 ? 8
                                : kRanks == 1             ? 6
                                                          : 5;

// A state that is rewritten passes through shared memory, as writing it in one piece is fastest.
// One that is mostly just read stays where it is, which leaves room for more blocks.
template <class T, int kRanks, bool kDefers>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T, kRanks, kDefers>)
    step_kernel(const __grid_constant__ Job job) {
  extern __shared__ __align__(128) float step_memory[];
  const Head head(job, step_memory);
  if (blockIdx.x < job.prefetching_blocks) head.prefetch();
  await_earlier_work(false);
  if (!kDefers) head.start_load();
  TokenReader<T, kRanks, kDefers> token(head);
  token.gather();
  if (job.admits_later_work) admit_later_work();
  if (token.folds()) {
    sweep<kRanks, !kDefers, true>(head, token.writes());
  } else {
    score_writes(head, token.writes());
    sweep<kRanks, !kDefers, false>(head, 0);
  }
  kDefers ? __syncthreads() : head.start_store();
  write_token<T, kRanks>(head, token.folds() ? 0 : token.writes());
  Head::await_store();
}

void run_job(const Job& job, Size sequences, const Context& context) {
  const auto kernel = with_type(context.operand, [&]<class T>(T) {
    if (job.pending.ledger) return step_kernel<T, 1, true>;
    return job.R == 1 ? step_kernel<T, 1, false> : step_kernel<T, kMostRanks, false>;
  });
  const Grid grid{.blocks = sequences * job.H,
                  .threads = kThreads,
                  .shared_bytes = job.offsets.end * Size{sizeof(float)},
                  .starts_early = true};
  launch(kernel, grid, context, job);
}

// A step that defers leaves the K and V states alone, so it needs them in place.
void carry_taps(const Scan& s, const Context& context) {
  if (same_memory(s.initial.k, s.final.k) && same_memory(s.initial.v, s.final.v)) return;
  for_each(s.n * s.H * (s.N + s.P), context, [=] __device__(Index index) {
    const Size i = index.take(s.N + s.P), h = index.take(s.H);
    if (i < s.N) {
      copy_element(s.initial.k, s.final.k, index.rest, h, 0, i);
    } else {
      copy_element(s.initial.v, s.final.v, index.rest, h, i - s.N);
    }
  });
}

}  // namespace
}  // namespace step

bool try_step(const AnyScan& s, Context& context) {
  const std::optional<step::Job> job = step::make_job(s, {}, context);
  if (job) step::run_job(*job, s.n, context);
  return job.has_value();
}

void run_deferred_step(const AnyScan& s, const View& writes, Context& context) {
  const std::optional<step::Job> job = step::make_job(s, writes, context);
  if (!job)
    throw Refusal(MC_UNSUPPORTED,
                  "writes stay pending only with the usual sizes, types and strides");
  step::carry_taps(s, context);
  step::run_job(*job, s.n, context);
}

}  // namespace mambacheck::impl::cuda
