#include "cpu/numeric/dots.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cpu/numeric/formats.hpp"
#include "cpu/numeric/simd.hpp"

namespace mambacheck::impl::cpu {
namespace {

template <class Real, class Weight>
HWY_INLINE Vector<Real> load_weights(const Weight* weights) {
  const Tag<Real> d;
  if constexpr (kScalar) {
    return hn::Set(d, convert<Real>(*weights));
  } else if constexpr (std::is_same_v<Weight, Real>) {
    return hn::LoadU(d, weights);
  } else {
    using Lane = std::conditional_t<std::is_same_v<Weight, Half>, hwy::float16_t, hwy::bfloat16_t>;
    return hn::PromoteTo(
        d, hn::LoadU(hn::Rebind<Lane, Tag<Real>>(), reinterpret_cast<const Lane*>(weights)));
  }
}

// The dot products of the first Inputs inputs with the first Weights rows of weights.
template <int Inputs, int Weights, class Real, class Weight>
HWY_NOINLINE void dot_tile(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out) {
  const Tag<Real> d;
  Vector<Real> sums[Inputs * Weights];
#pragma GCC unroll 32
  for (auto& sum : sums) sum = hn::Zero(d);

  const Index whole = inputs.columns / kWidth<Real> * kWidth<Real>;
  for (Index k = 0; k < whole; k += kWidth<Real>) {
#pragma GCC unroll 8
    for (int j = 0; j < Weights; ++j) {
      // The next tile: rows are too short for the hardware to get ahead by itself.
      __builtin_prefetch(weights[j + Weights] + k, 0, 2);
      const auto terms = load_weights<Real>(weights[j] + k);
#pragma GCC unroll 8
      for (int i = 0; i < Inputs; ++i) {
        auto& sum = sums[i * Weights + j];
        sum = hn::MulAdd(terms, hn::LoadU(d, inputs[i] + k), sum);
      }
    }
  }
#pragma GCC unroll 32
  for (int n = 0; n < Inputs * Weights; ++n) {
    out[n / Weights][n % Weights] = hn::GetLane(hn::SumOfLanes(d, sums[n]));
  }
}

// Here and below, what the largest tiles leave over goes to smaller ones.
template <int Inputs, int Weights, class Real, class Weight>
void dot_inputs(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out, Index i) {
  for (; i + Inputs <= inputs.rows; i += Inputs) {
    dot_tile<Inputs, Weights>(inputs.row_range(i, Inputs), weights, out.row_range(i, Inputs));
  }
  if constexpr (Inputs > 1) dot_inputs<Inputs / 2, Weights>(inputs, weights, out, i);
}

template <int Weights, class Real, class Weight>
void dot_weights(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out, Index j) {
  constexpr int kInputs = kManyRegisters ? 4 : 2;
  for (; j + Weights <= weights.rows; j += Weights) {
    dot_inputs<kInputs, Weights>(inputs, weights.row_range(j, Weights),
                                 out.column_range(j, Weights), 0);
  }
  if constexpr (Weights > 1) dot_weights<1>(inputs, weights, out, j);
}

// Leaves the sum of the lanes of vector i in lane i of the first.
template <int Count, class Real>
HWY_INLINE void sum_each(Vector<Real>* sums) {
  if constexpr (Count > 1) {
#pragma GCC unroll 8
    for (int i = 0; i < Count / 2; ++i) {
      sums[i] = Add(ConcatEven(Tag<Real>(), sums[2 * i + 1], sums[2 * i]),
                    ConcatOdd(Tag<Real>(), sums[2 * i + 1], sums[2 * i]));
    }
    sum_each<Count / 2, Real>(sums);
  }
}

constexpr int kSide = 4;

// A square of dot products. Past the last row, it repeats that row.
template <class Real>
HWY_INLINE void dot_square(Matrix<Real> left, Matrix<Real> right, Index row, Index column,
                           Matrix<Real> out) {
  const Tag<Real> d;
  const Real *a[kSide], *b[kSide];
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) {
    a[i] = left[std::min(row + i, left.rows - 1)];
    b[i] = right[std::min(column + i, left.rows - 1)];
  }
  Vector<Real> sums[kSide * kSide];
#pragma GCC unroll 16
  for (auto& sum : sums) sum = hn::Zero(d);
  for (Index k = 0; k < left.columns; k += kWidth<Real>) {
#pragma GCC unroll 16
    for (int n = 0; n < kSide * kSide; ++n)
      sums[n] = MulAdd(hn::LoadU(d, a[n / kSide] + k), hn::LoadU(d, b[n % kSide] + k), sums[n]);
  }
  sum_each<kSide * kSide, Real>(sums);
  alignas(kCacheLine) Real square[kSide * kSide];
  hn::Store(sums[0], d, square);
#pragma GCC unroll 4
  for (int i = 0; i < kSide; ++i) {
    std::memcpy(out[std::min(row + i, left.rows - 1)] + column, square + i * kSide,
                sizeof square / kSide);
  }
}

}  // namespace

template <class Real>
void dot_upper(Matrix<Real> left, Matrix<Real> right, Index block, Matrix<Real> out) {
  if constexpr (kWidth<Real> == kSide * kSide) {
    for (Index row = 0; row < left.rows; row += kSide) {
      for (Index column = row / block * block / kSide * kSide; column < left.rows; column += kSide)
        dot_square(left, right, row, column, out);
    }
  }
}

template <class Real, class Weight>
void dot_rows(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out) {
  dot_weights<4>(inputs, weights, out, 0);
  for (Index k = inputs.columns / kWidth<Real> * kWidth<Real>; k < inputs.columns; ++k) {
    for (Index j = 0; j < weights.rows; ++j) {
      const Real weight = convert<Real>(weights[j][k]);
      for (Index i = 0; i < inputs.rows; ++i) out[i][j] += weight * inputs[i][k];
    }
  }
}

template void dot_upper(Matrix<double>, Matrix<double>, Index, Matrix<double>);
template void dot_upper(Matrix<float>, Matrix<float>, Index, Matrix<float>);
template void dot_rows(Matrix<double>, Matrix<double>, Matrix<double>);
template void dot_rows(Matrix<float>, Matrix<float>, Matrix<float>);
template void dot_rows(Matrix<float>, Matrix<Half>, Matrix<float>);
template void dot_rows(Matrix<float>, Matrix<BFloat>, Matrix<float>);

}  // namespace mambacheck::impl::cpu
