// A block takes 64 channels through a piece of a sequence, token by token. One half of it runs the
// recurrence on a tile, with the state in registers: two threads share a channel. Meanwhile the
// other half finishes the tile before, and prepares the next.
//
// If whole sequences would leave the GPU idle, they are cut. A first launch then computes each
// sequence's first piece, and what each further piece adds to the state. A second does the rest.
#include <type_traits>

#include "cuda/mamba1/mover.cuh"
#include "cuda/mamba1/state.cuh"

namespace mambacheck::impl::cuda::mamba1 {
namespace {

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

// An empty sequence hands its state back, even one that f32 cannot hold.
__device__ void copy_state(const Scan& s, Size sequence, const Channels& channels) {
#pragma unroll 1
  for (int i = threadIdx.x; i < channels.count * kEntries; i += blockDim.x) {
    if (i % kEntries >= s.N) continue;
    copy_element(s.initial.h, s.final.h, sequence, channels.first + i / kEntries, 0, i % kEntries);
  }
}

template <bool kUnbiased>
__device__ __forceinline__ void recur(const Job& job, const Channels& channels, const Piece& piece,
                                      bool outputs, Shared& shared) {
  HalfState<kUnbiased> state(job, channels);
  state.start(piece);
  swap_stages();
  int stage = 0;
  for (Size left = piece.end - piece.begin; left > 0; left -= kTokens, stage ^= 1) {
    if (outputs) {
      state.template advance<true>(shared.stages[stage]);
    } else {
      state.template advance<false>(shared.stages[stage]);
    }
    swap_stages();
  }
  state.finish(piece);
}

template <class T>
__device__ __forceinline__ void move(const Job& job, const Channels& channels, const Piece& piece,
                                     bool outputs, Shared& shared) {
  const Size length = piece.end - piece.begin;
  Mover<T> mover(job, channels, piece);
  mover.request_inputs(min(length, Size{kTokens}));
  mover.share_biases(shared);
  // `left` counts from the tile that the recurrence is at, which starts one before the first.
  int stage = 0;
  for (Size left = length + kTokens;; left -= kTokens, stage ^= 1) {
    const int near = min(left, Size{3 * kTokens});
    const auto tokens = [near](int ahead) { return min(near - ahead * kTokens, kTokens); };
    if (outputs && left < length) mover.send_outputs(shared.stages[stage], tokens(-1));
    if (near <= 0) return;
    // Even after the last tile. Under a condition, the requests below would wait for each other.
    mover.share_inputs(shared.bias, shared.stages[stage]);
    if (outputs && left <= length) mover.request_gate(tokens(0));
    if (tokens(2) > 0) mover.request_inputs(tokens(2));
    swap_stages();
  }
}

template <class T>
__global__ void __launch_bounds__(2 * kThreads, 2) prefill(const __grid_constant__ Job job) {
  extern __shared__ float4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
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
  if (threadIdx.x < kThreads) {
    recur<std::is_same_v<T, float>>(job, channels, piece, outputs, shared);
  } else {
    move<T>(job, channels, piece, outputs, shared);
  }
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
  launch(kernel, {(pieces.links + (has_whole ? s.n : 0)) * across, 2 * kThreads, sizeof(Shared)},
         context, job);
  job.second_launch = true;
  launch(kernel, {pieces.links * across, 2 * kThreads, sizeof(Shared)}, context, job);
}

}  // namespace mambacheck::impl::cuda::mamba1
