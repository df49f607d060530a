// One token for a turned f32 state. A block serves one head, and its time goes into streaming that
// head's state, so the state's loads are issued before anything else.
#include "cuda/device/output.cuh"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kRowLanes = 8;  // threads that share a row of the state
constexpr int kRuns = 4;      // runs of four columns that a thread holds of each of its rows
constexpr int kRows = 2;
constexpr int kColumns = kRowLanes * kRuns * 4;
constexpr int kRowStep = kThreads / kRowLanes;
constexpr int kTileRows = kRowStep * kRows;

// The token's operands in shared memory: keys are [R,N], the others [R,P].
struct Operands {
  static constexpr int kPairs = kColumns / 2;

  double* turns;
  float *query, *key, *old_key, *value, *old_value, *gain, *y, *decay;

  __device__ Operands(void* memory, int keys, int values)
      : turns(static_cast<double*>(memory)),
        query(reinterpret_cast<float*>(turns + kPairs)),
        key(query + keys),
        old_key(key + keys),
        value(old_key + keys),
        old_value(value + values),
        gain(old_value + values),
        y(gain + values),
        decay(y + values) {}

  static Size bytes(const Scan& s) {
    return kPairs * sizeof(double) + (s.R * (3 * s.N + 4 * s.P) + 1) * sizeof(float);
  }
};

// A thread's share of kTileRows rows of the state.
struct StateTile {
  float4 h[kRows][kRuns];
  int first_row;

  __device__ int row(int i) const { return first_row + threadIdx.x / kRowLanes + i * kRowStep; }
  __device__ static int column(int j) { return (threadIdx.x % kRowLanes + j * kRowLanes) * 4; }

  template <class Visit>
  __device__ void each_run(int P, int N, Visit visit) {
#pragma unroll
    for (int j = 0; j < kRuns; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (row(i) < P && column(j) < N) visit(h[i][j], i, row(i), column(j));
      }
    }
  }

  __device__ void read(const Scan& s, const Token& at, int first) {
    *this = {{}, first};
    if (!present(s.initial.h)) return;
    each_run(s.P, s.N, [&](float4& run, int, int p, int n) {
      run = __ldcs(reinterpret_cast<float4*>(address<float>(s.initial.h, at.row, at.h, p) + n));
    });
  }

  __device__ void write(const Scan& s, const Token& at) {
    if (!present(s.final.h)) return;
    each_run(s.P, s.N, [&](float4& run, int, int p, int n) {
      __stcs(reinterpret_cast<float4*>(address<float>(s.final.h, at.row, at.h, p) + n), run);
    });
  }
};

__device__ void prepare_pair(const Scan& s, const Token& at, int r, int j, const Operands& to) {
  const Pair pair = pair_at(s, j);
  const float2 old_key = {load(s.initial.k, at.row, at.h, r, pair.first),
                          load(s.initial.k, at.row, at.h, r, pair.second)};
  const float2 query = biased_pair(s.C, s.C_bias, at, r, pair);
  const float2 key = biased_pair(s.B, s.B_bias, at, r, pair);
  double turns = 0;
  if (j < s.S) turns = initial_turns(s, at.row, at.h, j) + token_turns(s, at.row, 0, at.h, j);
  const Rotation turn = Rotation::by(turns);
  put(old_key, to.old_key + r * s.N, pair);
  put(turn(query), to.query + r * s.N, pair);
  put(turn(key), to.key + r * s.N, pair);
  if (r == 0 && j < s.S) to.turns[j] = turns;
}

// The values carry the taps' weights, and y starts as the skip term.
__device__ void prepare_value(const Scan& s, const Token& at, int r, int p, const Operands& to) {
  const float value = value_at(s, at.row, 0, at.h, r, p);
  const float old_value = incoming_value(s, at.row, at.h, r, p);
  const float adt = load(s.adt, at.row, 0, at.h), skip = load(s.D, at.h);
  const float gain = output_gain(s, at.row, 0, at.h, r, p);
  const Taps taps = taps_at(s, at.row, 0, at.h);
  const float decay = expf(adt);
  const int i = r * s.P + p;
  to.value[i] = value * taps.own;
  to.old_value[i] = old_value * taps.previous * decay;
  to.gain[i] = gain;
  to.y[i] = skip * value;
  if (i == 0) *to.decay = decay;
}

