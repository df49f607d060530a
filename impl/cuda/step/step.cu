// One token for a turned f32 state. A block serves one head, and its time goes into streaming that
// head's state: the state travels to shared memory while the token's operands are worked out.
#include "cuda/scan.hpp"
#include "cuda/step/head.cuh"

namespace mambacheck::impl::cuda {
namespace step {
namespace {

constexpr int kRowLanes = 8;                     // threads that share a row of the state
constexpr int kRuns = kColumns / kRowLanes / 4;  // of four columns, that a thread holds of a row
constexpr int kRows = 2;
constexpr int kRowStep = kThreads / kRowLanes;
constexpr int kTileRows = kRowStep * kRows;

// A thread's share of kTileRows rows of the state. Rows and columns beyond P and N repeat earlier
// ones, so that only the results need guards.
struct StateTile {
  int P, N, first_row;
  float4 runs[kRows][kRuns];

  __device__ int wanted_row(int i) const {
    return first_row + threadIdx.x / kRowLanes + i * kRowStep;
  }
  __device__ static int wanted_column(int j) {
    return (threadIdx.x % kRowLanes + j * kRowLanes) * 4;
  }
  __device__ bool has_row(int i) const { return wanted_row(i) < P; }
  __device__ bool has_column(int j) const { return wanted_column(j) < N; }
  __device__ int row(int i) const { return has_row(i) ? wanted_row(i) : 0; }
  __device__ int column(int j) const { return has_column(j) ? wanted_column(j) : 0; }

  template <class Visit>
  __device__ void each_run(Visit visit) {
#pragma unroll
    for (int j = 0; j < kRuns; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) visit(runs[i][j], i, j);
    }
  }

  // Calls visit(run, p, n, place) for the runs that exist, with their place in a tensor.
  template <class Visit>
  __device__ void each_stored(const View& state, const Token& at, Visit visit) {
    float* const first = address<float>(state, at.row, at.h, wanted_row(0)) + wanted_column(0);
    each_run([&](float4& run, int i, int j) {
      float* place = first + i * kRowStep * state.stride[2] + j * kRowLanes * 4;
      if (has_row(i) && has_column(j))
        visit(run, wanted_row(i), wanted_column(j), reinterpret_cast<float4*>(place));
    });
  }
};

__device__ float4 run_at(const float* memory) { return *reinterpret_cast<const float4*>(memory); }

__device__ float4 add_scaled(float4 sum, float4 run, float factor) {
  return {fmaf(run.x, factor, sum.x), fmaf(run.y, factor, sum.y), fmaf(run.z, factor, sum.z),
          fmaf(run.w, factor, sum.w)};
}

template <class T, int kRanks>
__device__ void update(StateTile& tile, const Head<T, kRanks>& head) {
  tile.each_run([&](float4& run, int i, int j) {
    run =
        add_scaled({}, run_at(head.state + tile.row(i) * head.N + tile.column(j)), head.keys.decay);
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      const float2 values = head.values[r * head.P + tile.row(i)];
      run = add_scaled(run, run_at(head.keys.old_key[r] + tile.column(j)), values.y);
      run = add_scaled(run, run_at(head.keys.key[r] + tile.column(j)), values.x);
    }
  });
}

// Each of a row's lanes adds the sum for one rank and row to y.
template <class T, int kRanks>
__device__ void read_out(StateTile& tile, const Head<T, kRanks>& head) {
  static_assert(kRanks * kRows <= kRowLanes);
  float sums[kRanks][kRows] = {};
  tile.each_run([&](float4& run, int i, int j) {
#pragma unroll
    for (int r = 0; r < kRanks; ++r) {
      const float4 q = run_at(head.keys.query[r] + tile.column(j));
      float& sum = sums[r][i];
      if (tile.has_column(j))
        sum = fmaf(run.w, q.w, fmaf(run.z, q.z, fmaf(run.y, q.y, fmaf(run.x, q.x, sum))));
    }
  });
  const int own = threadIdx.x % kRowLanes;
  float own_sum = 0;
#pragma unroll
  for (int k = 0; k < kRanks * kRows; ++k) {
    const float sum = lane_sum<kRowLanes>(sums[k / kRows][k % kRows]);
    if (k == own) own_sum = sum;
  }
  if (own < kRanks * kRows && tile.has_row(own % kRows))
    head.y[own / kRows * head.P + tile.row(own % kRows)] += own_sum;
}

template <class T, int kRanks>
__global__ void __launch_bounds__(kThreads, kRanks == 1 ? 6 : 5)
    step_kernel(const __grid_constant__ Scan s) {
  extern __shared__ float4 memory[];
  const Head<T, kRanks> head(s, memory);
  head.start_key_copies();
  for (StateTile tile{head.P, head.N, 0}; tile.first_row < head.P; tile.first_row += kTileRows) {
    tile.each_stored(s.initial.h, head.at, [&](float4&, int p, int n, float4* place) {
      start_copy<16>(head.state + p * head.N + n, place, present(s.initial.h));
    });
  }
  head.prepare();
  for (StateTile tile{head.P, head.N, 0}; tile.first_row < head.P; tile.first_row += kTileRows) {
    update(tile, head);
    if (present(s.final.h)) {
      tile.each_stored(s.final.h, head.at,
                       [](float4& run, int, int, float4* place) { *place = run; });
    }
    read_out(tile, head);
  }
  head.finish();
}

struct Kernel {
  void (*function)(Scan);
  Size shared_bytes;
};

template <class T>
Kernel kernel_for(const Scan& s) {
  if (s.R == 1) return {step_kernel<T, 1>, Head<T, 1>::bytes(s)};
  return {step_kernel<T, kMostRanks>, Head<T, kMostRanks>::bytes(s)};
}

Kernel kernel_for(const Scan& s, Type operand) {
  if (operand == Type::f32) return kernel_for<float>(s);
  return operand == Type::f16 ? kernel_for<__half>(s) : kernel_for<__nv_bfloat16>(s);
}

bool has_usual_layout(const Scan& s, Type operand) {
  const int run = 16 / bytes_of(operand);
  return s.N % run == 0 && has_runs(s.B, operand, 4, run) && has_runs(s.C, operand, 4, run) &&
         has_runs(s.B_bias, Type::f32, 2, 4) && has_runs(s.C_bias, Type::f32, 2, 4) &&
         absent_or_has_runs(s.initial.k, Type::f32, 3, 4) &&
         absent_or_has_runs(s.initial.h, Type::f32, 3, 4) &&
         absent_or_has_runs(s.final.h, Type::f32, 3, 4) &&
         all_of_type(operand, {&s.x, &s.z, &s.lam, &s.angle, &s.initial.v}) &&
         all_of_type(Type::f32, {&s.dt, &s.adt, &s.D, &s.mimo_x, &s.mimo_z, &s.mimo_out, &s.norm});
}

}  // namespace
}  // namespace step

bool fits_step(const Scan& s, const Context& context) {
  return !s.dense && s.R <= step::kMostRanks && s.N <= step::kColumns &&
         step::has_usual_layout(s, context.operand) &&
         step::kernel_for(s, context.operand).shared_bytes <= context.device.shared_bytes;
}

void run_step(const Scan& s, Context& context) {
  const step::Kernel kernel = step::kernel_for(s, context.operand);
  launch(kernel.function, {s.n * s.H, step::kThreads, kernel.shared_bytes}, context, s);
}

}  // namespace mambacheck::impl::cuda
