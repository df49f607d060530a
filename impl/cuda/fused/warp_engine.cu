// The fused kernel on mma.sync, for compute capability 8.0 and up.
#include "cuda/fused/kernel.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

struct WarpEngine {
  static constexpr int kBlocksPerSm = 1;

  template <class T, bool kTransposed>
  __device__ static void multiply(Result& result, const Block& left, Tile& tile, int k, bool add) {
#pragma unroll
    for (float& element : result) element = add ? element : 0;
#pragma unroll
    for (int n = 0; n < kBlocks; ++n) {
      Block right;
      load_block<kTransposed>(right, tile, kTransposed ? k : n, kTransposed ? n : k);
      mma<T>(result + 8 * n, left, right[0], right[2]);
      mma<T>(result + 8 * n + 4, left, right[1], right[3]);
    }
  }

  template <class T>
  __device__ static void multiply_tiles(Result& result, Tile& left, Tile& right, int k, bool add) {
    Block block;
    load_block<false>(block, left, group_warp(), k);
    multiply<T, false>(result, block, right, k, add);
  }

  template <bool kTransposed, int kRows>
  __device__ static void store_block(const Block& block, Rows<kRows>& tile, int row, int column) {
    __syncwarp();  // other lanes may have read these words
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      unsigned word = block[j];
      if (kTransposed) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
      uint4& run = quarter_row<kTransposed>(tile, row, column, j, lane_id() / 4);
      reinterpret_cast<unsigned*>(&run)[lane_id() % 4] = word;
    }
  }

  // These products are ordinary instructions, and every warp has registers enough.
  template <class... Registers>
  __device__ static void begin(Registers&...) {}
  __device__ static void commit() {}
  template <class... Registers>
  __device__ static void wait(Registers&...) {}
  __device__ static void publish() {}
  __device__ static void take_registers() {}
  __device__ static void release_registers() {}
};

}  // namespace

Kernel warp_kernel(const AnyScan& scan, Type operand, Pass pass) {
  return select_kernel<WarpEngine>(scan, operand, pass);
}

}  // namespace mambacheck::impl::cuda::fused
