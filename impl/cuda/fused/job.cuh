// What the host tells the fused kernel.
//
// A block runs one segment of one sequence, for one head and 64 channels of P. A sequence with
// several segments takes three launches: all segments but the last are summarised from a zero state
// and phase, the summaries are linked into each segment's opening, and then the outputs are made.
#pragma once

#include "cuda/device/phase.cuh"
#include "cuda/device/selection.cuh"
#include "cuda/device/sequences.cuh"

namespace mambacheck::impl::cuda::fused {

constexpr int kTile = 64;     // rows and columns of every operand
constexpr int kMimoRank = 4;  // lower ranks are padded to it

// In units of 2^-32 of a turn: sums are exact, in any order, and wrap by themselves.
using Phase = std::uint32_t;

__device__ __forceinline__ Phase to_phase(double turns) { return __double2ll_rn(turns * 0x1p32); }
__device__ __forceinline__ double phase_turns(Phase phase) { return phase * 0x1p-32; }

// Good to 2^-21, which is far below the rounding of a 16-bit operand.
__device__ __forceinline__ Rotation rotation_by(Phase phase) {
  Rotation turn;
  __sincosf(static_cast<int>(phase) * static_cast<float>(kTwoPi * 0x1p-32), &turn.sin, &turn.cos);
  return turn;
}

struct SegmentStates {
  float* state;  // [segments,H,P,N]
  Phase* phase;  // [segments,H,S]
};

// Only sequences with several segments have summaries and openings.
struct Job {
  AnyScan scan;
  Pieces segments;
  SegmentStates summaries = {};  // one for each link
  SegmentStates openings = {};   // two for each link
  float* decays = nullptr;       // [links,H], of whole segments
  double* turns = nullptr;       // [n,H,S] at each sequence's end, if the final state is wanted
  Piece* order = nullptr;        // [slots] of a packed row, the longest first
  unsigned round = 0;            // see mirrored()

  // The GPU deals its first blocks out in rounds, one to each multiprocessor. With the second round
  // reversed, the longest segments meet the shortest, and soon have a multiprocessor to themselves.
  __device__ unsigned mirrored(unsigned block) const {
    return block >= round && block < 2 * round ? 3 * round - 1 - block : block;
  }

  __device__ Piece segment_at(Size place) const {
    if (place >= segments.slots) return {};
    return order != nullptr ? order[place] : segments.in_batch(scan, place);
  }

  // The indices of a segment's head in those tensors.
  __device__ Size summary_index(const Sequence& sequence, Size position, Size h) const {
    return (segments.first_link(sequence) + position) * scan.H + h;
  }
  __device__ Size opening_index(const Sequence& sequence, Size position, Size h) const {
    return (2 * segments.first_link(sequence) + position) * scan.H + h;
  }
};

enum class Pass { summaries, outputs };

struct Kernel {
  void (*function)(Job);
  int threads, shared_bytes;
  int resident;  // blocks on a multiprocessor
};

// The same kernel, on the warp-wide products of sm_80 or on the warpgroup products of sm_90a.
Kernel warp_kernel(const AnyScan& scan, Type operand, Pass pass);
Kernel warpgroup_kernel(const AnyScan& scan, Type operand, Pass pass);

// Also fills the order.
void link_segments(const Job& job, Context& context);

}  // namespace mambacheck::impl::cuda::fused
