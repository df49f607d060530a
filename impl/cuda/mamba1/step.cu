// One token. A few neighbouring lanes share a channel.
#include <bit>
#include <optional>
#include <type_traits>

#include "cuda/device/mma.cuh"
#include "cuda/mamba1/functions.cuh"
#include "cuda/mamba1/scan.hpp"

namespace mambacheck::impl::cuda::mamba1 {
namespace {

constexpr int kStepThreads = 128;
constexpr int kRun = 4;   // entries that are read at once
constexpr int kRuns = 2;  // of a lane

// A tensor with 32-bit offsets. With a View's, most of the instructions would find addresses.
struct Small {
  void* data;
  unsigned row_stride, stride;

  template <class T>
  __device__ T* at(unsigned row, unsigned i, unsigned entry = 0) const {
    return static_cast<T*>(data) + (row * row_stride + i * stride + entry);
  }
};

// An absent input points at another tensor, so that no load needs a branch.
struct StepJob {
  Small u, delta, z, out, B, C, A, bias, skip, initial, final;
  unsigned H, in_group, N, blocks_in_row;
  int lane_bits;  // 2^lane_bits lanes share a channel
  bool gated, biased, skipped, resumed;
};

template <class T>
using Four = std::conditional_t<sizeof(T) == 4, float4, uint2>;

template <class T>
__device__ __forceinline__ float4 widen(const Four<T>& four) {
  if constexpr (sizeof(T) == 4) {
    return four;
  } else {
    const float2 low = unpack<T>(four.x), high = unpack<T>(four.y);
    return {low.x, low.y, high.x, high.y};
  }
}

template <class T, bool kLogRates>
__global__ void __launch_bounds__(kStepThreads, 8) step(const __grid_constant__ StepJob job) {
  const unsigned lanes = 1 << job.lane_bits, lane = threadIdx.x & (lanes - 1);
  const unsigned row = blockIdx.x / job.blocks_in_row, block = blockIdx.x % job.blocks_in_row;
  const unsigned place = (block * kStepThreads + threadIdx.x) >> job.lane_bits;
  const unsigned apart = job.N / kRuns;
  const bool active = place < job.H && lane * kRun < apart;
  const unsigned c = active ? place : 0, first = active ? lane * kRun : 0;
  const unsigned group = c < job.in_group ? 0 : c / job.in_group;

  await_earlier_work();
  float4 h[kRuns] = {}, A[kRuns];
  Four<T> B[kRuns], C[kRuns];
#pragma unroll
  for (int r = 0; r < kRuns; ++r) {
    const unsigned n = first + r * apart;
    if (job.resumed && active) h[r] = *reinterpret_cast<float4*>(job.initial.at<float>(row, c, n));
    A[r] = *reinterpret_cast<float4*>(job.A.at<float>(0, c, n));
    B[r] = *reinterpret_cast<Four<T>*>(job.B.at<T>(row, group, n));
    C[r] = *reinterpret_cast<Four<T>*>(job.C.at<T>(row, group, n));
  }
  const float u = *job.u.at<T>(row, c), z = *job.z.at<T>(row, c), delta = *job.delta.at<T>(row, c);
  const float bias = *job.bias.at<float>(0, c), skip = *job.skip.at<float>(0, c);

  const float dt = step_size(job.biased ? delta + bias : delta), input = dt * u;
  float y = job.skipped && lane == 0 ? skip * u : 0;
  const auto advance = [&](float& entry, float a, float key, float query) {
    const float alpha = decay<std::is_same_v<T, float>>(binary_rate(a, kLogRates) * dt);
    entry = fmaf(alpha, entry, input * key);
    y = fmaf(query, entry, y);
  };
#pragma unroll
  for (int r = 0; r < kRuns; ++r) {
    const float4 keys = widen<T>(B[r]), queries = widen<T>(C[r]);
    advance(h[r].x, A[r].x, keys.x, queries.x);
    advance(h[r].y, A[r].y, keys.y, queries.y);
    advance(h[r].z, A[r].z, keys.z, queries.z);
    advance(h[r].w, A[r].w, keys.w, queries.w);
  }
  const float gate = job.gated ? silu(z) : 1;
  y = active ? y * gate : 0;
#pragma unroll
  for (int r = 0; r < kRuns; ++r) {
    float* to = job.final.at<float>(row, c, first + r * apart);
    if (active && job.final.data != nullptr) *reinterpret_cast<float4*>(to) = h[r];
  }
#pragma unroll 1
  for (int other = lanes / 2; other > 0; other /= 2) y += __shfl_xor_sync(kAllLanes, y, other);
  if (active && lane == 0) *job.out.at<T>(row, c) = T(y);
}

// Null unless the types, the layouts and the sizes are the usual ones.
std::optional<StepJob> usual_job(const AnyScan& s, const Context& context) {
  const Selection& selection = s.selection;
  bool usual = has_usual_operands(s, context) &&
               all_of_type(Type::f32, {&s.D, &selection.dt_bias}) && s.N % (kRuns * kRun) == 0 &&
               s.N <= kRuns * kRun * kWarp && s.H < (Size{1} << 24) &&
               has_runs(s.B, context.operand, 4, kRun) && has_runs(s.C, context.operand, 4, kRun) &&
               has_runs(selection.A, Type::f32, 1, kRun) &&
               absent_or_has_runs(s.initial.h, Type::f32, 3, kRun) &&
               absent_or_has_runs(s.final.h, Type::f32, 3, kRun);
  const auto small = [&](const View& view, int axis, Size extent, const View& stand_in = {}) {
    if (!present(view)) return Small{stand_in.data, 0, 0};
    const Size row_stride = axis == 0 ? 0 : view.stride[0], stride = view.stride[axis];
    usual = usual && row_stride >= 0 && stride >= 0 &&
            (s.b - 1) * row_stride + (extent - 1) * stride + s.N < (Size{1} << 32);
    return Small{view.data, static_cast<unsigned>(row_stride), static_cast<unsigned>(stride)};
  };
  const int lane_bits = std::bit_width((s.N - 1ULL) / (kRuns * kRun));
  const StepJob job{
      .u = small(s.x, 2, s.H),
      .delta = small(s.dt, 2, s.H),
      .z = small(s.z, 2, s.H, s.x),
      .out = small(s.out, 2, s.H),
      .B = small(s.B, 2, s.G),
      .C = small(s.C, 2, s.G),
      .A = small(selection.A, 0, s.H),
      .bias = small(selection.dt_bias, 0, s.H, selection.A),
      .skip = small(s.D, 0, s.H, selection.A),
      .initial = small(s.initial.h, 1, s.H),
      .final = small(s.final.h, 1, s.H),
      .H = static_cast<unsigned>(s.H),
      .in_group = static_cast<unsigned>(s.H / s.G),
      .N = static_cast<unsigned>(s.N),
      .blocks_in_row = static_cast<unsigned>(ceil_div(s.H << lane_bits, kStepThreads)),
      .lane_bits = lane_bits,
      .gated = present(s.z),
      .biased = present(selection.dt_bias),
      .skipped = present(s.D),
      .resumed = present(s.initial.h)};
  return usual ? std::optional(job) : std::nullopt;
}

void run_any_step(const AnyScan& s, Context& context) {
  constexpr int kLanes = 4;
  for_each<kLanes>(s.b * s.H, context, [=] __device__(Index index) {
    const Size c = index.take(s.H), row = index.rest, group = c / (s.H / s.G);
    const float u = load(s.x, row, 0, c), z = load(s.z, row, 0, c), skip = load(s.D, c);
    const float dt = step_size(load(s.dt, row, 0, c) + load(s.selection.dt_bias, c));
    float y = 0;
    for (Size n = threadIdx.x % kLanes; n < s.N; n += kLanes) {
      const float key = load(s.B, row, 0, group, 0, n), query = load(s.C, row, 0, group, 0, n);
      const float before = load(s.initial.h, row, c, 0, n);
      const float rate = binary_rate(load(s.selection.A, c, n), s.selection.A_is_log);
      const float entry = fmaf(decay<true>(rate * dt), before, dt * u * key);
      store(entry, s.final.h, row, c, 0, n);
      y = fmaf(query, entry, y);
    }
    const unsigned sharing = ((1U << kLanes) - 1) << (lane_id() / kLanes * kLanes);
    for (int other = kLanes / 2; other > 0; other /= 2) y += __shfl_xor_sync(sharing, y, other);
    y = fmaf(skip, u, y);
    if (threadIdx.x % kLanes == 0) store(present(s.z) ? y * silu(z) : y, s.out, row, 0, c);
  });
}

}  // namespace

void run_step(const AnyScan& s, Context& context) {
  const std::optional<StepJob> job = usual_job(s, context);
  if (!job) return run_any_step(s, context);
  const auto kernel = with_type(context.operand, [&]<class T>(T) {
    return s.selection.A_is_log ? step<T, true> : step<T, false>;
  });
  launch(kernel,
         {.blocks = s.b * job->blocks_in_row, .threads = kStepThreads, .starts_early = true},
         context, *job);
}

}  // namespace mambacheck::impl::cuda::mamba1
