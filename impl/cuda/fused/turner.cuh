// The warpgroup that prepares each chunk: it sums the phase, biases and turns the queries and keys
// in place, and works out the weights. A thread owns one run of four rows in each tile.
#pragma once

#include "cuda/fused/block.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Turner {
 public:
  __device__ Turner(const Job& job, const Work& work, Shared<V>& shared)
      : job_(job), s_(job.scan), work_(work), shared_(shared) {
    const Token first(s_, 0, 0, work.h);
    const int channel = V::channel(has_channels(0) ? run() * kRun : 0, s_.N);
    queries_ = work.column<const T>(s_.C, first.group, 0, channel);
    keys_ = work.column<const T>(s_.B, first.group, 0, channel);
    angles_ = work.column<const T>(s_.angle, work.h, first_pair(0));
    dt_ = work.column<const float>(s_.dt, work.h);
    adt_ = work.column<const float>(s_.adt, work.h);
    logits_ = work.column<const T>(s_.lam, work.h);
    reach_ = work.length + (work.segment.last() ? 0 : 1);
  }

  __device__ void run_segment() {
    prefetch(0);
    open();
    for (int chunk = 0; chunk * V::kTokens < work_.length; ++chunk) prepare(chunk);
    close();
  }

 private:
  using T = typename V::T;
  static constexpr int kRows = 4;                       // that a thread owns
  static constexpr int kOwnTokens = kRows / V::kRanks;  // in those rows
  static constexpr int kPairs = kRun / 2;               // in a run
  using Angles = uint2[kOwnTokens];
  using Phases = Phase[kOwnTokens][kPairs];

  __device__ static int run() { return threadIdx.x % kRuns; }
  __device__ static int token(int i) { return group_thread() / kRuns * kOwnTokens + i / V::kRanks; }
  __device__ static int rank(int i) { return i % V::kRanks; }
  __device__ static int row(int i) { return rank(i) * V::kTokens + token(i); }
  __device__ static int first_pair(int tile) { return (tile * kRuns + run()) * kPairs; }
  __device__ static bool weighs(int chunk) { return group_warp() == chunk % (kGroup / kWarp); }

  __device__ bool has_channels(int tile) const { return 2 * first_pair(tile) < int(s_.N); }
  __device__ bool has_angles(int tile) const { return first_pair(tile) < int(s_.S); }
  __device__ bool turns(int tile) const { return tile * kRuns * kPairs < int(s_.S); }

  __device__ void open() {
    const int column = group_thread(), channel = V::channel(column, s_.N);
#pragma unroll
    for (int r = 0; r < V::kRanks && column < V::kKeyTiles * kTile; ++r) {
      const bool valid = r < s_.R && column < s_.N;
      shared_.query_bias[r][column] =
          load(s_.C_bias, work_.h, valid ? r : 0, valid ? channel : 0) * valid;
      shared_.key_bias[r][column] =
          load(s_.B_bias, work_.h, valid ? r : 0, valid ? channel : 0) * valid;
    }
    if constexpr (V::kOutputs) {
      if (!work_.whole_sequence()) {
        const Phase* opening = job_.openings.phase + work_.slot_head(s_) * s_.S;
        each_pair([&](Phase& phase, int pair) { phase = opening[pair]; });
      } else if (present(s_.initial.angle)) {
        each_pair([&](Phase& phase, int pair) {
          phase = to_phase(initial_turns(s_, work_.segment.sequence.index, work_.h, pair));
        });
      }
    }
    Barrier::turners().wait();
  }

  __device__ void close() {
    if (work_.first_p != 0 || group_thread() >= kRuns) return;
    if constexpr (!V::kOutputs) {
      Phase* summary = job_.summaries.phase + work_.slot_head(s_) * s_.S;
      each_pair([&](Phase& phase, int pair) { summary[pair] = phase; });
    } else if (work_.segment.last() && job_.turns != nullptr) {
      double* end = job_.turns + work_.sequence_head(s_) * s_.S;
      each_pair([&](Phase& phase, int pair) { end[pair] = phase_turns(phase); });
    }
  }

  template <class Visit>
  __device__ void each_pair(Visit visit) {
#pragma unroll
    for (int tile = 0; tile < V::kKeyTiles; ++tile) {
      if (!has_angles(tile)) continue;
#pragma unroll
      for (int j = 0; j < kPairs; ++j) visit(phase_[tile][j], first_pair(tile) + j);
    }
  }

  __device__ void load_angles(Angles& angles, int chunk, int tile) const {
#pragma unroll
    for (int i = 0; i < kOwnTokens; ++i) {
      const int t = chunk * V::kTokens + token(0) + i;
      const T* source = angles_.at(s_.angle, t) + tile * kRuns * kPairs;
      angles[i] = t < work_.length && has_angles(tile)
                      ? __ldg(reinterpret_cast<const uint2*>(source))
                      : uint2{};
    }
  }

  __device__ void load_steps(int chunk) {
#pragma unroll
    for (int i = 0; i < kOwnTokens; ++i) {
      const int t = chunk * V::kTokens + token(0) + i;
      steps_[i] = t < work_.length ? __ldg(dt_.at(s_.dt, t)) : 0;
    }
  }

  // Loads the small operands of a chunk into registers, a chunk ahead of their use.
  __device__ void prefetch(int chunk) {
    load_angles(next_angles_, chunk, 0);
    load_steps(chunk);
    if (!weighs(chunk)) return;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const int t = chunk * V::kTokens + 2 * lane_id() + i;
      const bool valid = 2 * lane_id() < V::kTokens && t < reach_;
      scalars_.dt[i] = valid ? __ldg(dt_.at(s_.dt, t)) : 0;
      scalars_.logit[i] = valid ? __ldg(logits_.at(s_.lam, t)) : T{};
      if (i < 2) scalars_.adt[i] = valid ? __ldg(adt_.at(s_.adt, t)) : 0;
    }
  }

  __device__ void weigh(ChunkWeights& weights) const {
    TokenWeights tokens[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float own = Taps::from_logit(scalars_.logit[i], scalars_.dt[i]).own;
      const float next = Taps::from_logit(scalars_.logit[i + 1], scalars_.dt[i + 1]).previous;
      tokens[i] = {scalars_.adt[i], own, own + next};
    }
    weights.fill<T>(tokens);
  }

  // Tokens past the end repeat the last one, and have no weight.
  __device__ void start_copies(Tile* tiles, const View& view, Column<const T> column,
                               int chunk) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const bool has_rank = !V::kMimo || rank(i) < int(s_.R);
      const T* source = column.at(view, min(chunk * V::kTokens + token(i), work_.length - 1)) +
                        (has_rank ? rank(i) * view.stride[3] : 0);
