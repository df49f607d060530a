// Moves tiles of tokens and channels between any tensor and shared memory.
//
// An element costs 16 exponentials, so there is time to move each on its own. No stride, length or
// alignment is then special.
#pragma once

#include "cuda/device/mma.cuh"
#include "cuda/mamba1/scan.hpp"

namespace mambacheck::impl::cuda::mamba1 {

constexpr int kChannels = 64;        // of a block
constexpr int kTokens = 32;          // of a tile
constexpr int kThreads = 128;        // in each half of a block
constexpr int kPitch = kTokens + 4;  // spreads rows over the banks

using Tile = float[kChannels][kPitch];
using KeyTile = float[kTokens][2 * kEntries + 4];  // B, then C

// Of a thread in its half of the block.
__device__ __forceinline__ int rank() { return threadIdx.x % kThreads; }

__device__ __forceinline__ void read_four(const float& from, float* to) {
  const float4 four = reinterpret_cast<const float4&>(from);
  to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

__device__ __forceinline__ void write_four(const float* from, float& to) {
  reinterpret_cast<float4&>(to) = {from[0], from[1], from[2], from[3]};
}

// Evenly spaced elements on their way from memory. Nothing waits for them until they are read.
template <class T, int kCount>
class Arriving {
 public:
  // Only the first `valid` exist. The others read as 0, or as minus infinity.
  template <bool kInfinite = false>
  __device__ __forceinline__ void request(const T* from, Size step, int valid) {
    constexpr unsigned kMinusInfinity = sizeof(T) == 4 ? 0xff800000 : kIsHalf<T> ? 0xfc00 : 0xff80;
    if (valid >= kCount) {
#pragma unroll
      for (int i = 0; i < kCount; ++i, from += step) bits_[i] = fetch(from);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i, from += step) {
        bits_[i] = kInfinite ? kMinusInfinity : 0;
        if (i < valid) bits_[i] = fetch(from);
      }
    }
  }

  __device__ __forceinline__ float operator[](int i) const {
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(bits_[i]);
    } else {
      return unpack<T>(bits_[i]).x;
    }
  }

 private:
  __device__ __forceinline__ static unsigned fetch(const T* from) {
    unsigned bits;
    if constexpr (sizeof(T) == 4) {
      asm volatile("ld.global.L2::128B.b32 %0, [%1];" : "=r"(bits) : "l"(from));
    } else {
      asm volatile("ld.global.L2::128B.u16 %0, [%1];" : "=r"(bits) : "l"(from));
    }
    return bits;
  }

  unsigned bits_[kCount];
};

// A thread's share of a tile. If a tensor's tokens lie side by side, so do those of a warp's lanes,
// and each lane has several channels. Otherwise it is the other way round.
struct Strip {
  static constexpr int kLength = kChannels * kTokens / kThreads;

  bool by_token;
  int channel, token;  // the first

  __device__ explicit Strip(const View& view)
      : by_token(view.stride[1] == 1),
        channel(by_token ? rank() / kTokens * kLength : rank() % kChannels),
        token(by_token ? rank() % kTokens : rank() / kChannels * kLength) {}

  __device__ Size step(const View& view) const { return view.stride[by_token ? 2 : 1]; }

  // How many of its elements exist, in a tile that has only so many channels and tokens.
  __device__ int valid(int channels, int tokens) const {
    if (by_token) return token < tokens ? channels - channel : 0;
    return channel < channels ? tokens - token : 0;
  }

  __device__ __forceinline__ void write(const float (&values)[kLength], Tile& tile) const {
    if (by_token) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) tile[channel + i][token] = values[i];
    } else {
#pragma unroll
      for (int i = 0; i < kLength; i += 4) write_four(values + i, tile[channel][token + i]);
    }
  }

  // From one value for each channel.
  __device__ __forceinline__ void spread(const float* from, float (&values)[kLength]) const {
    if (by_token) {
#pragma unroll
      for (int i = 0; i < kLength; i += 4) read_four(from[channel + i], values + i);
    } else {
#pragma unroll
      for (float& value : values) value = from[channel];
    }
  }

  __device__ __forceinline__ void add(const Tile& a, const Tile& b, float (&sums)[kLength]) const {
    if (by_token) {
#pragma unroll
      for (int i = 0; i < kLength; ++i) sums[i] = a[channel + i][token] + b[channel + i][token];
    } else {
#pragma unroll
      for (int i = 0; i < kLength; i += 4) {
        float other[4];
        read_four(a[channel][token + i], sums + i);
        read_four(b[channel][token + i], other);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[i + j] += other[j];
      }
    }
  }
};

// A thread's share of a tile of B or C: some entries of one token.
struct KeyStrip {
  static constexpr int kLength = kEntries * kTokens / kThreads;
  static constexpr int kInToken = kEntries / kLength;

  int entry, token;

  __device__ explicit KeyStrip(const View& view)
      : entry((view.stride[1] == 1 ? rank() / kTokens : rank() % kInToken) * kLength),
        token(view.stride[1] == 1 ? rank() % kTokens : rank() / kInToken) {}
};

template <class T>
__device__ __forceinline__ void put(float value, T* to) {
  if constexpr (sizeof(T) == 4) {
    *to = value;
  } else {
    // Rounding a single number would occupy the unit for exponentials.
    *reinterpret_cast<unsigned short*>(to) = static_cast<unsigned short>(pack<T>({value, 0}));
  }
}

// Writes the first `valid` values.
template <class T, int kCount>
__device__ __forceinline__ void send(const float (&values)[kCount], T* to, Size step, int valid) {
  if (valid >= kCount) {
#pragma unroll
    for (int i = 0; i < kCount; ++i, to += step) put(values[i], to);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i, to += step) {
      if (i < valid) put(values[i], to);
    }
  }
}

}  // namespace mambacheck::impl::cuda::mamba1
