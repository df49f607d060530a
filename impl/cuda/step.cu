// One token for a turned f32 state. A block serves one head, and its time goes into streaming that
// head's state: the state travels to shared memory while the token's operands are worked out.
#include "cuda/device/copy.cuh"
#include "cuda/device/output.cuh"
#include "cuda/scan.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kRowLanes = 8;  // threads that share a row of the state
constexpr int kRuns = 4;      // runs of four columns that a thread holds of each of its rows
constexpr int kRows = 2;
constexpr int kColumns = kRowLanes * kRuns * 4;
constexpr int kRowStep = kThreads / kRowLanes;
constexpr int kTileRows = kRowStep * kRows;
constexpr int kKeyThreads = kColumns / 2;  // one for each pair; the others take the values

// A head in shared memory. The state is [P,N], keys are [R,N], and the others [R,P].
struct Head {
  int R, P, N;
  float *state, *query, *key, *old_key, *value, *old_value, *gain, *y;

  __device__ Head(const Scan& s, void* memory)
      : R(s.R),
        P(s.P),
        N(s.N),
        state(static_cast<float*>(memory)),
        query(state + P * N),
        key(query + R * N),
        old_key(key + R * N),
        value(old_key + R * N),
        old_value(value + R * P),
        gain(old_value + R * P),
        y(gain + R * P) {}

  static Size bytes(const Scan& s) {
    return (s.P * s.N + s.R * (3 * s.N + 4 * s.P)) * sizeof(float);
  }
};

// A thread's share of kTileRows rows of the state.
struct StateTile {
  const Head& head;
  int first_row;
  float4 runs[kRows][kRuns];

  __device__ int row(int i) const { return first_row + threadIdx.x / kRowLanes + i * kRowStep; }
  __device__ static int column(int j) { return (threadIdx.x % kRowLanes + j * kRowLanes) * 4; }

  // Calls visit(run, i, p, n) for the runs within P and N.
  template <class Visit>
  __device__ void each_run(Visit visit) {
#pragma unroll
    for (int j = 0; j < kRuns; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (row(i) < head.P && column(j) < head.N) visit(runs[i][j], i, row(i), column(j));
      }
    }
  }
};

// A thread reads each incoming element before it writes the final one, which may be the same
// memory.
__device__ void prepare_pair(const Scan& s, const Token& at, int j, const Head& head) {
  const Pair pair = pair_at(s, j);
  Rotation turn = {1, 0};
  if (j < s.S) {
    const double turns = initial_turns(s, at.row, at.h, j) + token_turns(s, at.row, 0, at.h, j);
    store(to_radians(turns), s.final.angle, at.row, at.h, j);
    turn = Rotation::by(turns);
  }
  for (int r = 0; r < head.R; ++r) {
    const float2 old_key = {load(s.initial.k, at.row, at.h, r, pair.first),
                            load(s.initial.k, at.row, at.h, r, pair.second)};
    const float2 query = turn(biased_pair(s.C, s.C_bias, at, r, pair));
    const float2 key = turn(biased_pair(s.B, s.B_bias, at, r, pair));
    put(old_key, head.old_key + r * head.N, pair);
    put(query, head.query + r * head.N, pair);
    put(key, head.key + r * head.N, pair);
    store(key.x, s.final.k, at.row, at.h, r, pair.first);
    store(key.y, s.final.k, at.row, at.h, r, pair.second);
  }
}

// The values carry the taps' weights, and y starts as the skip term.
__device__ void prepare_channel(const Scan& s, const Token& at, int p, float decay,
                                const Head& head) {
  const double last = load<double>(s.x, at.row, 0, at.h, 0, p);
  const float skip = load(s.D, at.h);
  const Taps taps = taps_at(s, at.row, 0, at.h);
  for (int r = 0; r < head.R; ++r) {
    const int i = r * head.P + p;
    const float value = value_at(s, at.row, 0, at.h, r, p);
    const float old_value = incoming_value(s, at.row, at.h, r, p);
    head.gain[i] = output_gain(s, at.row, 0, at.h, r, p);
    head.value[i] = value * taps.own;
    head.old_value[i] = old_value * taps.previous * decay;
    head.y[i] = skip * value;
  }
  store(last, s.final.v, at.row, at.h, p);
}

