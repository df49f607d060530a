// Which scans the fused kernel takes, and how they are cut into segments.
#include <cstdlib>
#include <string_view>

#include "cuda/device/launch.cuh"
#include "cuda/fused/job.cuh"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace fused {
namespace {

constexpr Size kLargestInt = Size{1} << 28;  // counts, and strides in bytes, then fit an int

Kernel kernel_for(const AnyScan& s, Pass pass, const Context& context) {
  const char* choice = std::getenv("MAMBACHECK_CUDA_ENGINE");
  const bool forced = choice != nullptr && std::string_view(choice) == "sm80";
  const bool hopper = context.device.major == 9 && context.device.minor == 0;
  return (hopper && !forced ? warpgroup_kernel : warp_kernel)(s, context.operand, pass);
}

bool has_fast_layout(const AnyScan& s, Type operand) {
  for (const View* view : {&s.x, &s.z, &s.out, &s.B, &s.C, &s.angle, &s.dt, &s.adt, &s.lam}) {
    if (std::max(std::abs(view->stride[1]), std::abs(view->stride[3])) > kLargestInt) return false;
  }
  return has_runs(s.x, operand, 4, 8) && absent_or_has_runs(s.z, operand, 3, 8) &&
         has_runs(s.out, operand, 4, 8) && has_runs(s.B, operand, 4, 8) &&
         has_runs(s.C, operand, 4, 8) && absent_or_has_runs(s.angle, operand, 3, 4) &&
         (is_mamba2(s) || (all_of_type(Type::f32, {&s.dt, &s.adt}) && s.lam.type == operand)) &&
         absent_or_has_runs(s.initial.h, Type::f32, 3, 2) &&
         absent_or_has_runs(s.final.h, Type::f32, 3, 2);
}

// Estimates, in the time that one chunk takes on a busy multiprocessor.
constexpr double kLoneChunk = 1.3;  // a block that has the multiprocessor to itself
constexpr double kBlockStart = 1;
constexpr double kSummaryShare = 0.5;  // of the time for the outputs
constexpr double kLinking = 4;

double estimate(Size runs, Size chunks, Size segments, const Device& device) {
  const auto pass = [&](Size blocks) {
    const double crowd = static_cast<double>(ceil_div(blocks, device.multiprocessors));
    return std::max(crowd, kLoneChunk) * (ceil_div(chunks, segments) + kBlockStart);
  };
  if (segments == 1) return pass(runs);
  return kSummaryShare * pass(runs * (segments - 1)) + kLinking + pass(runs * segments);
}

// Cutting costs a second pass over the keys and values, so it pays only on an idle GPU.
Size segment_length(const Scan& s, const Device& device) {
  const Size tokens = kTile / (s.split_pairs ? kMimoRank : 1);
  const Size runs = s.n * s.H * ceil_div(s.P, kTile);
  const Size chunks = std::max(Size{1}, ceil_div(s.b * s.T, s.n * tokens));  // of a mean sequence
  const Size resident = 2 * device.multiprocessors;
  Size best = 1;
  for (Size segments = 2; segments <= std::min(chunks, 4 * resident / runs); ++segments) {
    if (estimate(runs, chunks, segments, device) < estimate(runs, chunks, best, device)) {
      best = segments;
    }
  }
  if (best > 1 || !present(s.cu_seqlens)) return ceil_div(chunks, best) * tokens;
  // The members' lengths are unknown here. Those that would outlast the rest by far are cut.
  return std::max(chunks, ceil_div(runs * chunks, resident)) * 3 / 2 * tokens;
}

void launch_pass(Job job, Pass pass, const Context& context) {
  const AnyScan& s = job.scan;
  const Kernel kernel = kernel_for(s, pass, context);
  const Size segments = pass == Pass::outputs ? job.segments.slots : job.segments.links;
  Size blocks = segments * s.H * ceil_div(s.P, kTile);
  if (pass == Pass::outputs && job.order != nullptr && kernel.resident == 2 &&
      blocks > context.device.multiprocessors) {
    job.round = context.device.multiprocessors;
    blocks = std::max<Size>(blocks, 2 * job.round);
  }
  launch(kernel.function, {blocks, kernel.threads, kernel.shared_bytes}, context, job);
}

}  // namespace
}  // namespace fused

bool fits_fused(const AnyScan& s, const Context& context) {
  using namespace fused;
  return context.operand != Type::f32 && !s.dense && !present(s.norm) && s.T > 0 &&
         s.T <= kLargestInt && s.R <= kMimoRank && s.N <= 2 * kTile && s.N % 8 == 0 &&
         s.P % 8 == 0 && s.P * s.N <= kLargestInt && s.S % 4 == 0 &&
         has_fast_layout(s, context.operand) &&
         kernel_for(s, Pass::outputs, context).shared_bytes <= context.device.shared_bytes;
}

void run_fused(const AnyScan& s, Context& context) {
  using namespace fused;
  Job job{s, Pieces(s, segment_length(s, context.device))};
  const Size heads = job.segments.links * s.H, states = heads * s.P * s.N, phases = heads * s.S;
  std::tie(job.summaries.state, job.openings.state, job.summaries.phase, job.openings.phase,
           job.decays, job.turns, job.order) =
      context.scratch_parts<float, float, Phase, Phase, float, double, Piece>(
          states, 2 * states, phases, 2 * phases, heads,
          present(s.final.angle) ? s.n * s.H * s.S : 0,
          present(s.cu_seqlens) ? job.segments.slots : 0);
  if (job.segments.links > 0) launch_pass(job, Pass::summaries, context);
  if (job.segments.links > 0 || job.order != nullptr) link_segments(job, context);
  launch_pass(job, Pass::outputs, context);
  store_final_taps(s, job.turns, context);
}

}  // namespace mambacheck::impl::cuda
