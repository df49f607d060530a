// A thread filters one channel of a piece of a sequence, a strip of tokens at a time.
#include "cuda/device/launch.cuh"
#include "cuda/device/silu.cuh"
#include "cuda/layer/convolution.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kTaps = 4;  // that are applied together
constexpr int kLongStrip = 32;

struct Job {
  Scan scan;
  Convolution conv;
  View from, to;
  // No piece is shorter than the filter, so only a sequence's first one reads the carried inputs,
  // and it may then overwrite them.
  Pieces pieces;
  unsigned blocks_across;
};

// Adds the taps from k on to the sums of the tokens from t on.
template <class T, int kStrip>
__device__ __forceinline__ void add_taps(const Job& job, const Piece& piece, Size c, Size t, Size k,
                                         float (&sums)[kStrip]) {
  constexpr int kWindow = kStrip + kTaps - 1;
  const Convolution& conv = job.conv;
  const Sequence& sequence = piece.sequence;
  const Size first = t - (conv.K - 1) + k;
  const int carried = max(min(sequence.begin - first, Size{kWindow}), Size{0});
  const int existing = min(piece.end - first, Size{kWindow});

  float weights[kTaps], inputs[kWindow];
  const T* from = address<T>(job.from, sequence.row, first) + c;
  T raw[kWindow];
#pragma unroll
  for (int i = 0; i < kWindow; ++i, from += job.from.stride[1]) {
    raw[i] = i >= carried && i < existing ? *from : T(0.f);
  }
#pragma unroll
  for (int j = 0; j < kTaps; ++j) weights[j] = load(conv.weight, c, min(k + j, conv.K - 1));
#pragma unroll
  for (int i = 0; i < kWindow; ++i) inputs[i] = raw[i];
  if (carried > 0 && present(conv.initial)) {
    const Size place = first - sequence.begin + conv.K - 1;
    // The usual filter's come in one batch of loads.
#pragma unroll
    for (int i = 0; i < kTaps - 1; ++i) {
      const float value = load(conv.initial, sequence.index, place + min(i, carried - 1), c);
      if (i < carried) inputs[i] = value;
    }
#pragma unroll 1
    for (int late = kTaps - 1; late < carried; ++late) {
      const float value = load(conv.initial, sequence.index, place + late, c);
#pragma unroll
      for (int i = kTaps - 1; i < kWindow; ++i) inputs[i] = i == late ? value : inputs[i];
    }
  }
#pragma unroll
  for (int j = 0; j < kTaps; ++j) {
    if (k + j >= conv.K) break;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) sums[i] = fmaf(weights[j], inputs[i + j], sums[i]);
  }
}

// From the oldest on, since the new inputs may take the place of the old.
template <class T>
__device__ void carry_inputs(const Job& job, const Sequence& sequence, Size c) {
  const Convolution& conv = job.conv;
  const Size kept = conv.K - 1, length = sequence.end - sequence.begin;
#pragma unroll 1
  for (Size k = 0; k < kept; ++k) {
    const double value =
        k + length < kept
            ? load<double>(conv.initial, sequence.index, k + length, c)
            : static_cast<float>(address<T>(job.from, sequence.row, sequence.end - kept + k)[c]);
    store(value, conv.final, sequence.index, k, c);
  }
}

template <class T, int kStrip>
__global__ void __launch_bounds__(kThreads) filter(const __grid_constant__ Job job) {
  const Size c = Size{blockIdx.x % job.blocks_across} * kThreads + threadIdx.x;
  const Size slot = blockIdx.x / job.blocks_across;
  const Piece piece =
      kStrip == 1 ? Piece{{slot, slot, 0, 1}, 0, 0, 1, true} : job.pieces.in_slot(job.scan, slot);
  if (!piece.exists || c >= job.conv.channels) return;
  const float bias = load(job.conv.bias, c);
#pragma unroll 1
  for (Size t = piece.begin; t < piece.end; t += kStrip) {
    float sums[kStrip] = {};
#pragma unroll 1
    for (Size k = 0; k < job.conv.K; k += kTaps) add_taps<T>(job, piece, c, t, k, sums);
    const int tokens = min(piece.end - t, Size{kStrip});
    T* to = address<T>(job.to, piece.sequence.row, t) + c;
#pragma unroll
    for (int i = 0; i < kStrip; ++i, to += job.to.stride[1]) {
      const T result = silu(sums[i] + bias);
      if (i < tokens) *to = result;
    }
  }
  if (piece.first() && present(job.conv.final)) carry_inputs<T>(job, piece.sequence, c);
}

}  // namespace

void convolve(const Convolution& conv, const Scan& s, const View& from, const View& to,
              Context& context) {
  const Pieces pieces(s, ceil_div(conv.K, kLongStrip) * kLongStrip);
  const Size across = ceil_div(conv.channels, kThreads);
  const bool one_token = s.T == 1 && !present(s.cu_seqlens);
  const auto kernel = with_type(context.operand, [&]<class T>(T) {
    return one_token ? filter<T, 1> : filter<T, kLongStrip>;
  });
  launch(kernel, {pieces.slots * across, kThreads}, context,
         Job{s, conv, from, to, pieces, static_cast<unsigned>(across)});
}

}  // namespace mambacheck::impl::cuda