#pragma unroll
      for (int tile = 0; tile < V::kKeyTiles; ++tile) {
        uint4& to = tiles[tile].at(row(i), run());
        const bool valid = has_rank && has_channels(tile);
        if constexpr (V::kMimo) {
          const T* first = source + tile * kTile / 2;
          start_copy<8>(&to.x, first, valid);
          start_copy<8>(&to.z, first + int(s_.N) / 2, valid);
        } else {
          start_copy<16>(&to, source + tile * kTile, valid);
        }
      }
    }
  }

  // The phase at each of this thread's tokens: a prefix sum over the thread, its warp and the
  // group.
  __device__ void sum_phases(Phases& phases, const Angles& angles, int stage, int tile) {
    Phase sum[kPairs] = {};
#pragma unroll
    for (int i = 0; i < kOwnTokens; ++i) {
      const float2 low = unpack<T>(angles[i].x), high = unpack<T>(angles[i].y);
      const float angle[kPairs] = {low.x, low.y, high.x, high.y};
      const float half_turns = steps_[i] * 0x1p31f;
#pragma unroll
      for (int j = 0; j < kPairs; ++j) {
        phases[i][j] = sum[j] += static_cast<Phase>(__float2ll_rn(tanhf(angle[j]) * half_turns));
      }
    }
#pragma unroll
    for (int step = kRuns; step < kWarp; step *= 2) {
#pragma unroll
      for (Phase& total : sum) {
        const Phase before = __shfl_up_sync(kAllLanes, total, step);
        if (lane_id() >= step) total += before;
      }
    }
    auto& totals = shared_.warp_phases[stage][tile];
    if (lane_id() >= kWarp - kRuns) totals[group_warp()][run()] = {sum[0], sum[1], sum[2], sum[3]};
    Barrier::turners().wait();

    Phase start[kPairs];
#pragma unroll
    for (int warp = 0; warp < kGroup / kWarp; ++warp) {
      const uint4 four = totals[warp][run()];
      const Phase total[kPairs] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int j = 0; j < kPairs; ++j) {
        if (warp == 0 || warp == group_warp()) start[j] = phase_[tile][j];
        phase_[tile][j] += total[j];
      }
    }
