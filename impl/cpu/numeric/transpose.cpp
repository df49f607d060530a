#include "cpu/numeric/transpose.hpp"

#include <algorithm>
#include <bit>

#include "cpu/numeric/simd.hpp"

namespace mambacheck::impl::cpu {
namespace {

// Each round moves one bit of the column index into the row index.
template <int Rounds, class Real>
HWY_INLINE void unzip(Vector<Real>* rows) {
  if constexpr (Rounds > 0) {
    constexpr Index kHalf = kWidth<Real> / 2;
    Vector<Real> next[kWidth<Real>];
#pragma GCC unroll 8
    for (Index i = 0; i < kHalf; ++i) {
      next[i] = ConcatEven(Tag<Real>(), rows[2 * i + 1], rows[2 * i]);
      next[i + kHalf] = ConcatOdd(Tag<Real>(), rows[2 * i + 1], rows[2 * i]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth<Real>; ++i) rows[i] = next[i];
    unzip<Rounds - 1, Real>(rows);
  }
}

template <class Real>
HWY_INLINE void transpose_square(const Real* from, Index from_stride, Real* to, Index to_stride) {
  const Tag<Real> d;
  Vector<Real> rows[kWidth<Real>];
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth<Real>; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
  unzip<std::countr_zero(std::size_t{kWidth<Real>}), Real>(rows);
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth<Real>; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
}

}  // namespace

template <class Real>
void transpose(Matrix<Real> from, Matrix<Real> to) {
  constexpr Index kSide = kWidth<Real>;
  if (from.rows < kSide || from.columns < kSide) {
    for (Index i = 0; i < from.rows; ++i) {
      for (Index j = 0; j < from.columns; ++j) to[j][i] = from[i][j];
    }
    return;
  }
  // The last square of each axis steps back to overlap its neighbour.
  for (Index row = 0; row < from.rows; row += kSide) {
    const Index i = std::min(row, from.rows - kSide);
    for (Index column = 0; column < from.columns; column += kSide) {
      const Index j = std::min(column, from.columns - kSide);
      transpose_square(from[i] + j, from.stride, to[j] + i, to.stride);
    }
  }
}

template void transpose(Matrix<float>, Matrix<float>);
template void transpose(Matrix<double>, Matrix<double>);

}  // namespace mambacheck::impl::cpu
