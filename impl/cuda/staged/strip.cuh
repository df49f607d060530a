// A tensor's elements at a few neighbouring tokens, whatever its type. One branch on the type
// serves them all.
#pragma once

#include "cuda/device/access.cuh"

namespace mambacheck::impl::cuda::staged {

constexpr int kStrip = 8;

// Calls visit(i, element) for the first `count` tokens from an offset on.
template <class Element, class Visit>
__device__ __forceinline__ void each_in_strip(int count, const View& view, Size first,
                                              Visit visit) {
  Element* place = static_cast<Element*>(view.data) + first;
  const Size bytes = view.stride[1] * static_cast<Size>(sizeof(Element));
#pragma unroll
  for (int i = 0; i < kStrip; ++i) {
    __builtin_assume(__isGlobal(place));
    if (i < count) visit(i, *place);
    // Or the compiler would keep every multiple of the stride in registers.
    asm volatile("add.s64 %0, %0, %1;" : "+l"(place) : "l"(bytes));
  }
}

// Nothing waits for the loads until an element is used.
class Strip {
 public:
  // Those from `count` on read as 0.
  template <class... Indices>
  __device__ Strip(int count, const View& view, Indices... indices) : type_(view.type) {
    const auto fetch = [&](int i, auto element) { bits_[i] = bits_of(element); };
    const Size first = offset(view, indices...);
    if (type_ == Type::f32) {
      each_in_strip<unsigned>(count, view, first, fetch);
    } else if (type_ == Type::f64) {
      each_in_strip<double>(count, view, first, fetch);
    } else {
      each_in_strip<unsigned short>(count, view, first, fetch);
    }
  }

  __device__ void read(float (&values)[kStrip]) const {
    if (type_ == Type::f16) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) values[i] = __half2float(__ushort_as_half(bits_[i]));
    } else {
#pragma unroll
      for (int i = 0; i < kStrip; ++i)
        values[i] = __uint_as_float(bits_[i] << (type_ == Type::bf16 ? 16 : 0));
    }
  }

 private:
  __device__ static unsigned bits_of(unsigned bits) { return bits; }
  __device__ static unsigned bits_of(unsigned short bits) { return bits; }
  __device__ static unsigned bits_of(double value) {
    return __float_as_uint(static_cast<float>(value));
  }

  Type type_;
  unsigned bits_[kStrip] = {};
};

template <class... Indices>
__device__ void store_strip(const float (&values)[kStrip], int count, const View& view,
                            Indices... indices) {
  const auto put = [&]<class Element>(int i, Element& element) { element = Element(values[i]); };
  const Size first = offset(view, indices...);
  if (view.type == Type::f32) {
    each_in_strip<float>(count, view, first, put);
  } else if (view.type == Type::bf16) {
    each_in_strip<__nv_bfloat16>(count, view, first, put);
  } else if (view.type == Type::f16) {
    each_in_strip<__half>(count, view, first, put);
  } else {
    each_in_strip<double>(count, view, first, put);
  }
}

}  // namespace mambacheck::impl::cuda::staged
