// A thread filters two channels of a piece of a sequence, a strip of tokens at a time.
#include <type_traits>

#include "cuda/device/mma.cuh"
#include "cuda/device/silu.cuh"
#include "cuda/layer/convolution.hpp"

namespace mambacheck::impl::cuda {
namespace {

constexpr int kFilterThreads = 128;
constexpr int kTaps = 4;  // that are applied together
constexpr int kStrip = 16;
constexpr int kWindow = kStrip + kTaps - 1;
constexpr int kPiece = 64;

struct FilterJob {
  Scan scan;
  Convolution conv;
  View from, to;
  // No piece is shorter than the filter, so only a sequence's first one reads the carried inputs,
  // and it may then overwrite them.
  Pieces pieces;
  unsigned blocks_across;
};

template <class T>
class Filter {
 public:
  __device__ Filter(const FilterJob& job, const Piece& piece, Size c)
      : job_(job),
        conv_(job.conv),
        piece_(piece),
        sequence_(piece.sequence),
        c_(c),
        second_(min(c + 1, conv_.channels - 1)) {}

  __device__ __forceinline__ void run() {
    const float2 bias{load(conv_.bias, c_), load(conv_.bias, second_)};
#pragma unroll 1
    for (Size t = piece_.begin; t < piece_.end; t += kStrip) {
      float2 sums[kStrip] = {};
#pragma unroll 1
      for (Size k = 0; k < conv_.K; k += kTaps) add_taps(t, k, sums);
      const int tokens = min(piece_.end - t, Size{kStrip});
      Two* to = reinterpret_cast<Two*>(address<T>(job_.to, sequence_.row, t) + c_);
#pragma unroll
      for (int i = 0; i < kStrip; ++i, to += job_.to.stride[1] / 2) {
        const Two result = narrow({silu(sums[i].x + bias.x), silu(sums[i].y + bias.y)});
        if (i < tokens) *to = result;
      }
    }
    if (!piece_.first() || !present(conv_.final)) return;
#pragma unroll 1
    for (Size c = c_; c <= second_; ++c) carry_inputs(c);
  }

 private:
  using Two = std::conditional_t<sizeof(T) == 4, float2, unsigned>;

  __device__ static float2 widen(Two two) {
    if constexpr (sizeof(T) == 4) {
      return two;
    } else {
      return unpack<T>(two);
    }
  }

  __device__ static Two narrow(float2 two) {
    if constexpr (sizeof(T) == 4) {
      return two;
    } else {
      return pack<T>(two);
    }
  }

  // Adds the taps from k on to the sums of the tokens from t on.
  __device__ __forceinline__ void add_taps(Size t, Size k, float2 (&sums)[kStrip]) {
    const Size first = t - (conv_.K - 1) + k;
    const int carried = max(min(sequence_.begin - first, Size{kWindow}), Size{0});
    const int existing = min(piece_.end - first, Size{kWindow});
    const Two* from = reinterpret_cast<Two*>(address<T>(job_.from, sequence_.row, first) + c_);
    Two raw[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i, from += job_.from.stride[1] / 2) {
      raw[i] = i >= carried && i < existing ? *from : Two{};
    }
    if (t == piece_.begin || conv_.K > kTaps) {
#pragma unroll
      for (int j = 0; j < kTaps; ++j) {
        const Size tap = min(k + j, conv_.K - 1);
        weights_[j] = {load(conv_.weight, c_, tap), load(conv_.weight, second_, tap)};
      }
    }
#pragma unroll 1
    for (int early = 0; early < carried && present(conv_.initial); ++early) {
      const Size place = first - sequence_.begin + conv_.K - 1 + early;
      const Two value = narrow({load(conv_.initial, sequence_.index, place, c_),
                                load(conv_.initial, sequence_.index, place, second_)});
#pragma unroll
      for (int i = 0; i < kWindow; ++i) raw[i] = i == early ? value : raw[i];
    }
    float2 inputs[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i) inputs[i] = widen(raw[i]);
#pragma unroll
    for (int j = 0; j < kTaps; ++j) {
      if (j > 0 && k + j >= conv_.K) break;
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
        sums[i] = {fmaf(weights_[j].x, inputs[i + j].x, sums[i].x),
                   fmaf(weights_[j].y, inputs[i + j].y, sums[i].y)};
      }
    }
  }

