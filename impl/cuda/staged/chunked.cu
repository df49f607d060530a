// The matrix form of the recurrence, chunk by chunk. Operands wait in shared memory as f32, and are
// rounded to T on their way into the tensor cores; if T is float, plain FMAs take their place.
#include "cuda/device/chunk.cuh"
#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

static_assert(kTile == kChunk, "every matrix here is square");

constexpr int kThreads = 256;  // eight warps, each with 16 x 32 elements of a result
constexpr int kHeld = kTile * kTile / kThreads;

using Matrix = float[kTile][kTile + 4];
using Result = float[kHeld];

struct Shared {
  Matrix state, queries, left, right;
  ChunkWeights weights;
};

__device__ int first_column() { return threadIdx.x / kWarp / 4 * 32; }
__device__ int row_of(int i) { return threadIdx.x / kWarp % 4 * 16 + fragment_row(i); }
__device__ int column_of(int i) { return first_column() + fragment_column(i); }

template <class Visit>
__device__ void each_element(Result& result, Visit visit) {
#pragma unroll
  for (int i = 0; i < kHeld; ++i) visit(result[i], row_of(i), column_of(i));
}

// result += a b^T
template <class T>
__device__ void add_product(Result& result, const Matrix& a, const Matrix& b) {
  if constexpr (std::is_same_v<T, float>) {
    const auto run = [](const float& first) { return reinterpret_cast<const float4&>(first); };
#pragma unroll 2
    for (int k = 0; k < kTile; k += 4) {
      each_element(result, [&](float& sum, int row, int column) {
        const float4 u = run(a[row][k]), v = run(b[column][k]);
        sum = fmaf(u.w, v.w, fmaf(u.z, v.z, fmaf(u.y, v.y, fmaf(u.x, v.x, sum))));
      });
    }
  } else {
    const auto two = [](const float& first) {
      return pack<T>(reinterpret_cast<const float2&>(first));
    };
#pragma unroll
    for (int k = fragment_column(0); k < kTile; k += 16) {
      const float *upper = a[row_of(0)] + k, *lower = a[row_of(2)] + k;
      const unsigned left[4] = {two(upper[0]), two(lower[0]), two(upper[8]), two(lower[8])};
#pragma unroll
      for (int i = 0; i < kHeld; i += 4) {
        const float* right = b[first_column() + 2 * i + fragment_row(0)] + k;
        mma<T>(result + i, left, two(right[0]), two(right[8]));
      }
    }
  }
}

// One chunk of one tile.
struct Chunk {
  const Scan& s;
  const Tile& tile;
  Size begin;
  int length;

  // Fills a matrix with element(t, channel), or its transpose. Tokens past the end are 0.
  template <bool kTransposed, class Element>
  __device__ void stage(Matrix& to, Element element) const {
    const int channel = threadIdx.x % kTile;
#pragma unroll 8
    for (int t = threadIdx.x / kTile; t < kChunk; t += kThreads / kTile) {
      const float value = element(min(t, length - 1), channel);
      (kTransposed ? to[channel][t] : to[t][channel]) = t < length ? value : 0;
    }
  }

  template <bool kTransposed>
  __device__ void stage_keys(Matrix& to, const float* buffer, Size r) const {
    const float* first = tile.keys(s, buffer, begin, r);
    const Size pitch = s.H * s.R * s.N;
    stage<kTransposed>(
        to, [&](int t, int n) { return n < tile.columns ? __ldg(first + t * pitch + n) : 0.f; });
  }

  template <class Adjust>
  __device__ void stage_values(Matrix& to, Size r, Adjust adjust) const {
    stage<true>(to, [&](int t, int p) { return adjust(tile.value(s, begin + t, r, p), t); });
  }
};

template <class T>
__device__ void write_outputs(const Chunk& chunk, const Buffers& buffers, Size r, Shared& shared) {
  chunk.stage_keys<false>(shared.queries, buffers.queries, r);
  __syncthreads();
  Result y = {};
  add_product<T>(y, shared.queries, shared.state);
  each_element(y, [&](float& sum, int t, int) { sum *= shared.weights.read[t]; });
  for (Size source = 0; source < chunk.s.R; ++source) {
    chunk.stage_keys<false>(shared.left, buffers.keys, source);
    chunk.stage_values(shared.right, source,
                       [](float x, int) { return fminf(fmaxf(x, -kLargest<T>), kLargest<T>); });
    __syncthreads();
    Result scores = {};
    add_product<T>(scores, shared.queries, shared.left);
    __syncthreads();
    each_element(scores, [&](float& score, int t, int u) {
      shared.left[t][u] =
          shared.weights.masked(score, score * shared.weights.earlier(t, u), t, t - u);
    });
    __syncthreads();
    add_product<T>(y, shared.left, shared.right);
    __syncthreads();
  }
  each_element(y, [&](float& sum, int t, int p) {
    if (t < chunk.length && p < chunk.tile.rows) {
      chunk.tile.y(chunk.s, buffers, chunk.begin + t, r)[p] = sum;
    }
  });
}

template <class T>
__device__ void update_state(const Chunk& chunk, const Buffers& buffers, Shared& shared) {
  const ChunkWeights& weights = shared.weights;
  Result writes = {};
  for (Size r = 0; r < chunk.s.R; ++r) {
    chunk.stage_values(shared.left, r, [&](float x, int t) { return x * weights.write[t]; });
    chunk.stage_keys<true>(shared.right, buffers.keys, r);
    __syncthreads();
    add_product<T>(writes, shared.left, shared.right);
    __syncthreads();
  }
  each_element(writes, [&](float& write, int p, int n) {
    shared.state[p][n] = fmaf(shared.state[p][n], weights.decay, write * weights.unit);
  });
  __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    chunked_kernel(const __grid_constant__ AnyScan s, const Buffers buffers) {
  extern __shared__ float4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const Tile tile(s);
  tile.open(s, shared.state);
  for (Size begin = tile.sequence.begin; begin < tile.sequence.end; begin += kChunk) {
    const Chunk chunk{s, tile, begin,
                      static_cast<int>(min(Size{kChunk}, tile.sequence.end - begin))};
    if (threadIdx.x < kWarp) {
      const Size t = begin + 2 * lane_id();
      shared.weights.fill<T>(
          {weights_at(s, tile.sequence, t, tile.h), weights_at(s, tile.sequence, t + 1, tile.h)});
    }
    for (Size r = 0; r < s.R; ++r) write_outputs<T>(chunk, buffers, r, shared);
    update_state<T>(chunk, buffers, shared);
  }
  for (int i = threadIdx.x; i < kTile * kTile; i += kThreads) {
    tile.close(s, buffers, i / kTile, i % kTile, shared.state[i / kTile][i % kTile]);
  }
}

}  // namespace

void run_chunked(const AnyScan& s, const Buffers& buffers, Context& context) {
  const auto kernel = with_type(context.operand, []<class T>(T) { return &chunked_kernel<T>; });
  launch(kernel, {Tile::count(s), kThreads, sizeof(Shared)}, context, s, buffers);
}

}  // namespace mambacheck::impl::cuda::staged
