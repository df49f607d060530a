// A block takes 64 channels through a piece of a sequence, token by token. Two threads share a
// channel, each with half of its state in registers.
//
// If whole sequences would leave the GPU idle, they are cut. A first launch then computes each
// sequence's first piece, and what each further piece adds to the state; a second computes the
// rest.
#include <type_traits>

#include "cuda/mamba1/functions.cuh"
#include "cuda/mamba1/tile.cuh"

namespace mambacheck::impl::cuda::mamba1 {
namespace {

constexpr int kOwned = kEntries / 2;

struct Job {
  AnyScan scan;
  PartialSums partial;
  Pieces pieces;
  Size in_group;  // blocks for the channels of one group
  // For each piece with a successor: the state that it leaves, from zero unless it is the first,
  // and the sum of its steps.
  float* states;  // [links,H,kEntries]
  float* steps;   // [links,H]
  bool second_launch;
};

struct Shared {
  Tile dt, u;
  Tile first_y;
  float gap[16];  // so that the two halves of y meet different banks
  Tile second_y;
  KeyTile keys;
  float bias[kChannels];
};

__device__ Piece piece_of(const Job& job, Size index) {
  const Pieces& pieces = job.pieces;
  if (index >= pieces.links) {
    const Sequence whole = sequence_at(job.scan, index - pieces.links);
    return {whole, 0, whole.begin, whole.end, whole.end - whole.begin <= pieces.length};
  }
  const Piece before = pieces.before_link(job.scan, index);
  if (!job.second_launch) return before;
  return {before.sequence, before.position + 1, before.end,
          min(before.end + pieces.length, before.sequence.end), before.exists};
}

// The block's channels, all of one group.
struct Channels {
  Size group, first;
  int count;
};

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
  __device__ __forceinline__ void advance(Shared& shared) {
    Tile& outputs = first() == 0 ? shared.first_y : shared.second_y;
    float steps = 0;
#pragma unroll 2
    for (int t = 0; t < kTokens; t += 4) {
      float dt[4], u[4], y[4];
      read_four(shared.dt[local()][t], dt);
      read_four(shared.u[local()][t], u);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        float B[kOwned], C[kOwned];
#pragma unroll
        for (int i = 0; i < kOwned; i += 4) {
          read_four(shared.keys[t + j][first() + i], B + i);
          if (kOutputs) read_four(shared.keys[t + j][kEntries + first() + i], C + i);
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
  __device__ static int local() { return threadIdx.x / 2; }
  __device__ static int first() { return threadIdx.x % 2 * kOwned; }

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

// Brings a tile's inputs to shared memory, and takes its outputs from there.
template <class T>
class Mover {
 public:
  __device__ Mover(const Job& job, const Channels& channels, const Piece& piece)
      : job_(job), s_(job.scan), channels_(channels), row_(piece.sequence.row), end_(piece.end) {}

  __device__ void read_biases(const Shared& shared) {
    const Strip strip(s_.dt);
#pragma unroll
    for (int i = 0; i < kLength; ++i)
      bias_[i] = shared.bias[strip.channel + (strip.by_token ? i : 0)];
  }

  // Tokens past the end get a step of 0, and so change nothing.
  __device__ __forceinline__ void request_inputs(Size t) {
    request<true>(dt_, s_.dt, Strip(s_.dt), t);
    request(u_, s_.x, Strip(s_.x), t);
    request_keys(B_, s_.B, t);
    request_keys(C_, s_.C, t);
  }

  __device__ __forceinline__ void request_gate(Size t) {
    if (present(s_.z)) request(z_, s_.z, Strip(s_.out), t);
  }

  __device__ __forceinline__ void share_inputs(Shared& shared) const {
    float values[kLength];
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = step_size(dt_[i] + bias_[i]);
    Strip(s_.dt).write(values, shared.dt);
#pragma unroll
    for (int i = 0; i < kLength; ++i) values[i] = u_[i];
    Strip(s_.x).write(values, shared.u);
    share_keys(B_, KeyStrip(s_.B), 0, shared);
    share_keys(C_, KeyStrip(s_.C), kEntries, shared);
  }

  __device__ __forceinline__ void send_outputs(const Shared& shared, Size t) const {
    const Strip strip(s_.out);
    const View& sums = job_.partial.sums;
    float y[kLength], other[kLength];
    strip.read(shared.first_y, y);
    strip.read(shared.second_y, other);
#pragma unroll
    for (int i = 0; i < kLength; ++i) y[i] += other[i];
    if (job_.partial.read) {
      Arriving<float, kLength> earlier;
      request(earlier, sums, strip, t);
#pragma unroll
      for (int i = 0; i < kLength; ++i) y[i] += earlier[i];
    }
    if (present(s_.z)) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) y[i] *= silu(z_[i]);
    }
    const int valid = strip.valid(channels_.count, tokens_from(t));
    if (job_.partial.written) {
      send(y, start<float>(sums, strip, t), strip.step(sums), valid);
    } else {
      send(y, start<T>(s_.out, strip, t), strip.step(s_.out), valid);
    }
  }

 private:
  static constexpr int kLength = Strip::kLength;
  using Keys = Arriving<T, KeyStrip::kLength>;

  __device__ int tokens_from(Size t) const { return min(end_ - t, Size{kTokens}); }

  template <class Element>
  __device__ Element* start(const View& view, const Strip& strip, Size t) const {
    return address<Element>(view, row_, t + strip.token, channels_.first + strip.channel);
  }

  template <bool kInfinite = false, class Element>
  __device__ __forceinline__ void request(Arriving<Element, kLength>& values, const View& view,
                                          const Strip& strip, Size t) const {
    values.template request<kInfinite>(start<Element>(view, strip, t), strip.step(view),
                                       strip.valid(channels_.count, tokens_from(t)));
  }

  __device__ __forceinline__ void request_keys(Keys& keys, const View& view, Size t) const {
    const KeyStrip strip(view);
    keys.request(address<T>(view, row_, t + strip.token, channels_.group, 0, strip.entry),
                 view.stride[4], strip.token < tokens_from(t) ? int(s_.N) - strip.entry : 0);
  }

  __device__ __forceinline__ static void share_keys(const Keys& keys, const KeyStrip& strip,
                                                    int first, Shared& shared) {
    const float values[] = {keys[0], keys[1], keys[2], keys[3]};
    write_four(values, shared.keys[strip.token][first + strip.entry]);
  }

  const Job& job_;
  const AnyScan& s_;
  Channels channels_;
  Size row_, end_;
  float bias_[kLength];
  Arriving<T, kLength> dt_, u_, z_;
  Keys B_, C_;
};

// An empty sequence hands its state back, even one that f32 cannot hold.
__device__ void copy_state(const Scan& s, Size sequence, const Channels& channels) {
#pragma unroll 1
  for (int i = threadIdx.x; i < channels.count * kEntries; i += kThreads) {
    if (i % kEntries >= s.N) continue;
    copy_element(s.initial.h, s.final.h, sequence, channels.first + i / kEntries, 0, i % kEntries);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, 3) prefill(const __grid_constant__ Job job) {
  __shared__ __align__(16) Shared shared;
  const AnyScan& s = job.scan;
  Index index{blockIdx.x};
  const Size width = s.H / s.G, skipped = index.take(job.in_group) * kChannels;
  const Size group = index.take(s.G);
  const Channels channels{group, group * width + skipped,
                          static_cast<int>(min(width - skipped, Size{kChannels}))};
  const Piece piece = piece_of(job, index.rest);
  if (!piece.exists) return;
  if (piece.sequence.empty()) return copy_state(s, piece.sequence.index, channels);

  const bool outputs = piece.first() || job.second_launch;
  Mover<T> mover(job, channels, piece);
  mover.request_inputs(piece.begin);
  const float bias =
      load(s.selection.dt_bias, channels.first + min(int(threadIdx.x), channels.count - 1));
  HalfState<std::is_same_v<T, float>> state(job, channels);
  state.start(piece);
  if (threadIdx.x < kChannels) shared.bias[threadIdx.x] = bias;
  __syncthreads();
  mover.read_biases(shared);
  for (Size t = piece.begin; t < piece.end; t += kTokens) {
    mover.share_inputs(shared);
    if (outputs) mover.request_gate(t);
    if (t + kTokens < piece.end) mover.request_inputs(t + kTokens);
    __syncthreads();
    if (outputs) {
      state.template advance<true>(shared);
    } else {
      state.template advance<false>(shared);
    }
    __syncthreads();
    if (outputs) mover.send_outputs(shared, t);
  }
  state.finish(piece);
}

// Two blocks keep a multiprocessor busy. A cut sequence takes the time of two pieces, so it gains
// only from four of them on.
Size piece_length(const Scan& s, Size blocks_across, const Device& device) {
  constexpr Size kShortest = 2 * kTokens, kFewest = 4;
  const Size busy = 2 * device.multiprocessors;
  const Size pieces = std::min(1 + busy / (s.b * blocks_across), s.T / kShortest);
  if (pieces < kFewest) return s.T;
  const Size length = ceil_div(s.T, pieces * kTokens) * kTokens;
  // Where the members of a packed row are enough, only one that is far longer is cut.
  return 2 * s.n * blocks_across > busy ? 2 * length : length;
}

}  // namespace

void run_prefill(const AnyScan& s, const PartialSums& partial, bool may_cut, Context& context) {
  const Size in_group = ceil_div(s.H / s.G, kChannels), across = s.G * in_group;
  const Pieces pieces(s,
                      std::max<Size>(may_cut ? piece_length(s, across, context.device) : s.T, 1));
  float* states = context.scratch<float>(pieces.links * s.H * (kEntries + 1));
  Job job{s, partial, pieces, in_group, states, states + pieces.links * s.H * kEntries, false};
  const auto kernel = with_type(has_usual_operands(s, context) ? context.operand : Type::f32,
                                []<class T>(T) { return prefill<T>; });
  const bool has_whole = pieces.links == 0 || present(s.cu_seqlens);
  launch(kernel, {(pieces.links + (has_whole ? s.n : 0)) * across, kThreads}, context, job);
  job.second_launch = true;
  launch(kernel, {pieces.links * across, kThreads}, context, job);
}

}  // namespace mambacheck::impl::cuda::mamba1
