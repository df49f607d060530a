// What the two halves of a prefill's block share.
#pragma once

#include "cuda/device/barrier.cuh"
#include "cuda/device/sequences.cuh"
#include "cuda/mamba1/tile.cuh"

namespace mambacheck::impl::cuda::mamba1 {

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

// The block's channels, all of one group.
struct Channels {
  Size group, first;
  int count;
};

// One tile of tokens.
struct Stage {
  Tile dt, u;
  Tile first_y;
  float gap[16];  // so that the two halves of y meet different banks
  Tile second_y;
  KeyTile keys;
};

struct Shared {
  Stage stages[2];
  float bias[kChannels];
};

// Each half calls it before the first tile, and after every tile.
__device__ __forceinline__ void swap_stages() { meet_across_jobs<2 * kThreads>(); }

}  // namespace mambacheck::impl::cuda::mamba1
