// A block serves one head. These are its place in the call, and its arrays in shared memory.
#pragma once

#include "cuda/device/copy.cuh"
#include "cuda/device/launch.cuh"
#include "cuda/step/job.hpp"

namespace mambacheck::impl::cuda::step {

struct Head {
  const Job& job;
  const unsigned row, h, group;
  float* const state;  // [P,N], or empty if writes are pending

  __device__ Head(const Job& job, float* memory)
      : job(job),
        row(blockIdx.x / static_cast<unsigned>(job.H)),
        h(blockIdx.x - row * job.H),
        group(h / static_cast<unsigned>(job.heads_in_group)),
        state(memory) {}

  // The writes are the token's R, then the R before it, then any that are pending. A key is turned,
  // and a value has its weight.
  __device__ float* key(int write) const { return state + job.offsets.keys + write * job.N; }
  __device__ float* value(int write) const { return along_p(job.offsets.values, write); }
  __device__ float* query(int r) const { return state + job.offsets.queries + r * job.N; }
  __device__ float* y(int r) const { return along_p(job.offsets.y, r); }
  __device__ float* gain(int r) const { return along_p(job.offsets.gains, r); }
  __device__ float& decay() const { return state[job.offsets.scores]; }
  __device__ int& pending_count() const {
    return reinterpret_cast<int&>(state[job.offsets.scores + 1]);
  }
  __device__ float& score(int write) const { return state[job.offsets.scores + 2 + write]; }

  template <class T>
  __device__ T* in(const Rows& rows, int rank = 0) const {
    return rows.at<T>(row, h, rank);
  }

  // An absent tensor reads as `absent`.
  template <class T>
  __device__ float read(const Rows& rows, int rank, int i, float absent = 0) const {
    return static_cast<float>(rows ? in<T>(rows, rank)[i] : T(absent));
  }

  template <class T>
  __device__ float read(const EitherType& tensor, int p) const {
    const std::byte* place =
        in<std::byte>(tensor.rows) + std::size_t{tensor.channel_bytes} * static_cast<unsigned>(p);
    const float wide = tensor.rows && !tensor.narrow ? *reinterpret_cast<const float*>(place) : 0;
    const T narrow = tensor.narrow ? *reinterpret_cast<const T*>(place) : T(0);
    return wide + static_cast<float>(narrow);
  }

  __device__ void prefetch() const {
    if (threadIdx.x == kWarp) prefetch_to_l2(in<float>(job.initial.h), 4 * job.P * job.N);
  }

  // Device memory is fastest if the state is read and written in order.
  __device__ void start_load() const {
    const float* from = in<float>(job.initial.h);

#pragma unroll 8
    for (int i = 4 * threadIdx.x; i < job.offsets.keys; i += 4 * kThreads)
      start_copy<16>(state + i, from + i, static_cast<bool>(job.initial.h));
  }

  // Begins with a barrier. The block must live until await_store().
  __device__ void start_store() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (!job.final.h || threadIdx.x != kThreads - 1) return;
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
        "cp.async.bulk.commit_group;" ::"l"(in<float>(job.final.h)),
        "r"(shared_address(state)), "r"(4 * job.offsets.keys)
        : "memory");
#else
    __syncthreads();
    if (!job.final.h) return;
#pragma unroll 8
    for (int i = threadIdx.x; i < job.offsets.keys / 4; i += kThreads)
      in<float4>(job.final.h)[i] = reinterpret_cast<float4*>(state)[i];
#endif
  }

  __device__ static void await_store() {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
  }

 private:
  __device__ float* along_p(int offset, int i) const {
    return state + offset + i * job.offsets.pitch;
  }
};

}  // namespace mambacheck::impl::cuda::step