__device__ float4 run_at(const float* memory) { return *reinterpret_cast<const float4*>(memory); }

__device__ float4 add_scaled(float4 sum, float4 run, float factor) {
  return {fmaf(run.x, factor, sum.x), fmaf(run.y, factor, sum.y), fmaf(run.z, factor, sum.z),
          fmaf(run.w, factor, sum.w)};
}

__device__ void update(StateTile& tile, float decay) {
  const Head& head = tile.head;
  tile.each_run([&](float4& run, int, int p, int n) {
    run = add_scaled({}, run_at(head.state + p * head.N + n), decay);
  });
  for (int r = 0; r < head.R; ++r) {
    tile.each_run([&](float4& run, int, int p, int n) {
      run = add_scaled(run, run_at(head.old_key + r * head.N + n), head.old_value[r * head.P + p]);
      run = add_scaled(run, run_at(head.key + r * head.N + n), head.value[r * head.P + p]);
    });
  }
}

__device__ void read_out(StateTile& tile) {
  const Head& head = tile.head;
  for (int r = 0; r < head.R; ++r) {
    float sums[kRows] = {};
    tile.each_run([&](float4& run, int i, int, int n) {
      const float4 query = run_at(head.query + r * head.N + n);
      sums[i] += run.x * query.x + run.y * query.y + run.z * query.z + run.w * query.w;
    });
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const float sum = lane_sum<kRowLanes>(sums[i]);
      if (tile.column(0) == 0 && tile.row(i) < head.P) head.y[r * head.P + tile.row(i)] += sum;
    }
  }
}

__global__ void __launch_bounds__(kThreads, 6) step_kernel(const __grid_constant__ Scan s) {
  extern __shared__ float4 memory[];
  const unsigned heads = s.H;
  const Token at(s, blockIdx.x / heads, 0, blockIdx.x % heads);
  const Head head(s, memory);

  for (StateTile tile{head, 0}; tile.first_row < head.P; tile.first_row += kTileRows) {
    tile.each_run([&](float4&, int, int p, int n) {
      start_copy<16>(head.state + p * head.N + n, address<float>(s.initial.h, at.row, at.h, p) + n,
                     present(s.initial.h));
    });
  }
  const float decay = expf(load(s.adt, at.row, 0, at.h));
  if (threadIdx.x >= kKeyThreads) {
    for (int p = threadIdx.x - kKeyThreads; p < head.P; p += kThreads - kKeyThreads) {
      prepare_channel(s, at, p, decay, head);
    }
  } else if (2 * threadIdx.x < head.N) {
    prepare_pair(s, at, threadIdx.x, head);
  }
  finish_copies();
  __syncthreads();

  for (StateTile tile{head, 0}; tile.first_row < head.P; tile.first_row += kTileRows) {
    update(tile, decay);
    if (present(s.final.h)) {
      tile.each_run([&](float4& run, int, int p, int n) {
        *reinterpret_cast<float4*>(address<float>(s.final.h, at.row, at.h, p) + n) = run;
      });
    }
    read_out(tile);
  }
  __syncthreads();
  if (threadIdx.x < kWarp) {
    write_output(
        s, at.row, 0, at.h, [&](int r, int p) { return head.y[r * head.P + p]; },
        [&](int r, int p) { return head.gain[r * head.P + p]; });
  }
}

}  // namespace

bool fits_step(const Scan& s, const Context& context) {
  return !s.dense && s.N % 4 == 0 && s.N <= kColumns &&
         Head::bytes(s) <= context.device.shared_bytes &&
         absent_or_has_runs(s.initial.h, Type::f32, 3, 4) &&
         absent_or_has_runs(s.final.h, Type::f32, 3, 4);
}

void run_step(const Scan& s, Context& context) {
  launch(step_kernel, {s.n * s.H, kThreads, Head::bytes(s)}, context, s);
}

}  // namespace mambacheck::impl::cuda
