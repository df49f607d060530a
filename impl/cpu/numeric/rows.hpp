// Elementwise operations on rows. A result may be the very memory of an operand.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// Calls body(i) for each i < count, as one vectorised loop.
template <class Body>
[[gnu::always_inline]] inline void for_lanes(Index count, Body body) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) body(i);
}

template <class Real>
void set_zero(Matrix<Real> matrix) {
  for (Index i = 0; i < matrix.rows; ++i) std::fill_n(matrix[i], matrix.columns, Real{0});
}

template <class Real>
void scale_rows(Matrix<Real> from, Real factor, Matrix<Real> to) {
  for (Index row = 0; row < from.rows; ++row) {
    const Real* source = from[row];
    Real* target = to[row];
    for_lanes(from.columns, [=](Index i) { target[i] = factor * source[i]; });
  }
}

template <class Real>
void add_rows(Matrix<Real> a, Matrix<Real> b, Matrix<Real> to) {
  for (Index row = 0; row < a.rows; ++row) {
    const Real* first = a[row];
    const Real* second = b[row];
    Real* target = to[row];
    for_lanes(a.columns, [=](Index i) { target[i] = first[i] + second[i]; });
  }
}

template <class Wide, class Real>
Wide inverse_rms(const Real* row, Index count, double eps) {
  Wide sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += static_cast<Wide>(row[i]) * row[i];
  return 1 / std::sqrt(sum / count + eps);
}

template <class Real>
void rms_norm(Real* row, const Real* weight, Index count, double eps) {
  auto factor = inverse_rms<double>(row, count, eps);
  const bool overflowed = factor == 0;
  if (overflowed) factor = static_cast<double>(inverse_rms<long double>(row, count, eps));
  for_lanes(count, [=](Index i) { row[i] = static_cast<Real>(row[i] * factor * weight[i]); });
}

}  // namespace mambacheck::impl::cpu
