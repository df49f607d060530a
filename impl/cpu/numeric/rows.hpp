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

// The same for rows that are padded to whole vectors of Real: it runs on into the padding.
template <class Real, class Body>
[[gnu::always_inline]] inline void for_padded(Index count, Body body) {
  for (Index first = 0; first < count; first += kLanes<Real>) {
#pragma omp simd
    for (Index lane = 0; lane < kLanes<Real>; ++lane) body(first + lane);
  }
}

template <class Real>
void set_zero(Matrix<Real> matrix) {
  for (Index i = 0; i < matrix.rows; ++i) std::fill_n(matrix[i], matrix.columns, Real{0});
}

// Both need padding.
template <class Real>
inline void scale_rows(Matrix<Real> from, Real factor, Matrix<Real> to) {
  for (Index row = 0; row < from.rows; ++row) {
    const Real* source = from[row];
    Real* target = to[row];
    for_padded<Real>(from.columns, [=](Index i) { target[i] = factor * source[i]; });
  }
}

template <class Real>
inline void add_rows(Matrix<Real> a, Matrix<Real> b, Matrix<Real> to) {
  for (Index row = 0; row < a.rows; ++row) {
    const Real* first = a[row];
    const Real* second = b[row];
    Real* target = to[row];
    for_lanes(a.columns, [=](Index i) { target[i] = first[i] + second[i]; });
  }
}

template <class Real>
inline Real sum_of(const Real* row, Index count) {
  Real sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += row[i];
  return sum;
}

template <class Real>
inline Real dot(const Real* a, const Real* b, Index count) {
  Real sum = 0;
#pragma omp simd reduction(+ : sum)
  for (Index i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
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
