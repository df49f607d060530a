// The warpgroup that multiplies. Results have a row for each channel of P, so that the state and
// the values are left operands, which the tensor cores take from registers:
//     scores = mask(Q K^T)                              to shared memory
//     y^T    = (state Q^T) read + x^T scores^T
//     state  = state decay + (x write)^T K
#pragma once

#include "cuda/device/silu.cuh"
#include "cuda/fused/state.cuh"

namespace mambacheck::impl::cuda::fused {

template <class V>
class Mixer {
 public:
  __device__ Mixer(const Job& job, const Work& work, Shared<V>& shared)
      : job_(job), s_(job.scan), work_(work), shared_(shared) {}

  __device__ void run_segment() {
    open();
    for (int chunk = 0; chunk < work_.chunks(V::kTokens); ++chunk) {
      swap_stages();
      mix(chunk % kStages);
    }
    swap_stages();
    state_.close(job_, work_);
  }

 private:
  using T = typename V::T;
  using Engine = typename V::Engine;
  static constexpr int kTokenBlocks = V::kTokenBlocks;
  static constexpr int kSkips = V::kMamba2 ? 2 : 1;  // Mamba-2 may have one for each row

  // The token of register i in a Result whose columns are the rows of a key tile.
  __device__ static int token(int i) { return fragment_column(i % (8 * kTokenBlocks)); }

  // The MIMO factors for register i of such a Result.
  __device__ float3 factors(int i) const {
    return V::kMimo ? shared_.mimo[i / 8 % V::kRanks][result_row(i)] : float3{1, 1, 1};
  }

  __device__ void open() {
    if constexpr (V::kMimo) {
      for (int i = group_thread(); i < kMimoRank * kTile; i += kGroup) {
        const int r = i / kTile, p = work_.first_p + i % kTile;
        const auto factor = [&](const View& view) { return load(view, work_.h, r, p); };
        shared_.mimo[r][i % kTile] =
            r < s_.R && p < s_.P ? float3{factor(s_.mimo_x), factor(s_.mimo_z), factor(s_.mimo_out)}
                                 : float3{};
      }
    }
    if constexpr (V::kOutputs) {
      for (int i = 0; i < kSkips; ++i) {
        skips_[i] = load(s_.D, work_.h, min(Size{work_.first_p + result_row(2 * i)}, s_.P - 1));
      }
      state_.open(job_, work_, shared_.scores);
      // SISO never writes the blocks above the diagonal.
      for (int i = group_thread(); i < kTile * kRuns; i += kGroup)
        shared_.scores.runs[i / kRuns][i % kRuns] = {};
    }
  }

  __device__ void start_scores(Result& scores, int stage) {
    Engine::begin(scores);
#pragma unroll
    for (int k = 0; k < V::kKeyTiles * kBlocks; ++k) {
      Engine::template multiply_tiles<T>(scores, shared_.queries[stage][k / kBlocks],
                                         shared_.keys[stage][k / kBlocks], k % kBlocks, k > 0);
    }
    Engine::commit();
  }

