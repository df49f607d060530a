// What a call runs on: its device, its stream and its scratch memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "common/problem.hpp"

namespace mambacheck::impl::cuda {

using Size = std::int64_t;

// Throws if a CUDA call failed.
void check(cudaError_t status, const char* action);

struct Device {
  int ordinal = 0;
  int major = 0, minor = 0;  // compute capability
  int multiprocessors = 0;
  int shared_bytes = 0;          // the most that one block can have
  cudaMemPool_t pool = nullptr;  // keeps what is freed, so that later calls need no new memory
};

// The calling thread's device. Throws if there is none, or if the kernels cannot run on it.
const Device& current_device();

// Lets a kernel have all the shared memory of the current device. Only the first call takes time.
void allow_shared_memory(const void* kernel, const Device& device);

// Allows one-time set-up while the caller is capturing a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class Context {
 public:
  Context(cudaStream_t stream, Type operand)
      : device(current_device()), stream(stream), operand(operand) {}
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // Uninitialised memory, which goes back to the pool in stream order when the call returns.
  template <class T>
  T* scratch(Size count) {
    return static_cast<T*>(allocate(count * static_cast<Size>(sizeof(T))));
  }

  // Several arrays in one allocation, which takes the host less time.
  template <class... T, class... Counts>
  std::tuple<T*...> scratch_parts(Counts... counts) {
    char* next = scratch<char>((padded<T>(counts) + ...));
    const auto take = [&next](Size bytes) -> void* {
      return bytes == 0 ? nullptr : std::exchange(next, next + bytes);
    };
    return {static_cast<T*>(take(padded<T>(counts)))...};
  }

  const Device& device;
  cudaStream_t stream;
  Type operand;  // of matrix products: f32, f16 or bf16

 private:
  template <class T>
  static Size padded(Size count) {
    constexpr Size kAlignment = 256;
    return (count * static_cast<Size>(sizeof(T)) + kAlignment - 1) / kAlignment * kAlignment;
  }

  void* allocate(Size bytes);

  std::vector<void*> allocations_;
};

}  // namespace mambacheck::impl::cuda
