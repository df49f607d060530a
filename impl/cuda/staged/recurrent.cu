// The recurrence token by token, with the state in registers.
#include "cuda/staged/feeder.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

struct alignas(16) StepWeights {
  float decay, own, total;
};

// A batch of tokens, with one rank's rows after another's.
struct BatchMemory {
  Matrix state, queries, keys, values;
  StepWeights weights[kTile];
  PhaseSteps steps;
};

// A thread has two runs of two rows. Neighbouring lanes have the same columns, so that shared
// memory serves them at once.
__device__ int row_pair() { return warp_id() * 4 + lane_id() / 16 * 2 + lane_id() % 2; }
__device__ int own_run(int i) { return lane_id() / 2 % 8 + 8 * i; }

class Recurrence {
 public:
  __device__ explicit Recurrence(BatchMemory& shared) : shared_(shared) {
    each_run([&](float4& run, float4&, int p, int i) { run = stored(p, i); });
  }

  __device__ void close() {
    each_run([&](float4& run, float4&, int p, int i) { stored(p, i) = run; });
  }

  __device__ void decay(float factor) {
    each_run([&](float4& carried, float4& h, int, int) {
      h = carried = {carried.x * factor, carried.y * factor, carried.z * factor,
                     carried.w * factor};
    });
  }

  __device__ void write(int row, const StepWeights& weights) {
    const float2 x = shared_.values.two(row, row_pair());
    each_run([&](float4& carried, float4& h, int p, int i) {
      const float4 key = shared_.keys.run(row, own_run(i));
      add(h, weights.own * (p == 0 ? x.x : x.y), key);
      add(carried, weights.total * (p == 0 ? x.x : x.y), key);
    });
  }

  // The output in the row output_row().
  __device__ float read(int row) {
    float sums[2] = {};
    each_run([&](float4&, float4& h, int p, int i) {
      const float4 q = shared_.queries.run(row, own_run(i));
      sums[p] = fmaf(q.w, h.w, fmaf(q.z, h.z, fmaf(q.y, h.y, fmaf(q.x, h.x, sums[p]))));
    });
    const bool second = output_row() % 2 == 1;
    float sum =
        (second ? sums[1] : sums[0]) + __shfl_xor_sync(kAllLanes, second ? sums[0] : sums[1], 2);
    sum += __shfl_xor_sync(kAllLanes, sum, 4);
    return sum + __shfl_xor_sync(kAllLanes, sum, 8);
  }

  __device__ static int output_row() { return 2 * row_pair() + own_run(0) % 2; }

 private:
  __device__ static void add(float4& to, float factor, float4 v) {
    to = {fmaf(factor, v.x, to.x), fmaf(factor, v.y, to.y), fmaf(factor, v.z, to.z),
          fmaf(factor, v.w, to.w)};
  }

  template <class Visit>
  __device__ void each_run(Visit visit) {
#pragma unroll
    for (int i = 0; i < 4; ++i) visit(carried_[i % 2][i / 2], h_[i % 2][i / 2], i % 2, i / 2);
  }

  __device__ float4& stored(int p, int i) {
    return shared_.state.run(2 * row_pair() + p, own_run(i));
  }

  BatchMemory& shared_;
  float4 carried_[2][2], h_[2][2] = {};  // the former is U
};

struct Batch {
  const Scan& s;
  const Buffers& buffers;
  const Tile& tile;
  const Feeder& feeder;
  BatchMemory& shared;
  Size begin;
  int length;

  // If the ranks of a single token do not fit, they come in parts: once to write, and once to read.
  __device__ void run(Recurrence& recurrence) const {
    const int parts = tiles(s.R), passes = parts == 1 ? 1 : 2 * parts;
    const bool stores = own_run(0) < 2 && Recurrence::output_row() < tile.rows;
    for (int pass = 0; pass < passes; ++pass) {
      const int first = pass % parts * kTile, ranks = min(Size{kTile}, s.R - first);
      stage(first, ranks);
      if (s.R == 1) {
        float* y = tile.y(s, buffers, begin, 0) + Recurrence::output_row();
#pragma unroll 4
        for (int t = 0; t < length; ++t, y += kTile) {
          const StepWeights weights = shared.weights[t];
          recurrence.decay(weights.decay);
          recurrence.write(t, weights);
          const float sum = recurrence.read(t);
          if (stores) *y = sum;
        }
      } else {
        for (int t = 0; t < length; ++t) {
          const StepWeights weights = shared.weights[t];
          if (pass == 0) recurrence.decay(weights.decay);
          for (int r = 0; r < ranks && pass < parts; ++r) recurrence.write(r * length + t, weights);
          for (int r = 0; r < ranks && pass >= passes - parts; ++r) {
            const float sum = recurrence.read(r * length + t);
            if (stores) tile.y(s, buffers, begin + t, first + r)[Recurrence::output_row()] = sum;
          }
        }
      }
      __syncthreads();
    }
  }

 private:
  __device__ void stage(int first, int ranks) const {
    for (int r = 0; r < ranks && warp_id() * kStrip < length; ++r) {
      const auto into = [&](Matrix& matrix) {
        return [&](int t, float2 two) { matrix.two(r * length + t, lane_id()) = two; };
      };
      const Feeder::Columns queries = feeder.load_keys(s.C, s.C_bias, first + r);
      const Feeder::Columns keys = feeder.load_keys(s.B, s.B_bias, first + r);
      const Feeder::Columns values = feeder.load_values(first + r);
      feeder.each_key(queries, length, into(shared.queries));
      feeder.each_key(keys, length, into(shared.keys));
      feeder.each_value(values, length, into(shared.values));
    }
    __syncthreads();
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    recurrent_kernel(const __grid_constant__ AnyScan s, const __grid_constant__ Buffers buffers) {
  extern __shared__ float4 memory[];
  BatchMemory& shared = *reinterpret_cast<BatchMemory*>(memory);
  const Tile tile(s);
  Feeder feeder(s, tile);
  tile.open(s, shared.state);
  Recurrence recurrence(shared);
  const int most = max(Size{1}, kTile / s.R);
  for (Size begin = tile.sequence.begin; begin < tile.sequence.end; begin += most) {
    const int length = min(Size{most}, tile.sequence.end - begin), t = threadIdx.x;
    if (t < length) {
      const TokenWeights weights = weights_at(s, tile.sequence, begin + t, tile.h);
      shared.weights[t] = {expf(weights.adt), weights.own, weights.total};
    }
    feeder.advance(begin, length, shared.steps);
    Batch{s, buffers, tile, feeder, shared, begin, length}.run(recurrence);
  }
  recurrence.close();
  tile.close(s, buffers, shared.state, feeder.phase());
}

}  // namespace

void run_recurrent(const AnyScan& s, const Buffers& buffers, Context& context) {
  launch(recurrent_kernel, {Tile::count(s), kThreads, sizeof(BatchMemory)}, context, s, buffers);
}

}  // namespace mambacheck::impl::cuda::staged
