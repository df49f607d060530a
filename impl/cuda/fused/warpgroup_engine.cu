// The fused kernel on wgmma, for compute capability 9.0 only.
#include "cuda/fused/kernel.cuh"

namespace mambacheck::impl::cuda::fused {
namespace {

#define MC_EIGHT(r, i)                                                                        \
  "+f"(r[i]), "+f"(r[i + 1]), "+f"(r[i + 2]), "+f"(r[i + 3]), "+f"(r[i + 4]), "+f"(r[i + 5]), \
      "+f"(r[i + 6]), "+f"(r[i + 7])

// Operands %0 to %31 are the result, %32 says whether to add to it, and the rest follow.
#define MC_WGMMA_AS(type, operands, ...)                                                     \
  asm volatile(                                                                              \
      "{\n.reg .pred add;\nsetp.ne.b32 add, %32, 0;\n"                                       \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                            \
      " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,"             \
      "%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, " operands ";\n}"                   \
      : MC_EIGHT(result, 0), MC_EIGHT(result, 8), MC_EIGHT(result, 16), MC_EIGHT(result, 24) \
      : "r"(int{add}), __VA_ARGS__)

#define MC_WGMMA(...)                 \
  if constexpr (kIsHalf<T>) {         \
    MC_WGMMA_AS("f16", __VA_ARGS__);  \
  } else {                            \
    MC_WGMMA_AS("bf16", __VA_ARGS__); \
  }

#define MC_STMATRIX(layout)                                                                     \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 [%0], {%1,%2,%3,%4};" ::"r"( \
                   block_address<kTransposed>(tile, row, column)),                              \
               "r"(block[0]), "r"(block[1]), "r"(block[2]), "r"(block[3]))

struct WarpgroupEngine {
  static constexpr int kBlocksPerSm = 2;

  template <class T, bool kTransposed>
  __device__ static void multiply(Result& result, const Block& left, Tile& tile, int k, bool add) {
    MC_WGMMA("{%33,%34,%35,%36}, %37, add, 1, 1, %38", "r"(left[0]), "r"(left[1]), "r"(left[2]),
             "r"(left[3]), "l"(describe<kTransposed>(tile, k)), "n"(int{kTransposed}))
  }

  template <class T>
  __device__ static void multiply_tiles(Result& result, Tile& left, Tile& right, int k, bool add) {
    MC_WGMMA("%33, %34, add, 1, 1, 0, 0", "l"(describe<false>(left, k)),
             "l"(describe<false>(right, k)))
  }

  template <bool kTransposed, int kRows>
  __device__ static void store_block(const Block& block, Rows<kRows>& tile, int row, int column) {
    if constexpr (kTransposed) {
      MC_STMATRIX(".trans");
    } else {
      MC_STMATRIX("");
    }
  }

  template <class... Registers>
  __device__ static void begin(Registers&... registers) {
    (pin(registers), ...);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }

  __device__ static void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  template <class... Registers>
  __device__ static void wait(Registers&... registers) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    (pin(registers), ...);
  }

  __device__ static void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  // Two blocks leave 128 registers a thread, and the mixers need more than the turners.
  __device__ static void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 160;"); }
  __device__ static void release_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 96;");
  }

 private:
  // The k-th block of 16 columns or rows: its address and the distance between groups of 8 rows,
  // both in units of 16 bytes, and the 128-byte swizzle.
  template <bool kRows>
  __device__ static std::uint64_t describe(Tile& tile, int k) {
    constexpr std::uint64_t kEightRows = 8 * kRuns;
    const unsigned start = shared_address(&tile) / 16 + k * (kRows ? 16 * kRuns : 2);
    return std::uint64_t{1} << 62 | kEightRows << 32 | start;
  }

  // Keeps the compiler from moving a use of the registers across a fence or a wait.
  __device__ static void pin(float& value) { asm volatile("" : "+f"(value)); }
  __device__ static void pin(unsigned& value) { asm volatile("" : "+r"(value)); }
  template <class Element, int kCount>
  __device__ static void pin(Element (&values)[kCount]) {
#pragma unroll
    for (Element& value : values) pin(value);
  }
};

}  // namespace

Kernel warpgroup_kernel(const AnyScan& scan, Type operand, Pass pass) {
  return select_kernel<WarpgroupEngine>(scan, operand, pass);
}

}  // namespace mambacheck::impl::cuda::fused