  // From the oldest on, since the new inputs may take the place of the old.
  __device__ void carry_inputs(Size c) const {
    const Size kept = conv_.K - 1, length = sequence_.end - sequence_.begin;
#pragma unroll 1
    for (Size k = 0; k < kept; ++k) {
      const double value =
          k + length < kept ? load<double>(conv_.initial, sequence_.index, k + length, c)
                            : load<double>(job_.from, sequence_.row, sequence_.end - kept + k, c);
      store(value, conv_.final, sequence_.index, k, c);
    }
  }

  const FilterJob& job_;
  const Convolution& conv_;
  const Piece& piece_;
  const Sequence& sequence_;
  Size c_, second_;
  float2 weights_[kTaps];
};

template <class T>
__global__ void __launch_bounds__(kFilterThreads, 4) filter(const __grid_constant__ FilterJob job) {
  const Size c = 2 * (Size{blockIdx.x % job.blocks_across} * kFilterThreads + threadIdx.x);
  const Piece piece = job.pieces.in_slot(job.scan, blockIdx.x / job.blocks_across);
  if (piece.exists && c < job.conv.channels) Filter<T>(job, piece, c).run();
}

// One token through a filter of at most kTaps, with all of a thread's loads in flight at once.
template <class Read>
__global__ void __launch_bounds__(kFilterThreads, 8)
    filter_token(const __grid_constant__ FilterJob job) {
  const Convolution& conv = job.conv;
  const unsigned row = blockIdx.x / job.blocks_across;
  const Size c = Size{blockIdx.x % job.blocks_across} * kFilterThreads + threadIdx.x;
  const int kept = conv.K - 1;
  if (c >= conv.channels) return;
  await_earlier_work();
  float inputs[kTaps] = {}, weights[kTaps] = {};  // from the latest back
  inputs[0] = Read::operand(0.f, job.from, row, 0, c);
  float sum = Read::operand(0.f, conv.bias, c);
#pragma unroll
  for (int j = 0; j < kTaps; ++j) {
    weights[j] = Read::operand(0.f, conv.weight, c, max(kept - j, 0));
    if (j > 0) inputs[j] = Read::operand(0.f, conv.initial, row, max(kept - j, 0), c);
  }
#pragma unroll
  for (int j = 0; j < kTaps; ++j) sum = j <= kept ? fmaf(weights[j], inputs[j], sum) : sum;
  store(silu(sum), job.to, row, 0, c);
#pragma unroll
  for (int j = 0; j < kTaps - 1; ++j) {
    if (j < kept) store(inputs[j], conv.final, row, kept - 1 - j, c);
  }
}

}  // namespace

void convolve(Convolution conv, const Scan& s, const View& from, const View& to, Context& context) {
  if (conv.K == 1)
    conv.initial = {};  // it is empty, and filter_token() would read its first element
  const bool one_token = s.T == 1 && !present(s.cu_seqlens) && conv.K <= kTaps;
  const Size across = ceil_div(conv.channels, one_token ? kFilterThreads : 2 * kFilterThreads);
  const bool crowded = s.b * s.T / kPiece * across > 4 * context.device.multiprocessors;
  const Pieces pieces(s, std::max<Size>(crowded ? kPiece : kStrip, conv.K));
  const bool usual = all_of_type(context.operand, {&conv.weight, &conv.bias, &conv.initial});
  const auto kernel = with_type(context.operand, [&]<class T>(T) {
    if (!one_token) return filter<T>;
    return usual ? filter_token<UsualTypes<T>> : filter_token<AnyTypes>;
  });
  launch(kernel,
         {.blocks = pieces.slots * across, .threads = kFilterThreads, .starts_early = one_token},
         context, FilterJob{s, conv, from, to, pieces, static_cast<unsigned>(across)});
}

}  // namespace mambacheck::impl::cuda
