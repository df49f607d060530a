// Reads and writes elements of a View, whatever its type and strides.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/layout.hpp"

namespace mambacheck::impl::cuda {

// Calls choose(T{}) with the C++ type of a context's operands.
template <class Choose>
auto with_type(Type operand, Choose choose) {
  if (operand == Type::f32) return choose(float{});
  return operand == Type::f16 ? choose(__half{}) : choose(__nv_bfloat16{});
}

template <class... Indices>
__device__ __forceinline__ Size offset(const View& view, Indices... indices) {
  Size sum = 0;
  int axis = 0;
  ((sum += indices * view.stride[axis++]), ...);
  return sum;
}

// For a view whose type is known to be T.
template <class T, class... Indices>
__device__ __forceinline__ T* address(const View& view, Indices... indices) {
  return static_cast<T*>(view.data) + offset(view, indices...);
}

// An absent tensor reads as `absent`. The loads are predicated, because branches on the type would
// make each load wait for the one before.
template <class Real, class... Indices>
__device__ __forceinline__ Real load_or(Real absent, const View& view, Indices... indices) {
  const int bytes = present(view) ? bytes_of(view.type) : 0;
  const char* source = static_cast<const char*>(view.data) + offset(view, indices...) * bytes;
  unsigned short narrow = 0;
  float single = 0;
  double wide = 0;
  asm volatile(
      "{\n"
      ".reg .pred p;\n"
      "setp.eq.s32 p, %4, 2; @p ld.global.b16 %0, [%3];\n"
      "setp.eq.s32 p, %4, 4; @p ld.global.f32 %1, [%3];\n"
      "setp.eq.s32 p, %4, 8; @p ld.global.f64 %2, [%3];\n"
      "}"
      : "+h"(narrow), "+f"(single), "+d"(wide)
      : "l"(source), "r"(bytes));
  const float as_half = __half2float(__ushort_as_half(narrow));
  const float as_bfloat = __uint_as_float(static_cast<unsigned>(narrow) << 16);
  const float widened = view.type == Type::f16 ? as_half : as_bfloat;
  const Real value = bytes == 8 ? static_cast<Real>(wide) : Real(bytes == 4 ? single : widened);
  return bytes == 0 ? absent : value;
}

template <class Real = float, class... Indices>
__device__ __forceinline__ Real load(const View& view, Indices... indices) {
  return load_or(Real(0), view, indices...);
}

// Ways to read an operand, which usually has the precision's own type. An absent tensor reads as
// `absent`.
struct AnyTypes {
  template <class Real, class... Indices>
  __device__ static Real operand(Real absent, const View& view, Indices... indices) {
    return load_or(absent, view, indices...);
  }
};

template <class T>
struct UsualTypes {
  template <class Real, class... Indices>
  __device__ static Real operand(Real absent, const View& view, Indices... indices) {
    const T* place = address<T>(view, indices...);
    return static_cast<float>(present(view) ? *place : T(static_cast<float>(absent)));
  }
};

// Rounds once, to nearest. Does nothing if the tensor is absent.
template <class Real, class... Indices>
__device__ __forceinline__ void store(Real value, const View& view, Indices... indices) {
  if (!present(view)) return;
  if (view.type == Type::f32) {
    *address<float>(view, indices...) = static_cast<float>(value);
  } else if (view.type == Type::bf16) {
    *address<__nv_bfloat16>(view, indices...) = __nv_bfloat16(value);
  } else if (view.type == Type::f16) {
    *address<__half>(view, indices...) = __half(value);
  } else {
    *address<double>(view, indices...) = value;
  }
}

template <class... Indices>
__device__ __forceinline__ void copy_element(const View& from, const View& to, Indices... indices) {
  store(load<double>(from, indices...), to, indices...);
}

}  // namespace mambacheck::impl::cuda
