// The warpgroup that prepares each chunk: it biases and turns the queries and keys in place, and
// works out the weights. A thread owns one run of four rows in each tile.
#pragma once

#include "cuda/fused/phases.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Turner {
 public:
  __device__ Turner(const Job& job, const Work& work, Shared<V>& shared)
      : s_(job.scan), work_(work), shared_(shared), sums_(job, work, shared) {
    const Size group = Token(s_, 0, 0, work.h).group;
    const int channel = V::channel(own_run() * kRun, s_.N);
    queries_ = work.column<const T>(s_.C, group, 0, channel);
    keys_ = work.column<const T>(s_.B, group, 0, channel);
    dt_ = work.column<const float>(s_.dt, work.h);
    adt_ = work.column<const float>(s_.adt, work.h);
    logits_ = work.column<const T>(s_.lam, work.h);
    reach_ = work.length + (work.segment.last() ? 0 : 1);
  }

  __device__ void run_segment() {
    const int chunks = work_.chunks(V::kTokens);
    Angles angles = sums_.load_angles(0, 0);
    load_biases();
    sums_.open();
    Barrier::turners().wait();
    for (int chunk = 0; chunk < chunks; ++chunk) {
      prepare(chunk, angles);
      angles = sums_.load_angles(chunk + 1, 0);
    }
    sums_.close(chunks);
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
      shared_.query_bias[r][column] = bias(s_.C_bias);
      shared_.key_bias[r][column] = bias(s_.B_bias);
    }
  }

  // Of a lane's two tokens, and the one after them.
  struct Scalars {
    float dt[3], adt[2];
    T logit[3];
  };

  __device__ Scalars load_scalars(int chunk) const {
    Scalars scalars;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int t = chunk * V::kTokens + 2 * lane_id() + i;
      const bool valid = 2 * lane_id() < V::kTokens && t < reach_;
      scalars.dt[i] = valid ? __ldg(dt_.at(s_.dt, t)) : 0;
      scalars.logit[i] = valid ? __ldg(logits_.at(s_.lam, t)) : T{};
      if (i < 2) scalars.adt[i] = valid ? __ldg(adt_.at(s_.adt, t)) : 0;
    }
    return scalars;
  }

  __device__ static void weigh(const Scalars& scalars, ChunkWeights& weights) {
    TokenWeights tokens[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float own = Taps::from_logit(scalars.logit[i], scalars.dt[i]).own;
      const float next = Taps::from_logit(scalars.logit[i + 1], scalars.dt[i + 1]).previous;
      tokens[i] = {scalars.adt[i], own, own + next};
    }
    weights.fill<T>(tokens);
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

  struct Bias {
    float4 low, high;
  };

  template <bool kTurned>
  __device__ static uint4 prepared(uint4 raw, Bias bias, const Rotation (&turn)[kPairs]) {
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
    const auto bias_at = [&](const float* bias) {
      const float4* first = reinterpret_cast<const float4*>(bias + tile * kTile + run * kRun);
      return Bias{first[0], first[1]};
    };
    Rotation turn[kPairs];
    Bias query_bias, key_bias;
    uint4 query = queries.at(row(0), run), key = keys.at(row(0), run);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      if (V::kMimo || i == 0) {
        query_bias = bias_at(shared_.query_bias[rank(i)]);
        key_bias = bias_at(shared_.key_bias[rank(i)]);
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

  // The phases are summed while the copies and the scalars are on their way.
  __device__ void prepare(int chunk, const Angles& angles) {
    const int stage = chunk % kStages;
    const bool weighs = warp_ == chunk % (kGroup / kWarp);
    Scalars scalars;
    if (weighs) scalars = load_scalars(chunk);
    if (chunk >= kStages) Barrier::drained(stage).wait();
    if (V::kOutputs) start_copies(shared_.queries[stage], s_.C, queries_, chunk);
    start_copies(shared_.keys[stage], s_.B, keys_, chunk);

    Phases phases;
    sums_.sum(phases, angles, chunk, 0);
    if (weighs) weigh(scalars, shared_.weights[stage]);
    finish_copies();
    prepare_tile<true>(phases, stage, 0);
    if constexpr (V::kKeyTiles > 1) {
      if (sums_.turns(1)) {
        sums_.sum(phases, sums_.load_angles(chunk, 1), chunk, 1);
        prepare_tile<true>(phases, stage, 1);
      } else {
        prepare_tile<false>(phases, stage, 1);
      }
    }
    V::Engine::publish();
    Barrier::filled(stage).arrive();
  }

  const Scan& s_;
  const Work& work_;
  Shared<V>& shared_;
  PhaseSums<V> sums_;
  Column<const T> queries_, keys_, logits_;
  Column<const float> dt_, adt_;
  int reach_;  // tokens that may be read: a token's weight depends on the next one
  const int warp_ = uniform(group_warp());
};

}  // namespace mambacheck::impl::cuda::fused
