// Moves data between the caller's tensors, of any type and strides, and the kernels' matrices.
#pragma once

#include <initializer_list>
#include <optional>
#include <type_traits>

#include "common/problem.hpp"
#include "cpu/numeric/formats.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

template <class T>
inline constexpr Type kTypeOf = std::is_same_v<T, double>  ? Type::f64
                                : std::is_same_v<T, float> ? Type::f32
                                : std::is_same_v<T, Half>  ? Type::f16
                                                           : Type::bf16;

constexpr Index size_of(Type type) {
  if (type == Type::f64 || type == Type::i64) return 8;
  return type == Type::f32 || type == Type::i32 ? 4 : 2;
}

inline bool present(const View& view) { return view.data != nullptr; }

// Two axes of a tensor, from some element on. Its sizes are those of the matrix that it meets.
struct Slice {
  char* data;
  Type type;
  Index row_stride, column_stride;

  // The caller's own memory as a matrix, if its type and layout allow that.
  template <class T>
  [[nodiscard]] std::optional<Matrix<T>> as_matrix(Index rows, Index columns) const {
    if (data == nullptr || type != kTypeOf<T> || column_stride != 1) return std::nullopt;
    return Matrix<T>{reinterpret_cast<T*>(data), rows, columns, row_stride};
  }
  // The same, if its rows are also whole vectors.
  template <class T>
  [[nodiscard]] std::optional<Matrix<T>> as_padded_matrix(Index rows, Index columns) const {
    return columns % kLanes<T> == 0 ? as_matrix<T>(rows, columns) : std::nullopt;
  }
};

// `at` holds the leading indices of the first element; the others are 0.
inline Slice slice(const View& view, std::initializer_list<Index> at, int row_axis,
                   int column_axis) {
  Index offset = 0;
  const Index* stride = view.stride;
  for (const Index index : at) offset += index * *stride++;
  char* data =
      present(view) ? static_cast<char*>(view.data) + offset * size_of(view.type) : nullptr;
  return {data, view.type, view.stride[row_axis], view.stride[column_axis]};
}

// For a matrix of one row.
inline Slice slice(const View& view, std::initializer_list<Index> at, int axis) {
  return slice(view, at, axis, axis);
}

template <class T>
Slice slice_of(Matrix<T> matrix) {
  return {reinterpret_cast<char*>(matrix.data), kTypeOf<T>, matrix.stride, 1};
}

// An absent tensor reads as zeros, and ignores what is written.
template <class Real>
void read(const Slice& from, Matrix<Real> to);
template <class Real>
void write(Matrix<Real> from, const Slice& to);

// The caller's own memory if it can stand in for the buffer, or else the buffer, filled from it.
template <class Real>
Matrix<Real> view_or_read(const Slice& from, Matrix<Real> buffer) {
  if (const auto view = from.as_padded_matrix<Real>(buffer.rows, buffer.columns)) return *view;
  read(from, buffer);
  return buffer;
}

}  // namespace mambacheck::impl::cpu