  // In SISO a warp has nothing to do beyond the diagonal. In MIMO every block has a diagonal.
  __device__ void store_scores(const Result& scores, const ChunkWeights& weights) {
    float past[8];
#pragma unroll
    for (int column = 0; column < kBlocks; ++column) {
      if (!V::kMimo && column > warp_) continue;
      const float* score = scores + 8 * column;
      float mixed[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (column < kTokenBlocks)
          past[i] = weights.earlier(result_row(i) % V::kTokens, token(8 * column + i));
        mixed[i] = score[i] * past[i];
      }
      if (V::kMimo || column == warp_) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int lag = fragment_row(i) - fragment_column(i);
          mixed[i] = weights.masked(score[i], mixed[i], result_row(i) % V::kTokens, lag);
          if (V::kMamba2 && lag == 0) shared_.own_scores[result_row(i)] = mixed[i], mixed[i] = 0;
        }
      }
      Block block;
#pragma unroll
      for (int j = 0; j < 4; ++j) block[j] = pack<T>({mixed[2 * j], mixed[2 * j + 1]});
      Engine::template store_block<false>(block, shared_.scores, group_warp(), column);
    }
    Engine::publish();
  }

  // y = state Q^T. The state decays while the tensor cores work on its rounded copy.
  __device__ void read_state(Result& y, int stage) {
    Block rounded[V::kKeyTiles * kBlocks];
#pragma unroll
    for (int k = 0; k < V::kKeyTiles * kBlocks; ++k) {
      state_.round_block(rounded[k], k / kBlocks, k % kBlocks);
    }
    Engine::begin(y, rounded);
#pragma unroll
    for (int k = 0; k < V::kKeyTiles * kBlocks; ++k) {
      Engine::template multiply<T, false>(y, rounded[k], shared_.queries[stage][k / kBlocks],
                                          k % kBlocks, k > 0);
    }
    Engine::commit();
    state_.advance(shared_.weights[stage]);
    Engine::wait(y);
  }

  // Each rank's x, for register i of a Result and the next.
  __device__ float2 value(const Block (&values)[kTokenBlocks], int i) const {
    const float2 v = unpack<T>(values[i / 8 % kTokenBlocks][i % 8 / 2]);
    return {v.x * factors(i).x, v.y * factors(i).x};
  }

  __device__ void load_values(Block (&values)[kTokenBlocks], int stage) {
#pragma unroll
    for (int block = 0; block < kTokenBlocks; ++block) {
      load_block<true>(values[block], shared_.values[stage], block, group_warp());
    }
  }

  __device__ void start_writes(const Block (&values)[kTokenBlocks], int stage) {
    const float* weight = shared_.weights[stage].write;
    Block writes[kBlocks];
#pragma unroll
    for (int i = 0; i < kBlocks * 8; i += 2) {
      const float2 x = value(values, i);
      writes[i / 8][i % 8 / 2] = pack<T>({x.x * weight[token(i)], x.y * weight[token(i + 1)]});
    }
    Engine::begin(state_.tiles, writes);
#pragma unroll
    for (int k = 0; k < kBlocks; ++k) {
#pragma unroll
      for (int tile = 0; tile < V::kKeyTiles; ++tile) {
        Engine::template multiply<T, true>(state_.tiles[tile], writes[k], shared_.keys[stage][tile],
                                           k, true);
      }
    }
    Engine::commit();
  }

  __device__ void start_mixing(Result& y, const Block (&values)[kTokenBlocks], int stage) {
    Block mixed[kBlocks];
#pragma unroll
    for (int i = 0; i < kBlocks * 8; ++i) y[i] *= shared_.weights[stage].read[token(i)];
#pragma unroll
    for (int i = 0; i < kBlocks * 8; i += 2) {
      const unsigned x =
          V::kMimo ? pack<T>(value(values, i)) : values[i / 8 % kTokenBlocks][i % 8 / 2];
      mixed[i / 8][i % 8 / 2] = clamp_two<T>(x);
    }
    sync_mixers();  // for the other warps' scores
    Engine::begin(y, mixed);
#pragma unroll
    for (int k = 0; k < kBlocks; ++k) {
      Engine::template multiply<T, false>(y, mixed[k], shared_.scores, k, true);
    }
    Engine::commit();
  }

  // What y lacks of each token's own x.
  __device__ float own_weight(int i) const {
    const float skip = skips_[i / 2 % kSkips];
    return V::kMamba2 ? skip + shared_.own_scores[token(i)] : skip;
  }

  // Applies the skip, the gate and the sum over ranks, and leaves the result where the gate was.
  template <bool kGated>
  __device__ void finish_outputs(const Result& y, int stage) {
    Block values[kTokenBlocks];
    load_values(values, stage);
#pragma unroll
    for (int block = 0; block < kTokenBlocks; ++block) {
      Block gates, outputs;
      if (kGated) load_block<true>(gates, shared_.gates[stage], block, group_warp());
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float2 sum;
#pragma unroll
        for (int r = 0; r < V::kRanks; ++r) {
          const int i = 8 * (block + r) + 2 * j;
          const float2 x = value(values, i);
          const float3 factor = factors(i);
          float2 term = {(y[i] + own_weight(i) * x.x) * factor.z,
                         (y[i + 1] + own_weight(i + 1) * x.y) * factor.z};
          if (kGated) {
            const float2 z = unpack<T>(gates[j]);
            term = {term.x * silu(z.x * factor.y), term.y * silu(z.y * factor.y)};
          }
          sum = r == 0 ? term : float2{sum.x + term.x, sum.y + term.y};
        }
        outputs[j] = pack<T>(sum);
      }
      Engine::template store_block<true>(outputs, shared_.gates[stage], block, group_warp());
    }
  }

  __device__ void mix(int stage) {
    Block values[kTokenBlocks];
    if constexpr (V::kOutputs) {
      Result scores, y;
      start_scores(scores, stage);
      Engine::wait(scores);
      store_scores(scores, shared_.weights[stage]);
      read_state(y, stage);
      load_values(values, stage);
      start_writes(values, stage);
      start_mixing(y, values, stage);
      Engine::wait(state_.tiles, y);
      present(s_.z) ? finish_outputs<true>(y, stage) : finish_outputs<false>(y, stage);
    } else {
      state_.advance(shared_.weights[stage]);
      load_values(values, stage);
      start_writes(values, stage);
      Engine::wait(state_.tiles);
    }
  }

  const Job& job_;
  const Scan& s_;
  const Work& work_;
  Shared<V>& shared_;
  const int warp_ = uniform(group_warp());
  float skips_[kSkips] = {};
  BlockState<V> state_;
};

}  // namespace mambacheck::impl::cuda::fused
