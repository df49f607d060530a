// The recurrence token by token, with the state in registers.
#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

constexpr int kRowLanes = 4;  // threads that share a row of the tile
constexpr int kThreads = kTile * kRowLanes;
constexpr int kHeld = kTile / kRowLanes;

__device__ int own_row() { return threadIdx.x / kRowLanes; }
__device__ int own_column(int i) { return threadIdx.x % kRowLanes + i * kRowLanes; }

__device__ void advance(const Scan& s, const Buffers& buffers, const Tile& tile, Size t,
                        TokenWeights weights, float (&state)[kHeld]) {
  const auto channel = [&](const float* keys, int i) {
    return own_column(i) < tile.columns ? __ldg(keys + own_column(i)) : 0.f;
  };
  float write[kHeld] = {};
  for (Size r = 0; r < s.R; ++r) {
    const float* key = tile.keys(s, buffers.keys, t, r);
    const float value = tile.value(s, t, r, own_row());
#pragma unroll
    for (int i = 0; i < kHeld; ++i) write[i] += channel(key, i) * value;
  }
  const float decay = expf(weights.adt);
  float h[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    h[i] = fmaf(decay, state[i], weights.own * write[i]);
    state[i] = fmaf(decay, state[i], weights.total * write[i]);
  }
  for (Size r = 0; r < s.R; ++r) {
    const float* query = tile.keys(s, buffers.queries, t, r);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) sum += channel(query, i) * h[i];
    sum = lane_sum<kRowLanes>(sum);
    if (own_column(0) == 0 && own_row() < tile.rows) tile.y(s, buffers, t, r)[own_row()] = sum;
  }
}

__global__ void __launch_bounds__(kThreads)
    recurrent_kernel(const __grid_constant__ Scan s, const Buffers buffers) {
  __shared__ float opening[kTile][kTile + kRowLanes];
  __shared__ TokenWeights weights[kThreads];
  const Tile tile(s);
  tile.open(s, opening);
  float state[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) state[i] = opening[own_row()][own_column(i)];

  for (Size begin = tile.sequence.begin; begin < tile.sequence.end; begin += kThreads) {
    weights[threadIdx.x] = weights_at(s, tile.sequence, begin + threadIdx.x, tile.h);
    __syncthreads();
    const int count = min(Size{kThreads}, tile.sequence.end - begin);
    for (int t = 0; t < count; ++t) {
      advance(s, buffers, tile, begin + t, weights[t], state);
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kHeld; ++i) tile.close(s, buffers, own_row(), own_column(i), state[i]);
}

}  // namespace

void run_recurrent(const Scan& s, const Buffers& buffers, Context& context) {
  launch(recurrent_kernel, {Tile::count(s), kThreads}, context, s, buffers);
}

}  // namespace mambacheck::impl::cuda::staged
