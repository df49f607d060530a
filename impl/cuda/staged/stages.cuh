// The scan for any shape, type and stride. Its stages meet in f32 scratch memory:
// keys and queries are turned, a core runs the recurrence on tiles of the state, and the last
// stages add up the tiles' outputs and store the state.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/device/token.cuh"

namespace mambacheck::impl::cuda::staged {

// A core's block owns kTile x kTile elements of one head's state.
constexpr int kTile = 64;

__host__ __device__ inline Size tiles(Size extent) { return ceil_div(extent, kTile); }

struct Buffers {
  float *queries, *keys;  // [b,T,H,R,N], biased and turned
  float* y;               // [b,T,H,R,tiles(N),P]
  float* state;           // [n,H,P,N] at each sequence's end, or null if not wanted
  double* turns;          // [n,H,S], the phase there
};

// The index of (row, t, h, r) in the buffers with those axes.
__device__ inline Size token_index(const Scan& s, Size row, Size t, Size h, Size r) {
  return ((row * s.T + t) * s.H + h) * s.R + r;
}

// The work of one block of a core.
struct Tile {
  Sequence sequence;
  Size h, first_p, first_n;
  int rows, columns;  // that lie within P and N

  static Size count(const Scan& s) { return s.n * s.H * tiles(s.P) * tiles(s.N); }

  __device__ explicit Tile(const Scan& s) {
    Index index{blockIdx.x};
    first_n = index.take(tiles(s.N)) * kTile;
    first_p = index.take(tiles(s.P)) * kTile;
    h = index.take(s.H);
    sequence = sequence_at(s, index.rest);
    rows = min(Size{kTile}, s.P - first_p);
    columns = min(Size{kTile}, s.N - first_n);
  }

  __device__ bool holds(int p, int n) const { return p < rows && n < columns; }

  __device__ const float* keys(const Scan& s, const float* buffer, Size t, Size r) const {
    return buffer + token_index(s, sequence.row, t, h, r) * s.N + first_n;
  }

  __device__ float value(const Scan& s, Size t, Size r, int p) const {
    return p < rows ? value_at(s, sequence.row, t, h, r, first_p + p) : 0;
  }

  __device__ float* y(const Scan& s, const Buffers& buffers, Size t, Size r) const {
    const Size part = token_index(s, sequence.row, t, h, r) * tiles(s.N) + first_n / kTile;
    return buffers.y + part * s.P + first_p;
  }

  // Leaves the opening state in shared memory, for the whole block.
  template <int kPitch>
  __device__ void open(const Scan& s, float (&state)[kTile][kPitch]) const {
    const bool resumed = present(s.initial.h) || present(s.initial.write);
    const float weight = resumed ? incoming_weight(s, sequence, h) : 0;
    for (int i = threadIdx.x; i < kTile * kTile; i += blockDim.x) {
      const int p = i / kTile, n = i % kTile;
      state[p][n] = resumed && holds(p, n)
                        ? opening_state(s, sequence.index, h, first_p + p, first_n + n, weight)
                        : 0;
    }
    __syncthreads();
  }

  __device__ void close(const Scan& s, const Buffers& buffers, int p, int n, float value) const {
    if (buffers.state == nullptr || !holds(p, n)) return;
    buffers.state[((sequence.index * s.H + h) * s.P + first_p + p) * s.N + first_n + n] = value;
  }
};

void turn_keys(const Scan& scan, const Buffers& buffers, Context& context);
void run_recurrent(const AnyScan& scan, const Buffers& buffers, Context& context);
void run_chunked(const AnyScan& scan, const Buffers& buffers, Context& context);

}  // namespace mambacheck::impl::cuda::staged
