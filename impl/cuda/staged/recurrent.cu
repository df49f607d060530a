// The recurrence token by token, with the state in registers.
#include "cuda/staged/stages.cuh"

namespace mambacheck::impl::cuda::staged {
namespace {

constexpr int kRowLanes = 4;  // threads that share a row of the tile
constexpr int kThreads = kTile * kRowLanes;
constexpr int kHeld = kTile / kRowLanes;

__device__ int own_row() { return threadIdx.x / kRowLanes; }

// In runs of four, for wide loads.
__device__ int own_column(int i) {
  return (i / 4 * kRowLanes + threadIdx.x % kRowLanes) * 4 + i % 4;
}

// Hands out an operand's rows in the order of token and rank, through shared memory.
class RowStream {
 public:
  static constexpr int kBatch = 32;
  struct alignas(16) Row {
    float channels[kTile];
  };

  __device__ RowStream(const Scan& s, const Sequence& sequence, Row* batch)
      : ranks_(s.R), end_(sequence.end), batch_(batch) {}

  // The row (t, r), which must follow the last one. element(t, r, channel) reads device memory.
  template <class Element>
  __device__ const Row& next(Size t, unsigned r, Element element) {
    if (position_ == kBatch) {
      __syncthreads();
      const int channel = threadIdx.x % kTile;
#pragma unroll
      for (int i = 0; i < kBatch; i += kThreads / kTile) {
        const unsigned row = i + threadIdx.x / kTile, ahead = r + row;
        batch_[row].channels[channel] =
            element(min(t + ahead / ranks_, end_ - 1), ahead % ranks_, channel);
      }
      __syncthreads();
      position_ = 0;
    }
    return batch_[position_++];
  }

 private:
  unsigned ranks_;
  Size end_;
  Row* batch_;
  int position_ = kBatch;
};

struct Recurrence {
  const Scan& s;
  const Buffers& buffers;
  const Tile& tile;
  RowStream queries, keys, values;
  float state[kHeld];

  __device__ auto key_reader(const float* buffer) const {
    return [this, buffer](Size t, Size r, int n) {
      return n < tile.columns ? __ldg(tile.keys(s, buffer, t, r) + n) : 0.f;
    };
  }

  __device__ void advance(Size t, TokenWeights weights) {
    const auto value_reader = [this](Size u, Size r, int p) { return tile.value(s, u, r, p); };
    float write[kHeld] = {};
    for (int r = 0; r < s.R; ++r) {
      const float value = values.next(t, r, value_reader).channels[own_row()];
      const RowStream::Row& key = keys.next(t, r, key_reader(buffers.keys));
#pragma unroll
      for (int i = 0; i < kHeld; ++i) write[i] += key.channels[own_column(i)] * value;
    }
    const float decay = expf(weights.adt);
    float h[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      h[i] = fmaf(decay, state[i], weights.own * write[i]);
      state[i] = fmaf(decay, state[i], weights.total * write[i]);
    }
    for (int r = 0; r < s.R; ++r) {
      const RowStream::Row& query = queries.next(t, r, key_reader(buffers.queries));
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kHeld; ++i) sum += query.channels[own_column(i)] * h[i];
      sum = lane_sum<kRowLanes>(sum);
      if (own_column(0) == 0 && own_row() < tile.rows) tile.y(s, buffers, t, r)[own_row()] = sum;
    }
  }
};

__global__ void __launch_bounds__(kThreads, 2)
    recurrent_kernel(const __grid_constant__ AnyScan s, const __grid_constant__ Buffers buffers) {
  __shared__ float opening[kTile][kTile + 1];
  __shared__ TokenWeights weights[kThreads];
  __shared__ RowStream::Row batches[3][RowStream::kBatch];
  const Tile tile(s);
  const Sequence& sequence = tile.sequence;
  Recurrence recurrence{s,
                        buffers,
                        tile,
                        {s, sequence, batches[0]},
                        {s, sequence, batches[1]},
                        {s, sequence, batches[2]}};
  tile.open(s, opening);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) recurrence.state[i] = opening[own_row()][own_column(i)];

  for (Size begin = sequence.begin; begin < sequence.end; begin += kThreads) {
    weights[threadIdx.x] = weights_at(s, sequence, begin + threadIdx.x, tile.h);
    __syncthreads();
    const int count = min(Size{kThreads}, sequence.end - begin);
    for (int t = 0; t < count; ++t) recurrence.advance(begin + t, weights[t]);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kHeld; ++i)
    tile.close(s, buffers, own_row(), own_column(i), recurrence.state[i]);
}

}  // namespace

void run_recurrent(const AnyScan& s, const Buffers& buffers, Context& context) {
  launch(recurrent_kernel, {Tile::count(s), kThreads}, context, s, buffers);
}

}  // namespace mambacheck::impl::cuda::staged
