// All that surrounds the recurrence: reading, the softplus, the gate and writing.
#pragma once

#include "cuda/mamba1/block.cuh"
#include "cuda/mamba1/functions.cuh"

namespace mambacheck::impl::cuda::mamba1 {

// Each function takes the tiles of a piece in order. `tokens` is how many of the tile's exist.
template <class T>
class Mover {
 public:
  __device__ Mover(const Job& job, const Channels& channels, const Piece& piece)
      : job_(job), s_(job.scan), channels_(channels) {
    const Size row = piece.sequence.row;
    const auto start = [&](const View& view, const Strip& strip) {
      return offset(view, row, piece.begin + strip.token, channels.first + strip.channel);
    };
    const auto start_keys = [&](const View& view) {
      const KeyStrip strip(view);
      return address<T>(view, row, piece.begin + strip.token, channels.group, 0, strip.entry);
    };
    next_dt_ = address<T>(s_.dt) + start(s_.dt, Strip(s_.dt));
    next_u_ = address<T>(s_.x) + start(s_.x, Strip(s_.x));
    next_z_ = address<T>(s_.z) + start(s_.z, Strip(s_.out));
    next_out_ = address<T>(s_.out) + start(s_.out, Strip(s_.out));
    next_sums_ = address<float>(job.partial.sums) + start(job.partial.sums, Strip(s_.out));
    next_B_ = start_keys(s_.B);
    next_C_ = start_keys(s_.C);
  }

  __device__ void share_biases(Shared& shared) const {
    const float bias =
        load(s_.selection.dt_bias, channels_.first + min(rank(), channels_.count - 1));
    if (rank() < kChannels) shared.bias[rank()] = bias;
    meet<1, kThreads>();
  }

  // Tokens past the end get a step of 0, and so change nothing.
  __device__ __forceinline__ void request_inputs(int tokens) {
    request<true>(dt_, take(next_dt_, s_.dt), s_.dt, Strip(s_.dt), tokens);
    request(u_, take(next_u_, s_.x), s_.x, Strip(s_.x), tokens);
    request_keys(B_, take(next_B_, s_.B), s_.B, tokens);
    request_keys(C_, take(next_C_, s_.C), s_.C, tokens);
  }

  __device__ __forceinline__ void request_gate(int tokens) {
    if (present(s_.z)) request(z_, take(next_z_, s_.z), s_.z, Strip(s_.out), tokens);
  }

  __device__ __forceinline__ void share_inputs(const float* biases, Stage& stage) const {
    float values[kLength];
    Strip(s_.dt).spread(biases, values);
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = step_size(dt_[i] + values[i]);
    Strip(s_.dt).write(values, stage.dt);
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = u_[i];
    Strip(s_.x).write(values, stage.u);
    share_keys(B_, KeyStrip(s_.B), 0, stage);
    share_keys(C_, KeyStrip(s_.C), kEntries, stage);
  }

  __device__ __forceinline__ void send_outputs(const Stage& stage, int tokens) {
    const Strip strip(s_.out);
    const View& sums = job_.partial.sums;
    float* const partial = take(next_sums_, sums);
    float y[kLength];
    strip.add(stage.first_y, stage.second_y, y);
    if (job_.partial.read) {
      Arriving<float, kLength> earlier;
      request(earlier, partial, sums, strip, tokens);
#pragma unroll
      for (int i = 0; i < kLength; ++i) y[i] += earlier[i];
    }
    if (present(s_.z)) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) y[i] *= silu(z_[i]);
    }
    const int valid = strip.valid(channels_.count, tokens);
    if (job_.partial.written) {
      send(y, partial, strip.step(sums), valid);
    } else {
      send(y, take(next_out_, s_.out), strip.step(s_.out), valid);
    }
  }

 private:
  static constexpr int kLength = Strip::kLength;
  using Keys = Arriving<T, KeyStrip::kLength>;

  template <class Element>
  __device__ __forceinline__ static Element* take(Element*& next, const View& view) {
    Element* const place = next;
    next += kTokens * view.stride[1];
    return place;
  }

  template <bool kInfinite = false, class Element>
  __device__ __forceinline__ void request(Arriving<Element, kLength>& values, Element* from,
                                          const View& view, const Strip& strip, int tokens) const {
    values.template request<kInfinite>(from, strip.step(view),
                                       strip.valid(channels_.count, tokens));
  }

  __device__ __forceinline__ void request_keys(Keys& keys, const T* from, const View& view,
                                               int tokens) const {
    const KeyStrip strip(view);
    keys.request(from, view.stride[4], strip.token < tokens ? int(s_.N) - strip.entry : 0);
  }

  __device__ __forceinline__ static void share_keys(const Keys& keys, const KeyStrip& strip,
                                                    int first, Stage& stage) {
    const float values[] = {keys[0], keys[1], keys[2], keys[3]};
    write_four(values, stage.keys[strip.token][first + strip.entry]);
  }

  const Job& job_;
  const AnyScan& s_;
  Channels channels_;
  T *next_dt_, *next_u_, *next_z_, *next_out_, *next_B_, *next_C_;
  float* next_sums_;
  Arriving<T, kLength> dt_, u_, z_;
  Keys B_, C_;
};

}  // namespace mambacheck::impl::cuda::mamba1
