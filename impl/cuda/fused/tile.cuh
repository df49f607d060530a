// Tiles of 16-bit operands in shared memory, and the ways in and out of them.
#pragma once

#include "cuda/device/copy.cuh"
#include "cuda/device/mma.cuh"
#include "cuda/fused/job.cuh"

namespace mambacheck::impl::cuda::fused {

constexpr int kGroup = 4 * kWarp;  // a warpgroup

__device__ __forceinline__ int group_thread() { return threadIdx.x % kGroup; }
__device__ __forceinline__ int group_warp() { return group_thread() / kWarp; }

// The shuffle lets the compiler see that a whole warp takes the same branch.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

constexpr int kRun = 8;  // elements in 16 bytes
constexpr int kRuns = kTile / kRun;

// The run of a row that this thread copies.
__device__ __forceinline__ int own_run() { return threadIdx.x % kRuns; }

// Rows of 128 bytes, whose runs are permuted as wgmma's 128-byte swizzle expects. That also spreads
// the runs of one column over all banks.
template <int kRows>
struct alignas(1024) Rows {
  uint4 runs[kRows][kRuns];

  __device__ uint4& at(int row, int run) { return runs[row][run ^ (row & 7)]; }
};
using Tile = Rows<kTile>;

// A warp's 16 x 16 block, as the left operand of a product. Word j is the pair of elements that
// registers 2j and 2j + 1 of a result would hold.
using Block = unsigned[4];
constexpr int kBlocks = kTile / 16;  // along a tile's side

// A warp's 16 rows of a product of tiles.
using Result = float[kBlocks * 8];

// Row `line` of the 8 x 8 quarter that gives word j of the block at (row, column), in blocks.
template <bool kTransposed, int kRows>
__device__ __forceinline__ uint4& quarter_row(Rows<kRows>& tile, int row, int column, int j,
                                              int line) {
  const int down = kTransposed ? j / 2 : j % 2, across = kTransposed ? j % 2 : j / 2;
  return tile.runs[16 * row + 8 * down + line][(2 * column + across) ^ line];
}

template <bool kTransposed, int kRows>
__device__ __forceinline__ unsigned block_address(Rows<kRows>& tile, int row, int column) {
  const unsigned lane = threadIdx.x % kWarp;
  return shared_address(&quarter_row<kTransposed>(tile, row, column, lane / 8, lane % 8));
}

template <bool kTransposed, int kRows>
__device__ __forceinline__ void load_block(Block& block, Rows<kRows>& tile, int row, int column) {
#define MC_LDMATRIX(layout)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(block[0]), "=r"(block[1]), "=r"(block[2]), "=r"(block[3])          \
               : "r"(block_address<kTransposed>(tile, row, column)))
  if constexpr (kTransposed) {
    MC_LDMATRIX(".trans");
  } else {
    MC_LDMATRIX("");
  }
#undef MC_LDMATRIX
}

}  // namespace mambacheck::impl::cuda::fused
