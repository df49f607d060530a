// The recurrence itself.
#pragma once

#include "cuda/mamba1/block.cuh"
#include "cuda/mamba1/functions.cuh"

namespace mambacheck::impl::cuda::mamba1 {

constexpr int kOwned = kEntries / 2;

// Half of one channel's state.
template <bool kUnbiased>
class HalfState {
 public:
  __device__ HalfState(const Job& job, const Channels& channels)
      : job_(job),
        s_(job.scan),
        exists_(local() < channels.count),
        channel_(channels.first + (exists_ ? local() : 0)) {
    if (first() == 0) skip_ = load(s_.D, channel_);
    read_entries(s_.selection.A, offset(s_.selection.A, channel_), 1, rate_);
#pragma unroll
    for (float& rate : rate_) rate = binary_rate(rate, s_.selection.A_is_log);
  }

  __device__ void start(const Piece& piece) {
    if (piece.first() && present(s_.initial.h)) {
      read_entries(s_.initial.h, offset(s_.initial.h, piece.sequence.index, channel_), 3, h_);
    } else if (job_.second_launch) {
      chain(job_.pieces.first_link(piece.sequence), piece.position);
    }
  }

  template <bool kOutputs>
  __device__ __forceinline__ void advance(Stage& stage) {
    Tile& outputs = first() == 0 ? stage.first_y : stage.second_y;
    float steps = 0;
#pragma unroll 2
    for (int t = 0; t < kTokens; t += 4) {
      float dt[4], u[4], y[4];
      read_four(stage.dt[local()][t], dt);
      read_four(stage.u[local()][t], u);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float B[kOwned], C[kOwned];
#pragma unroll
        for (int i = 0; i < kOwned; i += 4) {
          read_four(stage.keys[t + j][first() + i], B + i);
          if (kOutputs) read_four(stage.keys[t + j][kEntries + first() + i], C + i);
        }
        const float input = dt[j] * u[j];
        y[j] = skip_ * u[j];
#pragma unroll
        for (int i = 0; i < kOwned; ++i) {
          h_[i] = fmaf(decay<kUnbiased>(rate_[i] * dt[j]), h_[i], input * B[i]);
          if (kOutputs) y[j] = fmaf(C[i], h_[i], y[j]);
        }
      }
      if (kOutputs) write_four(y, outputs[local()][t]);
      if (!kOutputs) steps += (dt[0] + dt[1]) + (dt[2] + dt[3]);
    }
    if (!kOutputs) steps_ += steps;
  }

  __device__ void finish(const Piece& piece) const {
    if (!exists_) return;
    if (piece.last()) {
#pragma unroll
      for (int i = 0; i < kOwned; ++i) {
        if (first() + i < s_.N) {
          store(h_[i], s_.final.h, piece.sequence.index, channel_, 0, first() + i);
        }
      }
    } else if (!job_.second_launch) {
      const Size place =
          (job_.pieces.first_link(piece.sequence) + piece.position) * s_.H + channel_;
#pragma unroll
      for (int i = 0; i < kOwned; i += 4) {
        write_four(h_ + i, job_.states[place * kEntries + first() + i]);
      }
      if (first() == 0) job_.steps[place] = static_cast<float>(steps_);
    }
  }

 private:
  __device__ static int local() { return rank() / 2; }
  __device__ static int first() { return rank() % 2 * kOwned; }

  // Entries past N are 0, like their B and C.
  __device__ void read_entries(const View& view, Size start, int axis, float (&to)[kOwned]) const {
    const View entries{view.data, view.type, {1, view.stride[axis]}};
    const int valid = static_cast<int>(s_.N) - first();
    if (view.type == Type::f32) {
      Arriving<float, kOwned> values;
      values.request(address<float>(entries, start, first()), view.stride[axis], valid);
#pragma unroll
      for (int i = 0; i < kOwned; ++i) to[i] = values[i];
    } else {
#pragma unroll
      for (int i = 0; i < kOwned; ++i) to[i] = i < valid ? load(entries, start, first() + i) : 0;
    }
  }

  __device__ void chain(Size first_link, Size links) {
#pragma unroll 4
    for (Size link = first_link; link < first_link + links; ++link) {
      const Size place = link * s_.H + channel_;
      const float steps = job_.steps[place];
      float added[kOwned];
#pragma unroll
      for (int i = 0; i < kOwned; i += 4) {
        read_four(job_.states[place * kEntries + first() + i], added + i);
      }
#pragma unroll
      for (int i = 0; i < kOwned; ++i) {
        h_[i] = fmaf(decay<kUnbiased>(rate_[i] * steps), h_[i], added[i]);
      }
    }
  }

  const Job& job_;
  const AnyScan& s_;
  bool exists_;
  Size channel_;
  float rate_[kOwned], h_[kOwned] = {}, skip_ = 0;
  double steps_ = 0;
};

}  // namespace mambacheck::impl::cuda::mamba1
