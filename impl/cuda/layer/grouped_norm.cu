// A block takes one group of one token.
#include "cuda/device/access.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/layer/elementwise.hpp"
#include "cuda/layer/grouped_norm.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr int kMostThreads = 256;
constexpr int kWideRun = 8;

template <class T, int kRun>
struct alignas(std::min<std::size_t>(kRun * sizeof(T), Matrix::kRowAlignment)) Run {
  T value[kRun];
};

template <class T, int kRun>
__global__ void __launch_bounds__(kMostThreads)
    scale_group(Matrix rows, unsigned groups, Size width, const float* weight, double eps) {
  __shared__ double warp_sums[kMostThreads / kWarp];
  const Size first = blockIdx.x % groups * width, count = width / kRun;
  auto* runs = reinterpret_cast<Run<T, kRun>*>(static_cast<T*>(rows.data) +
                                               blockIdx.x / groups * rows.pitch + first);
  double squares = 0;  // no square of an f32 overflows or vanishes in f64
  for (Size i = threadIdx.x; i < count; i += blockDim.x) {
    const Run<T, kRun> run = runs[i];
#pragma unroll
    for (const T narrow : run.value) {
      const double value = static_cast<float>(narrow);
      squares += value * value;
    }
  }
  squares = lane_sum(squares);
  if (lane_id() == 0) warp_sums[threadIdx.x / kWarp] = squares;
  __syncthreads();
  squares = 0;
#pragma unroll 1
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) squares += warp_sums[warp];
  const auto scale = static_cast<float>(rsqrt(squares / static_cast<double>(width) + eps));
  for (Size i = threadIdx.x; i < count; i += blockDim.x) {
    Run<T, kRun> run = runs[i];
    const Run<float, kRun> factors = reinterpret_cast<const Run<float, kRun>*>(weight + first)[i];
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      run.value[j] = static_cast<float>(run.value[j]) * scale * factors.value[j];
    }
    runs[i] = run;
  }
}

}  // namespace

void normalize_groups(const Matrix& rows, Size groups, const View& weight, double eps,
                      Context& context) {
  View compact = weight;
  if (!has_runs(weight, Type::f32, 0, Matrix::kRowAlignment / sizeof(float))) {
    compact = {context.scratch<float>(rows.columns), Type::f32, {1}};
    convert(weight, compact, rows.columns, 1, 1, context);
  }
  const Size width = rows.columns / groups;
  const bool wide = width % kWideRun == 0;
  const auto kernel = with_type(context.operand, [&]<class T>(T) {
    return wide ? scale_group<T, kWideRun> : scale_group<T, 1>;
  });
  // Two runs for each thread keep enough loads in flight.
  const int threads = std::min<Size>(ceil_div(width, 2 * kWideRun * kWarp) * kWarp, kMostThreads);
  launch(kernel, {rows.rows * groups, threads}, context, rows, static_cast<unsigned>(groups), width,
         static_cast<const float*>(compact.data), eps);
}

}  // namespace mambacheck::impl::cuda
