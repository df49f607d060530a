// Questions about sizes, and about how a tensor lies in memory.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "cuda/context.hpp"

namespace mambacheck::impl::cuda {

__host__ __device__ constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }

__host__ __device__ constexpr int bytes_of(Type type) {
  if (type == Type::f64 || type == Type::i64) return 8;
  return type == Type::f32 || type == Type::i32 ? 4 : 2;
}

__host__ __device__ inline bool present(const View& view) { return view.data != nullptr; }

inline bool same_memory(const View& a, const View& b) {
  return a.data == b.data && a.type == b.type && std::ranges::equal(a.stride, b.stride);
}

inline bool all_of_type(Type type, std::initializer_list<const View*> views) {
  return std::all_of(views.begin(), views.end(),
                     [type](const View* view) { return !present(*view) || view->type == type; });
}

// Whether the tensor has this type, and can be accessed along `axis` in aligned runs of `width`.
inline bool has_runs(const View& view, Type type, int axis, int width) {
  if (view.type != type || view.stride[axis] != 1) return false;
  for (int other = 0; other < 5; ++other) {
    if (other != axis && view.stride[other] % width != 0) return false;
  }
  return reinterpret_cast<std::uintptr_t>(view.data) % (width * bytes_of(type)) == 0;
}

inline bool absent_or_has_runs(const View& view, Type type, int axis, int width) {
  return !present(view) || has_runs(view, type, axis, width);
}

}  // namespace mambacheck::impl::cuda
