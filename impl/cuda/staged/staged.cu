// Runs the stages in order, and holds the one that makes the outputs.
#include "cuda/device/output.cuh"
#include "cuda/scan.hpp"
#include "cuda/staged/stages.cuh"
#include "cuda/staged/strip.cuh"

namespace mambacheck::impl::cuda {
namespace staged {
namespace {

// A strip of one head's tokens, on one warp.
template <bool kNormed>
struct Outputs {
  const Scan& s;
  const Buffers& buffers;
  Size row, t, h;
  int count;

  __device__ void write() const {
#pragma unroll 1
    for (Size first = 0; first < s.P; first += kWarp) {
      const Size p = min(first + lane_id(), s.P - 1);
      const int stored = p == first + lane_id() ? count : 0;
      float sums[kStrip] = {};
#pragma unroll 1
      for (Size r = 0; r < s.R; ++r) {
        add_rank(sums, r, p);
        if (!s.dense && r + 1 < s.R) continue;
        store_strip(sums, stored, s.out, row, t, h, s.dense ? r : 0, p);
#pragma unroll
        for (float& sum : sums) sum = 0;
      }
    }
  }

 private:
  // With the skip term.
  __device__ void gather(float (&y)[kStrip], Size r, Size p) const {
    const Strip x(count, s.x, row, t, h, r, p);
    const float skip = load(s.D, h, p), factor = load_or(1.f, s.mimo_x, h, r, p);
    const float* part = buffers.y_at(s, row, t, h, r, p);
    float sums[kStrip] = {};
#pragma unroll 1
    for (Size left = tiles(s.N); left > 0; --left, part += s.T * kTile) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) sums[i] += i < count ? part[i * kTile] : 0;
    }
    x.read(y);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) y[i] = sums[i] + skip * (y[i] * factor);
  }

  __device__ void normalize(float (&y)[kStrip], Size r) const {
#pragma unroll 1
    for (int token = 0; token < count; ++token) {
      const Outputs one{s, buffers, row, t + token, h, 1};
      const float scale = inverse_rms(s.P, s.eps, [&](Size p) {
        float element[kStrip];
        one.gather(element, r, p);
        return element[0];
      });
#pragma unroll
      for (int i = 0; i < kStrip; ++i) y[i] *= i == token ? scale : 1;
    }
  }

  __device__ void add_rank(float (&sums)[kStrip], Size r, Size p) const {
    const Strip z(present(s.z) ? count : 0, s.z, row, t, h, p, r);
    const Gain gain = Gain::at(s, h, r, p);
    float y[kStrip], gates[kStrip];
    gather(y, r, p);
    if constexpr (kNormed) normalize(y, r);
    z.read(gates);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) sums[i] += y[i] * gain(s, gates[i]);
  }
};

template <bool kNormed>
__global__ void __launch_bounds__(kThreads, 3)
    output_kernel(const __grid_constant__ Scan s, const __grid_constant__ Buffers buffers) {
  Index index{(Size{blockIdx.x} * kThreads + threadIdx.x) / kWarp};
  const Size h = index.take(s.H), t = index.take(ceil_div(s.T, kStrip)) * kStrip;
  const int count = min(Size{kStrip}, s.T - t);
  if (index.rest < s.b) Outputs<kNormed>{s, buffers, index.rest, t, h, count}.write();
}

void store_outputs(const Scan& s, const Buffers& buffers, Context& context) {
  const Size threads = s.b * ceil_div(s.T, kStrip) * s.H * kWarp;
  launch(present(s.norm) ? output_kernel<true> : output_kernel<false>,
         {ceil_div(threads, kThreads), kThreads}, context, s, buffers);
}

}  // namespace
}  // namespace staged

void run_staged(const AnyScan& s, bool chunked, Context& context) {
  const auto [y, turns] =
      context.scratch_parts<float, double>(staged::Buffers::y_count(s), s.n * s.H * s.S);
  (chunked ? staged::run_chunked : staged::run_recurrent)(s, {y, turns}, context);
  staged::store_outputs(s, {y, turns}, context);
  store_final_taps(s, turns, context);
}

}  // namespace mambacheck::impl::cuda