#pragma unroll
    for (int j = 0; j < kPairs; ++j) {
      const Phase before = start[j] + sum[j] - phases[kOwnTokens - 1][j];
#pragma unroll
      for (int i = 0; i < kOwnTokens; ++i) phases[i][j] += before;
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
    const auto bias_at = [&](const float* bias) {
      const float4* first = reinterpret_cast<const float4*>(bias + tile * kTile + run() * kRun);
      return Bias{first[0], first[1]};
    };
    Rotation turn[kPairs];
    Bias query_bias, key_bias;
    uint4 query = queries.at(row(0), run()), key = keys.at(row(0), run());
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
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
      if (i + 1 < kRows) query = queries.at(row(i + 1), run()), key = keys.at(row(i + 1), run());
      if (V::kOutputs) queries.at(row(i), run()) = prepared<kTurned>(raw_query, query_bias, turn);
      keys.at(row(i), run()) = prepared<kTurned>(raw_key, key_bias, turn);
    }
  }

  __device__ void prepare(int chunk) {
    const int stage = chunk % kStages;
    if (chunk >= kStages) Barrier::drained(stage).wait();
    if (V::kOutputs) start_copies(shared_.queries[stage], s_.C, queries_, chunk);
    start_copies(shared_.keys[stage], s_.B, keys_, chunk);

    Phases phases;
    if (turns(0)) sum_phases(phases, next_angles_, stage, 0);
    if (weighs(chunk)) weigh(shared_.weights[stage]);
    prefetch(chunk + 1);
    finish_copies();
    turns(0) ? prepare_tile<true>(phases, stage, 0) : prepare_tile<false>(phases, stage, 0);
    if constexpr (V::kKeyTiles > 1) {
      if (turns(1)) {
        load_angles(next_angles_, chunk, 1);
        load_steps(chunk);
        sum_phases(phases, next_angles_, stage, 1);
        load_angles(next_angles_, chunk + 1, 0);
        load_steps(chunk + 1);
        prepare_tile<true>(phases, stage, 1);
      } else {
        prepare_tile<false>(phases, stage, 1);
      }
    }
    V::Engine::publish();
    Barrier::filled(stage).arrive();
  }

  const Job& job_;
  const Scan& s_;
  const Work& work_;
  Shared<V>& shared_;
  Column<const T> queries_, keys_, angles_, logits_;
  Column<const float> dt_, adt_;
  int reach_;  // tokens that may be read: a token's weight depends on the next one
  Phase phase_[V::kKeyTiles][kPairs] = {};

  Angles next_angles_;
  float steps_[kOwnTokens];
  struct {
    float dt[3], adt[2];
    T logit[3];
  } scalars_;  // of the lane's two tokens and the next, in the warp that weighs
};

}  // namespace mambacheck::impl::cuda::fused
