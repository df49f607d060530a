// The state of a block, which stays in the mixers' accumulators: 64 rows of P by all of N.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

// The row of the tile in register i of a Result.
__device__ __forceinline__ int result_row(int i) { return group_warp() * 16 + fragment_row(i); }

template <class V>
struct BlockState {
  Result tiles[V::kKeyTiles] = {};
  float unit = 1;   // the state is `tiles` times this
  float decay = 1;  // since the segment's start

  // `staging` is free shared memory.
  __device__ void open(const Job& job, const Work& work, Tile& staging) {
    const Scan& s = job.scan;
    if (!work.whole_sequence()) {
      read(s, work, job.openings.state + work.opening(job) * s.P * s.N, s.N);
    } else if (present(s.initial.h)) {
      const View& h = s.initial.h;
      read(s, work, address<float>(h, work.segment.sequence.index, work.h), h.stride[2]);
      if (!V::kMamba2 && work.length > 0)
        add_incoming_write(s, work, reinterpret_cast<float*>(&staging));
    }
  }

  __device__ void close(const Job& job, const Work& work) {
    const Scan& s = job.scan;
    if constexpr (!V::kOutputs) {
      write(s, work, job.summaries.state + work.summary(job) * s.P * s.N, s.N);
      if (work.first_p == 0 && group_thread() == 0) job.decays[work.summary(job)] = decay;
    } else if (work.segment.last() && present(s.final.h)) {
      const View& h = s.final.h;
      write(s, work, address<float>(h, work.segment.sequence.index, work.h), h.stride[2]);
    }
  }

  // Decays by a chunk, and changes to the unit of that chunk's writes.
  __device__ void advance(const ChunkWeights& weights) {
    float factor = weights.decay;
    decay *= factor;
    if constexpr (kIsHalf<typename V::T>) {
      factor *= unit * reciprocal(weights.unit);
      unit = weights.unit;
    }
#pragma unroll
    for (Result& tile : tiles) {
#pragma unroll
      for (float& element : tile) element *= factor;
    }
  }

  __device__ void round_block(Block& block, int tile, int column) const {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float* two = tiles[tile] + 8 * column + 2 * j;
      block[j] = pack<typename V::T>({two[0] * unit, two[1] * unit});
    }
  }

 private:
  // Calls visit(two elements, i, column) for every pair of neighbours.
  template <class Visit>
  __device__ void each_two(Visit visit) {
#pragma unroll
    for (int tile = 0; tile < V::kKeyTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < kBlocks * 8; i += 2)
        visit(tiles[tile] + i, i, tile * kTile + fragment_column(i));
    }
  }

  // The same for those within P and N, with their place in a head's state in memory.
  template <class Visit>
  __device__ void each_stored(const Scan& s, const Work& work, float* head, Size pitch,
                              Visit visit) {
    const int N = s.N;
    each_two([&](float* two, int i, int column) {
      const Size p = work.first_p + result_row(i);
      float* place = head + p * pitch + V::channel(column, N);
      if (p < s.P && column < N) visit(two, reinterpret_cast<float2*>(place));
    });
  }

  __device__ void read(const Scan& s, const Work& work, float* head, Size pitch) {
    each_stored(s, work, head, pitch, [](float* two, float2* place) {
      const float2 stored = *place;
      two[0] = stored.x, two[1] = stored.y;
    });
  }

  __device__ void write(const Scan& s, const Work& work, float* head, Size pitch) {
    each_stored(s, work, head, pitch, [&](float* two, float2* place) {
      *place = {two[0] * unit, two[1] * unit};
    });
  }

  __device__ void add_incoming_write(const Scan& s, const Work& work, float* key) {
    const Size sequence = work.segment.sequence.index;
    const int column = group_thread();
    for (int r = 0; r < s.R; ++r) {
      const auto value = [&](int i) {
        return incoming_value(s, sequence, work.h, r,
                              min(Size{work.first_p + result_row(i)}, s.P - 1));
      };
      const float upper = value(0), lower = value(2);
      const float channel =
          load(s.initial.k, sequence, work.h, r, column < s.N ? V::channel(column, s.N) : 0);
      key[column] =
          (column < s.N ? channel : 0) * incoming_weight(s, work.segment.sequence, work.h);
      sync_mixers();
      each_two([&](float* two, int i, int first) {
        two[0] += key[first] * (i % 4 == 0 ? upper : lower);
        two[1] += key[first + 1] * (i % 4 == 0 ? upper : lower);
      });
      sync_mixers();
    }
  }
};

}  // namespace mambacheck::impl::cuda::fused
