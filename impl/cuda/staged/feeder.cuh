// Reads a tile's operands, up to kTile tokens at a time. A thread has two columns of a strip of
// tokens. It sums their phase in f64, and biases and turns the keys and queries.
#pragma once

#include "cuda/staged/strip.cuh"
#include "cuda/staged/tile.cuh"

namespace mambacheck::impl::cuda::staged {

static_assert(kWarps * kStrip == kTile, "a warp has one strip");

using PhaseSteps = double[kWarps][kWarp];  // what each warp adds, in shared memory

class Feeder {
 public:
  // Two columns of one rank, on their way from device memory.
  struct Columns {
    Strip first, second;
    float2 parameter;  // their bias or factor
  };

  __device__ Feeder(const Scan& s, const Tile& tile)
      : s_(s),
        tile_(tile),
        phase_(tile.own_pair() < s.S
                   ? initial_turns(s, tile.sequence.index, tile.h, tile.own_pair())
                   : 0) {}

  // Of the lane's pair, after the tokens so far.
  __device__ double phase() const { return phase_; }

  // Moves on to these tokens. The block meets in it once, and must meet again before the next call.
  __device__ void advance(Size begin, int length, PhaseSteps& steps) {
    t_ = begin + warp_id() * kStrip;
    count_ = min(max(length - warp_id() * kStrip, 0), kStrip);
    if (!turns()) return __syncthreads();
    double through[kStrip];
    sum_strip(through);
    steps[warp_id()][lane_id()] = through[kStrip - 1];
    __syncthreads();
    double before = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == warp_id()) before = phase_;
      phase_ += steps[warp][lane_id()];
    }
    phase_ = wrapped(phase_);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) rotations_[i] = Rotation::by(before + through[i]);
  }

  __device__ Columns load_keys(const View& keys, const View& bias, Size r) const {
    const Token at(s_, tile_.sequence.row, t_, tile_.h);
    const Pair pair = pair_at(s_, tile_.has_pair() ? tile_.own_pair() : 0);
    const bool first = tile_.has_pair(), second = first && pair.whole();
    const float2 biases = {load(bias, at.h, r, pair.first), load(bias, at.h, r, pair.second)};
    return {Strip(first ? count_ : 0, keys, at.row, at.t, at.group, r, pair.first),
            Strip(second ? count_ : 0, keys, at.row, at.t, at.group, r, pair.second),
            {first ? biases.x : 0, second ? biases.y : 0}};
  }

  __device__ Columns load_values(Size r) const {
    const auto channel = [&](int i) {
      return tile_.first_p + min(2 * lane_id() + i, tile_.rows - 1);
    };
    const auto strip = [&](int i) {
      return Strip(count_, s_.x, tile_.sequence.row, t_, tile_.h, r, channel(i));
    };
    const auto factor = [&](int i) { return load_or(1.f, s_.mimo_x, tile_.h, r, channel(i)); };
    return {strip(0), strip(1), {factor(0), factor(1)}};
  }

  // Both call put(token, two columns) for the strip's tokens below `limit`. Those past the end are
  // 0.
  template <class Put>
  __device__ void each_key(const Columns& keys, int limit, Put put) const {
    each_token(keys, limit, put, [&](int i, float2 raw) {
      const float2 key = {raw.x + keys.parameter.x, raw.y + keys.parameter.y};
      return turns() ? rotations_[i](key) : key;
    });
  }

  // Columns past P repeat the last one.
  template <class Put>
  __device__ void each_value(const Columns& values, int limit, Put put) const {
    each_token(values, limit, put, [&](int, float2 raw) {
      return float2{raw.x * values.parameter.x, raw.y * values.parameter.y};
    });
  }

 private:
  __device__ bool turns() const { return tile_.part * kWarp < s_.S; }

  template <class Put, class Element>
  __device__ void each_token(const Columns& columns, int limit, Put put, Element element) const {
    float first[kStrip], second[kStrip];
    columns.first.read(first);
    columns.second.read(second);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      const int t = warp_id() * kStrip + i;
      const float2 two = element(i, {first[i], second[i]});
      if (t < limit) put(t, i < count_ ? two : float2{});
    }
  }

  // What the strip adds to the phase, up to each of its tokens.
  __device__ void sum_strip(double (&through)[kStrip]) const {
    const Size row = tile_.sequence.row, pair = min(tile_.own_pair(), s_.S - 1);
    const auto token = [&](int i) { return min(t_ + i, tile_.sequence.end - 1); };
    const double own_dt = load<double>(s_.dt, row, token(lane_id()), tile_.h);
#pragma unroll
    for (int i = 0; i < kStrip; ++i)
      through[i] = load<double>(s_.angle, row, token(i), tile_.h, pair);
    double sum = 0;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      const double dt = __shfl_sync(kAllLanes, own_dt, i);
      if (i < count_ && tile_.own_pair() < s_.S) sum += angle_turns(s_, through[i], dt);
      through[i] = sum;
    }
  }

  const Scan& s_;
  const Tile& tile_;
  double phase_;
  Size t_ = 0;     // the strip's first token
  int count_ = 0;  // of its tokens
  Rotation rotations_[kStrip] = {};
};

}  // namespace mambacheck::impl::cuda::staged
