// Launches kernels, and runs a function once for each index on a thread or a warp.
#pragma once

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

__device__ __forceinline__ int lane_id() { return threadIdx.x % kWarp; }

// The sum over each group of kLanes neighbouring lanes, in all of them.
template <int kLanes = kWarp, class Real>
__device__ __forceinline__ Real lane_sum(Real value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

// A flat index, taken apart from the fastest axis to the slowest.
struct Index {
  Size rest;

  __device__ Size take(Size extent) {
    const Size whole = rest;
    rest /= extent;
    return whole - rest * extent;
  }
};

struct Grid {
  Size blocks;
  int threads;
  Size shared_bytes = 0;
  bool starts_early = false;  // the kernel calls await_earlier_work() before it touches memory
};

// From Hopper on, a kernel's blocks can start while the last blocks of the one before it drain.
__device__ __forceinline__ void admit_later_work() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ __forceinline__ void await_earlier_work(bool admits = true) {
  if (admits) admit_later_work();
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Code that the driver compiles from an older GPU's PTX lacks that wait. It is static, because
// files are built for different GPUs.
static inline bool can_start_early(const Device& device) {
  constexpr int kBuilt[] = {__CUDA_ARCH_LIST__};
  return device.major >= 9 && std::count(std::begin(kBuilt), std::end(kBuilt),
                                         100 * device.major + 10 * device.minor) > 0;
}

constexpr Size kDefaultSharedBytes = 48 * 1024;

template <class... Parameters, class... Arguments>
static void launch(void (*kernel)(Parameters...), Grid grid, const Context& context,
                   const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > std::numeric_limits<int>::max()) {
    throw std::length_error("the call needs more blocks than a grid can have");
  }
  if (grid.shared_bytes > kDefaultSharedBytes) {
    allow_shared_memory(reinterpret_cast<const void*>(kernel), context.device);
  }
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t configuration{dim3(grid.blocks),
                                         dim3(grid.threads),
                                         static_cast<std::size_t>(grid.shared_bytes),
                                         context.stream,
                                         &early,
                                         grid.starts_early && can_start_early(context.device)};
  check(cudaLaunchKernelEx(&configuration, kernel, arguments...), "launching a kernel");
}

constexpr int kForEachThreads = 128;

template <int kLanes, class Body>
__global__ void __launch_bounds__(kForEachThreads)
    for_each_kernel(Size count, const __grid_constant__ Body body) {
  const Size index = (Size{blockIdx.x} * kForEachThreads + threadIdx.x) / kLanes;
  if (index < count) body(Index{index});
}

// Calls body(Index) for each index below count, on kLanes neighbouring threads at once.
template <int kLanes = 1, class Body>
void for_each(Size count, const Context& context, const Body& body) {
  const Grid grid{ceil_div(count * kLanes, kForEachThreads), kForEachThreads};
  launch(for_each_kernel<kLanes, Body>, grid, context, count, body);
}

}  // namespace mambacheck::impl::cuda
