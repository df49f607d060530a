// What the two halves of a block share: its shape, its memory, its barriers and its work.
#pragma once

#include "cuda/device/barrier.cuh"
#include "cuda/device/chunk.cuh"
#include "cuda/fused/tile.cuh"

namespace mambacheck::impl::cuda::fused {

enum class Form { mamba2, siso, mimo };

// A tile's rows are 64 tokens, or in MIMO 16 tokens of one rank after another.
template <class Engine_, class T_, int kKeyTiles_, Form kForm, Pass kPass>
struct Variant {
  using Engine = Engine_;
  using T = T_;
  static constexpr int kKeyTiles = kKeyTiles_;  // that cover N
  static constexpr bool kMimo = kForm == Form::mimo;
  static constexpr bool kMamba2 = kForm == Form::mamba2;  // neither biases nor phases
  static constexpr bool kOutputs = kPass == Pass::outputs;
  static constexpr int kRanks = kMimo ? kMimoRank : 1;
  static constexpr int kTokens = kTile / kRanks;
  static constexpr int kTokenBlocks = kTokens / 16;

  // The channel of N in a column of the key tiles. Each run of columns holds four whole pairs.
  __device__ static int channel(int column, int N) {
    if constexpr (!kMimo) return column;
    return column / kRun * 4 + column % 4 + (column % kRun < 4 ? 0 : N / 2);
  }
};

constexpr int kStages = 2;

struct RunBias {
  float4 low, high;
};

// The biases of a tile's columns. The halves of a run lie apart, to avoid bank conflicts.
struct BiasRow {
  float4 halves[2][kRuns];

  __device__ RunBias run(int i) const { return {halves[0][i], halves[1][i]}; }
  __device__ float& at(int column) {
    return reinterpret_cast<float*>(&halves[column / 4 % 2][column / kRun])[column % 4];
  }
};

template <class V>
struct Shared {
  Tile queries[kStages][V::kKeyTiles], keys[kStages][V::kKeyTiles];
  Rows<V::kTokens> values[kStages];
  Rows<V::kTokens> gates[kStages];  // replaced in place by the outputs
  Tile scores;
  ChunkWeights weights[kStages];
  // For each run of pairs: the phase at the chunk's start, and what each warp but the last adds.
  uint4 phase_steps[kStages][V::kKeyTiles][kGroup / kWarp][kRuns];
  BiasRow query_bias[V::kRanks][V::kKeyTiles], key_bias[V::kRanks][V::kKeyTiles];
  float3 mimo[V::kRanks][V::kMimo ? kTile : 1];  // the factors of x, z and out
  alignas(8) float own_scores[kTile];            // Mamba-2 keeps the diagonal unrounded
};

__device__ __forceinline__ void sync_turners() { meet<1, kGroup>(); }
__device__ __forceinline__ void sync_mixers() { meet<2, kGroup>(); }

// The turners have filled one stage and the mixers are done with the other. Each calls it once for
// every chunk, and once more at the end.
__device__ __forceinline__ void swap_stages() { meet_across_jobs<2 * kGroup>(); }

// pointer + count * stride in one instruction, for a stride that the host has found to be small.
template <class Element>
__device__ __forceinline__ Element* advanced(Element* pointer, int count, Size stride) {
  const int bytes = static_cast<int>(stride) * static_cast<int>(sizeof(Element));
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(count), "r"(bytes));
  return pointer;
}

// One column of a tensor, along a segment's tokens.
template <class Element>
struct Column {
  Element* first;

  __device__ Element* at(const View& view, int t) const {
    return advanced(first, t, view.stride[1]);
  }
};

struct Work {
  Piece segment;
  int h, first_p, length;

  __device__ Work(const Job& job, Pass pass) {
    const unsigned tiles = ceil_div(job.scan.P, kTile), heads = job.scan.H;
    const unsigned block = pass == Pass::outputs ? job.mirrored(blockIdx.x) : blockIdx.x;
    first_p = block % tiles * kTile;
    h = block / tiles % heads;
    const Size index = block / tiles / heads;
    segment =
        pass == Pass::outputs ? job.segment_at(index) : job.segments.before_link(job.scan, index);
    length = segment.end - segment.begin;
  }

  __device__ int chunks(int tokens) const { return (length + tokens - 1) / tokens; }
  __device__ bool whole_sequence() const { return segment.first() && segment.last(); }

  __device__ Size summary(const Job& job) const {
    return job.summary_index(segment.sequence, segment.position, h);
  }
  __device__ Size opening(const Job& job) const {
    return job.opening_index(segment.sequence, segment.position, h);
  }

  template <class Element, class... Indices>
  __device__ Column<Element> column(const View& view, Indices... indices) const {
    return {address<Element>(view, segment.sequence.row, segment.begin, indices...)};
  }
};

}  // namespace mambacheck::impl::cuda::fused
