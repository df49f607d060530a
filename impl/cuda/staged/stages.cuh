// The scan for any shape, type and stride, in f32. A core runs the recurrence on tiles of the
// state, and a second kernel adds up the tiles' outputs, which wait in scratch memory.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda::staged {

// A core's block owns kTile x kTile elements of one head's state.
constexpr int kTile = 64;
constexpr int kThreads = 256;

__host__ __device__ inline Size tiles(Size extent) {
  return static_cast<std::uint64_t>(extent + kTile - 1) / kTile;
}

struct Buffers {
  float* y;       // [b,H,R,tiles(P),tiles(N),T,kTile]
  double* turns;  // [n,H,S], the phase at each sequence's end

  static Size y_count(const Scan& s) {
    return s.b * s.H * s.R * tiles(s.P) * tiles(s.N) * s.T * kTile;
  }

  // The first part of an output.
  __device__ float* y_at(const Scan& s, Size row, Size t, Size h, Size r, Size p) const {
    const Size tile = ((row * s.H + h) * s.R + r) * tiles(s.P) + p / kTile;
    return y + (tile * tiles(s.N) * s.T + t) * kTile + p % kTile;
  }
};

void run_recurrent(const AnyScan& scan, const Buffers& buffers, Context& context);
void run_chunked(const AnyScan& scan, const Buffers& buffers, Context& context);

}  // namespace mambacheck::impl::cuda::staged
