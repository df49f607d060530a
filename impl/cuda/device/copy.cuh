// Copies from global to shared memory that pass through no register.
#pragma once

namespace mambacheck::impl::cuda {

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Fills with zeros, and reads nothing, if the source is not `valid`.
template <int kBytes>
__device__ __forceinline__ void start_copy(void* to, const void* from, bool valid) {
#define MC_COPY(cache)                                                                \
  asm volatile("{\n.reg .pred ignore;\nsetp.eq.s32 ignore, %2, 0;\ncp.async." cache   \
               ".shared.global [%0], [%1], %3, ignore;\n}" ::"r"(shared_address(to)), \
               "l"(from), "r"(int{valid}), "n"(kBytes)                                \
               : "memory")
  if constexpr (kBytes == 16) {
    MC_COPY("cg");
  } else {
    MC_COPY("ca");
  }
#undef MC_COPY
}

// A hint, which is safe while earlier kernels still write there. Both are multiples of 16.
__device__ __forceinline__ void prefetch_to_l2([[maybe_unused]] const void* from,
                                               [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Waits for this thread's copies.
__device__ __forceinline__ void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

}  // namespace mambacheck::impl::cuda
