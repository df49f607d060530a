// The warpgroup that prepares each chunk: it fetches the operands, biases and turns the queries and
// keys in place, and works out the weights. A thread owns one run of four rows in each tile.
// Mamba-2's queries and keys are used as they come.
#pragma once

#include "cuda/fused/mover.cuh"
#include "cuda/fused/phases.cuh"
#include "cuda/fused/weigher.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Turner {
 public:
  __device__ Turner(const Job& job, const Work& work, Shared<V>& shared)
      : s_(job.scan),
        work_(work),
        shared_(shared),
        sums_(job, work, shared),
        weigher_(job.scan, work),
        mover_(job.scan, work, shared) {
    const Size group = Token(s_, 0, 0, work.h).group;
    const int channel = V::channel(own_run() * kRun, s_.N);
    queries_ = work.column<const T>(s_.C, group, 0, channel);
    keys_ = work.column<const T>(s_.B, group, 0, channel);
  }

  __device__ void run_segment() {
    const int chunks = work_.chunks(V::kTokens);
    Angles angles;
    if (warp_ < 2) weigher_.prefetch(warp_);
    if constexpr (!V::kMamba2) {
      angles = sums_.load_angles(0, 0);
      load_biases();
      sums_.open();
      sync_turners();
    }
    for (int chunk = 0; chunk < chunks; ++chunk) prepare(chunk, angles);
    if (chunks > 0) swap_stages();
    store_outputs(chunks - 2);
    if constexpr (!V::kMamba2) sums_.close(chunks);
    swap_stages();
    store_outputs(chunks - 1);
  }

 private:
  using T = typename V::T;
  using Angles = typename PhaseSums<V>::Angles;
  using Phases = typename PhaseSums<V>::Phases;

  __device__ static int token(int i) { return PhaseSums<V>::first_token() + i / V::kRanks; }
  __device__ static int rank(int i) { return i % V::kRanks; }
  __device__ static int row(int i) { return rank(i) * V::kTokens + token(i); }

  __device__ void load_biases() {
    const int column = group_thread(), channel = V::channel(column, s_.N);
    if (column >= V::kKeyTiles * kTile) return;
#pragma unroll
    for (int r = 0; r < V::kRanks; ++r) {
      const bool valid = r < s_.R && column < s_.N;
      const auto bias = [&](const View& view) {
        const float value = load(view, work_.h, valid ? r : 0, valid ? channel : 0);
        return valid ? value : 0;
      };
      shared_.query_bias[r][column / kTile].at(column % kTile) = bias(s_.C_bias);
      shared_.key_bias[r][column / kTile].at(column % kTile) = bias(s_.B_bias);
    }
  }

  __device__ void start_copies(Tile* tiles, const View& view, Column<const T> column,
                               int chunk) const {
    const int N = s_.N;
    const T* first = column.at(view, chunk * V::kTokens + token(0));
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const bool has_row = chunk * V::kTokens + token(i) < work_.length &&
                           rank(i) < (V::kMimo ? static_cast<int>(s_.R) : 1);
      const T* source = advanced(first, i, view.stride[V::kMimo ? 3 : 1]);
#pragma unroll
      for (int tile = 0; tile < V::kKeyTiles; ++tile) {
        uint4& to = tiles[tile].at(row(i), own_run());
        const bool valid = has_row && tile * kTile + own_run() * kRun < N;
        if constexpr (V::kMimo) {
          start_copy<8>(&to.x, source + tile * kTile / 2, valid);
          start_copy<8>(&to.z, source + tile * kTile / 2 + N / 2, valid);
        } else {
          start_copy<16>(&to, source + tile * kTile, valid);
        }
      }
    }
  }

  template <bool kTurned>
  __device__ static uint4 prepared(uint4 raw, RunBias bias, const Rotation (&turn)[kPairs]) {
    const auto add = [](unsigned two, float x, float y) {
      const float2 v = unpack<T>(two);
      return float2{v.x + x, v.y + y};
    };
    float2 v[kPairs] = {add(raw.x, bias.low.x, bias.low.y), add(raw.y, bias.low.z, bias.low.w),
                        add(raw.z, bias.high.x, bias.high.y), add(raw.w, bias.high.z, bias.high.w)};
    if constexpr (kTurned && V::kMimo) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const float2 even = turn[2 * j]({v[j].x, v[j + 2].x});
        const float2 odd = turn[2 * j + 1]({v[j].y, v[j + 2].y});
        v[j] = {even.x, odd.x}, v[j + 2] = {even.y, odd.y};
      }
    } else if constexpr (kTurned) {
#pragma unroll
      for (int j = 0; j < kPairs; ++j) v[j] = turn[j](v[j]);
    }
    return {pack<T>(v[0]), pack<T>(v[1]), pack<T>(v[2]), pack<T>(v[3])};
  }

  template <bool kTurned>
  __device__ void prepare_tile(const Phases& phases, int stage, int tile) {
    Tile &queries = shared_.queries[stage][tile], &keys = shared_.keys[stage][tile];
    const int run = own_run();
    Rotation turn[kPairs];
    RunBias query_bias, key_bias;
    uint4 query = queries.at(row(0), run), key = keys.at(row(0), run);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      if (V::kMimo || i == 0) {
        query_bias = shared_.query_bias[rank(i)][tile].run(run);
        key_bias = shared_.key_bias[rank(i)][tile].run(run);
      }
      if (kTurned && rank(i) == 0) {
#pragma unroll
        for (int j = 0; j < kPairs; ++j) turn[j] = rotation_by(phases[i / V::kRanks][j]);
      }
      // The next row is read before this one is written, which the compiler cannot arrange.
      const uint4 raw_query = query, raw_key = key;
      if (i + 1 < kOwnRows) query = queries.at(row(i + 1), run), key = keys.at(row(i + 1), run);
      if (V::kOutputs) queries.at(row(i), run) = prepared<kTurned>(raw_query, query_bias, turn);
      keys.at(row(i), run) = prepared<kTurned>(raw_key, key_bias, turn);
    }
  }

  __device__ void store_outputs(int chunk) {
    if (V::kOutputs && chunk >= 0) mover_.store_outputs(chunk);
  }

  __device__ void prepare(int chunk, Angles& angles) {
    const int stage = chunk % kStages;
    const bool weighs = warp_ == chunk % (kGroup / kWarp);
    typename Weigher<V>::Scalars scalars = {};
    if (weighs) scalars = weigher_.load(chunk);
    if (chunk > 0) swap_stages();
    store_outputs(chunk - kStages);
    if (V::kOutputs) start_copies(shared_.queries[stage], s_.C, queries_, chunk);
    start_copies(shared_.keys[stage], s_.B, keys_, chunk);
    mover_.start_copies(chunk);
    if (weighs) {
      weigher_.weigh(scalars, shared_.weights[stage]);
      weigher_.prefetch(chunk + 2);
    }
    if constexpr (V::kMamba2) {
      finish_copies();
    } else {
      turn(chunk, angles);
    }
    V::Engine::publish();
  }

  // The phases are summed while the copies are on their way. The next angles are loaded as soon as
  // there are registers for them.
  __device__ void turn(int chunk, Angles& angles) {
    const int stage = chunk % kStages;
    const int turned = V::kKeyTiles > 1 && sums_.turns(1) ? 2 : 1;
#pragma unroll 1
    for (int tile = 0; tile < turned; ++tile) {
      Phases phases;
      sums_.sum(phases, angles, chunk, tile);
      finish_copies();
      prepare_tile<true>(phases, stage, tile);
      const bool last = tile + 1 == turned;
      angles = sums_.load_angles(last ? chunk + 1 : chunk, last ? 0 : 1);
    }
    if (turned < V::kKeyTiles) prepare_tile<false>({}, stage, V::kKeyTiles - 1);
  }

  const Scan& s_;
  const Work& work_;
  Shared<V>& shared_;
  PhaseSums<V> sums_;
  const Weigher<V> weigher_;
  Mover<V> mover_;
  const int warp_ = uniform(group_warp());
  Column<const T> queries_, keys_;
};

}  // namespace mambacheck::impl::cuda::fused
