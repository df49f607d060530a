// The matrix form of the recurrence, chunk by chunk.
#include "cuda/device/chunk.cuh"
#include "cuda/staged/feeder.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

static_assert(kTile == kChunk, "every matrix here is square");

struct ChunkMemory {
  Matrix state, queries, values, writes;
  Matrix keys;  // replaced by the scores
  ChunkWeights weights;
  PhaseSteps steps;
};

// A thread has 4 x 4 elements of a product, and a warp 16 x 32. Shared memory serves two lanes at
// once if they ask for the same run, and their numbers differ in one of the two lowest bits.
using Result = float[4][4];

__device__ int row_run() { return warp_id() / 2 * 4 + lane_id() / 16 * 2 + lane_id() / 2 % 2; }
__device__ int column_run() { return warp_id() % 2 * 8 + lane_id() / 4 % 4 * 2 + lane_id() % 2; }

// The axis of an operand that a product sums over.
enum class Over { columns, rows };

// block[i][k], for the four lines of a run and the k-th run of the sum.
template <Over kAxis>
__device__ void load_block(Result& block, Matrix& matrix, unsigned run, unsigned k) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (kAxis == Over::columns) {
      const float4 v = matrix.run(run, i, k);
      block[i][0] = v.x, block[i][1] = v.y, block[i][2] = v.z, block[i][3] = v.w;
    } else {
      const float4 v = matrix.run(k, i, run);
      block[0][i] = v.x, block[1][i] = v.y, block[2][i] = v.z, block[3][i] = v.w;
    }
  }
}

template <class Visit>
__device__ void each_element(Result& result, Visit visit) {
#pragma unroll
  for (int i = 0; i < 16; ++i) visit(result[i / 4][i % 4], i / 4, i % 4);
}

// The operands are 0 from `depth` on.
template <Over kLeft, Over kRight>
__device__ void add_product(Result& result, Matrix& left, Matrix& right, int depth) {
  const unsigned rows = row_run(), columns = column_run(), runs = (depth + 3) / 4;
#pragma unroll 4
  for (unsigned run = 0; run < runs; ++run) {
    Result a, b;
    load_block<kLeft>(a, left, rows, run);
    load_block<kRight>(b, right, columns, run);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      each_element(result, [&](float& sum, int i, int j) { sum = fmaf(a[i][k], b[j][k], sum); });
    }
  }
}

__device__ float4 run_of(const float (&row)[4]) { return {row[0], row[1], row[2], row[3]}; }

struct Chunk {
  const Scan& s;
  const Tile& tile;
  const Feeder& feeder;
  ChunkMemory& shared;
  Size begin;
  int length;

  __device__ void run(const Buffers& buffers) const {
    const float decay = shared.weights.decay;  // the next chunk's weights may come before the end
    Result writes = {};
    for (int r = 0; r < s.R; ++r) {
      Result y = {};
      for (int source = 0; source < s.R; ++source) {
        stage(r, source);
        if (source == 0) read_state(y);
        if (r == 0) add_product<Over::rows, Over::rows>(writes, shared.writes, shared.keys, length);
        mix(y);
      }
      store_outputs(y, buffers, r);
    }
    update_state(writes, decay);
  }

 private:
  __device__ void stage(int r, int source) const {
    const auto into = [](Matrix& matrix) {
      return [&matrix](int t, float2 two) { matrix.two(t, lane_id()) = two; };
    };
    if (r > 0 || source > 0) __syncthreads();
    const Feeder::Columns queries = feeder.load_keys(s.C, s.C_bias, r);
    const Feeder::Columns keys = feeder.load_keys(s.B, s.B_bias, source);
    const Feeder::Columns values = feeder.load_values(source);
    feeder.each_key(queries, kTile, into(shared.queries));
    feeder.each_key(keys, kTile, into(shared.keys));
    feeder.each_value(values, kTile, [&](int t, float2 x) {
      const auto clamped = [](float v) {
        return fminf(fmaxf(v, -kLargest<float>), kLargest<float>);
      };
      const float weight = shared.weights.write[t];
      into(shared.values)(t, {clamped(x.x), clamped(x.y)});
      into(shared.writes)(t, {x.x * weight, x.y * weight});
    });
    __syncthreads();
  }

  __device__ void read_state(Result& y) const {
    add_product<Over::columns, Over::columns>(y, shared.queries, shared.state, tile.columns);
    each_element(y, [&](float& sum, int i, int) { sum *= shared.weights.read[4 * row_run() + i]; });
  }

  // A warp has nothing to do beyond the diagonal.
  __device__ void mix(Result& y) const {
    const int reach = min(length, warp_id() / 2 * 16 + 16);
    Result scores = {};
    if (warp_id() % 2 * 32 < reach) {
      add_product<Over::columns, Over::columns>(scores, shared.queries, shared.keys, tile.columns);
      each_element(scores, [&](float& score, int i, int j) {
        const int t = 4 * row_run() + i, u = 4 * column_run() + j;
        score = shared.weights.masked(score, score * shared.weights.earlier(t, u), t, t - u);
      });
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) shared.keys.run(row_run(), i, column_run()) = run_of(scores[i]);
    __syncthreads();
    add_product<Over::columns, Over::rows>(y, shared.keys, shared.values, reach);
  }

  __device__ void store_outputs(const Result& y, const Buffers& buffers, int r) const {
    const int t = 4 * row_run();
    float4* first = reinterpret_cast<float4*>(tile.y(s, buffers, begin + t, r)) + column_run();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (t + i < length && 4 * column_run() < tile.rows) first[i * Matrix::kRuns] = run_of(y[i]);
    }
  }

  __device__ void update_state(const Result& writes, float decay) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float4& run = shared.state.run(row_run(), i, column_run());
      run = {fmaf(run.x, decay, writes[i][0]), fmaf(run.y, decay, writes[i][1]),
             fmaf(run.z, decay, writes[i][2]), fmaf(run.w, decay, writes[i][3])};
    }
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    chunked_kernel(const __grid_constant__ AnyScan s, const __grid_constant__ Buffers buffers) {
  extern __shared__ float4 memory[];
  ChunkMemory& shared = *reinterpret_cast<ChunkMemory*>(memory);
  const Tile tile(s);
  Feeder feeder(s, tile);
  tile.open(s, shared.state);
  for (Size begin = tile.sequence.begin; begin < tile.sequence.end; begin += kChunk) {
    const int length = min(Size{kChunk}, tile.sequence.end - begin);
    if (warp_id() == 0) {
      const Size t = begin + 2 * lane_id();
      shared.weights.fill<float>(
          {weights_at(s, tile.sequence, t, tile.h), weights_at(s, tile.sequence, t + 1, tile.h)});
    }
    feeder.advance(begin, length, shared.steps);
    Chunk{s, tile, feeder, shared, begin, length}.run(buffers);
  }
  tile.close(s, buffers, shared.state, feeder.phase());
}

}  // namespace

void run_chunked(const AnyScan& s, const Buffers& buffers, Context& context) {
  launch(chunked_kernel, {Tile::count(s), kThreads, sizeof(ChunkMemory)}, context, s, buffers);
}

}  // namespace mambacheck::impl::cuda::staged