// Only after every read of the incoming state, which may be the same memory.
__device__ void store_taps(const Scan& s, const Token& at, const Operands& from) {
  const int i = threadIdx.x;
  if (i < s.S) store(to_radians(from.turns[i]), s.final.angle, at.row, at.h, i);
  for (int r = 0; r < s.R && i < s.N; ++r)
    store(from.key[r * s.N + i], s.final.k, at.row, at.h, r, i);
  for (int p = kThreads - 1 - i; p < s.P; p += kThreads) {
    store(load<double>(s.x, at.row, 0, at.h, 0, p), s.final.v, at.row, at.h, p);
  }
}

__device__ float4 run_at(const float* memory) { return *reinterpret_cast<const float4*>(memory); }

__device__ void add_write(float4& run, float4 key, float value) {
  run = {run.x + key.x * value, run.y + key.y * value, run.z + key.z * value,
         run.w + key.w * value};
}

__device__ void update(StateTile& tile, int R, int P, int N, const Operands& from) {
  const float decay = *from.decay;
  tile.each_run(P, N, [&](float4& run, int, int, int) {
    run = {run.x * decay, run.y * decay, run.z * decay, run.w * decay};
  });
  for (int r = 0; r < R; ++r) {
    tile.each_run(P, N, [&](float4& run, int, int p, int n) {
      add_write(run, run_at(from.old_key + r * N + n), from.old_value[r * P + p]);
      add_write(run, run_at(from.key + r * N + n), from.value[r * P + p]);
    });
  }
}

__device__ void read_out(StateTile& tile, int R, int P, int N, const Operands& operands) {
  for (int r = 0; r < R; ++r) {
    float sums[kRows] = {};
    tile.each_run(P, N, [&](float4& run, int i, int, int n) {
      const float4 query = run_at(operands.query + r * N + n);
      sums[i] += run.x * query.x + run.y * query.y + run.z * query.z + run.w * query.w;
    });
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float sum = lane_sum<kRowLanes>(sums[i]);
      if (threadIdx.x % kRowLanes == 0 && tile.row(i) < P) operands.y[r * P + tile.row(i)] += sum;
    }
  }
}

__global__ void __launch_bounds__(kThreads, 3) step_kernel(const __grid_constant__ Scan s) {
  extern __shared__ float4 memory[];
  const int R = s.R, P = s.P, N = s.N;
  const unsigned heads = s.H;
  const Token at(s, blockIdx.x / heads, 0, blockIdx.x % heads);
  const Operands operands(memory, R * N, R * P);

  StateTile tile;
  tile.read(s, at, 0);
  // Keys start from the first warp and values from the last, so that their loads overlap.
  for (int i = threadIdx.x; i < R * N / 2; i += kThreads) {
    prepare_pair(s, at, i / (N / 2), i % (N / 2), operands);
  }
  for (int i = kThreads - 1 - threadIdx.x; i < R * P; i += kThreads) {
    prepare_value(s, at, i / P, i % P, operands);
  }
  __syncthreads();
  while (true) {
    update(tile, R, P, N, operands);
    tile.write(s, at);
    read_out(tile, R, P, N, operands);
    if (tile.first_row + kTileRows >= P) break;
    tile.read(s, at, tile.first_row + kTileRows);
  }
  __syncthreads();
  store_taps(s, at, operands);
  if (threadIdx.x / kWarp == kThreads / kWarp / 2) {
    write_output(
        s, at.row, 0, at.h, [&](Size r, Size p) { return operands.y[r * P + p]; },
        [&](Size r, Size p) { return operands.gain[r * P + p]; });
  }
}

}  // namespace

bool fits_step(const Scan& s) {
  return !s.dense && s.N % 4 == 0 && s.N <= kColumns && Operands::bytes(s) <= kDefaultSharedBytes &&
         absent_or_has_runs(s.initial.h, Type::f32, 3, 4) &&
         absent_or_has_runs(s.final.h, Type::f32, 3, 4);
}

void run_step(const Scan& s, Context& context) {
  launch(step_kernel, {s.n * s.H, kThreads, Operands::bytes(s)}, context, s);
}

}  // namespace mambacheck::impl::cuda
