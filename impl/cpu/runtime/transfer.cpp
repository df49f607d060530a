#include "cpu/runtime/transfer.hpp"

#include <algorithm>

#include "cpu/numeric/formats.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/transpose.hpp"

namespace mambacheck::impl::cpu {
namespace {

template <class T>
struct Strided {
  T* data;
  Index row_stride, column_stride;
};

template <class From, class To>
void copy(Strided<From> from, Strided<To> to, Index rows, Index columns) {
  const bool contiguous = from.column_stride == 1 && to.column_stride == 1;
  if constexpr (std::is_same_v<From, To>) {
    if (!contiguous && from.row_stride == 1 && to.column_stride == 1) {
      return transpose<To>({from.data, columns, rows, from.column_stride},
                           {to.data, rows, columns, to.row_stride});
    }
    if (!contiguous && from.column_stride == 1 && to.row_stride == 1) {
      return transpose<To>({from.data, rows, columns, from.row_stride},
                           {to.data, columns, rows, to.column_stride});
    }
  }
  for (Index row = 0; row < rows; ++row) {
    const From* source = from.data + row * from.row_stride;
    To* target = to.data + row * to.row_stride;
    if (contiguous) {
      for_lanes(columns, [=](Index i) { target[i] = convert<To>(source[i]); });
    } else {
      for (Index i = 0; i < columns; ++i) {
        target[i * to.column_stride] = convert<To>(source[i * from.column_stride]);
      }
    }
  }
}

template <class T>
Strided<T> typed(const Slice& slice) {
  return {reinterpret_cast<T*>(slice.data), slice.row_stride, slice.column_stride};
}

template <class Visitor>
void visit(const Slice& slice, Visitor visitor) {
  if (slice.type == Type::f32) return visitor(typed<float>(slice));
  if (slice.type == Type::f64) return visitor(typed<double>(slice));
  if (slice.type == Type::f16) return visitor(typed<Half>(slice));
  return visitor(typed<BFloat>(slice));
}

// Converting and transposing both vectorise, but only one after the other.
template <class Real>
bool needs_both(const Slice& slice, Matrix<Real> matrix) {
  return slice.type != kTypeOf<Real> && slice.row_stride == 1 && slice.column_stride != 1 &&
         matrix.rows >= kLanes<Real> && matrix.columns >= kLanes<Real>;
}

// Calls move(part of the slice, transposed; part of the matrix; memory of the former's shape).
template <class Real, class Move>
void in_squares(const Slice& slice, Matrix<Real> matrix, Move move) {
  constexpr Index kSide = 32;
  alignas(kCacheLine) Real square[kSide * kSide];
  for (Index j = 0; j < matrix.columns; j += kSide) {
    for (Index i = 0; i < matrix.rows; i += kSide) {
      const Index rows = std::min(kSide, matrix.rows - i);
      const Index columns = std::min(kSide, matrix.columns - j);
      char* start = slice.data + (i + j * slice.column_stride) * size_of(slice.type);
      move(Slice{start, slice.type, slice.column_stride, 1},
           matrix.row_range(i, rows).column_range(j, columns),
           Matrix<Real>{square, columns, rows, kSide});
    }
  }
}

}  // namespace

template <class Real>
[[gnu::noinline]] void read(const Slice& from, Matrix<Real> to) {
  if (from.data == nullptr) return set_zero(to);
  if (needs_both(from, to)) {
    return in_squares(from, to, [](const Slice& source, Matrix<Real> part, Matrix<Real> square) {
      read(source, square);
      transpose(square, part);
    });
  }
  visit(from, [&](auto source) {
    copy(source, Strided<Real>{to.data, to.stride, 1}, to.rows, to.columns);
  });
}

template <class Real>
[[gnu::noinline]] void write(Matrix<Real> from, const Slice& to) {
  if (to.data == nullptr) return;
  if (needs_both(to, from)) {
    return in_squares(to, from, [](const Slice& target, Matrix<Real> part, Matrix<Real> square) {
      transpose(part, square);
      write(square, target);
    });
  }
  visit(to, [&](auto target) {
    copy(Strided<Real>{from.data, from.stride, 1}, target, from.rows, from.columns);
  });
}

template void read(const Slice&, Matrix<float>);
template void read(const Slice&, Matrix<double>);
template void write(Matrix<float>, const Slice&);
template void write(Matrix<double>, const Slice&);

}  // namespace mambacheck::impl::cpu
