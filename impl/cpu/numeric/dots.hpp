#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// out = inputs * transpose(weights), for a few inputs. The weights stream from memory once, in
// their own type: Real, or for float also Half or BFloat. Nothing needs padding.
template <class Real, class Weight>
void dot_rows(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out);

// Whether dot_upper() takes rows of this length. Only in the widest vectors does it beat a product
// with a transposed operand, which cannot stop at the diagonal within a vector.
template <class Real>
constexpr bool suits_dot_upper(Index columns) {
  return kLanes<Real> == 16 && columns >= 64 && columns % 16 == 0;
}

// out = left * transpose(right), on and above its diagonal of square blocks. Its rows must be
// padded.
template <class Real>
void dot_upper(Matrix<Real> left, Matrix<Real> right, Index block, Matrix<Real> out);

}  // namespace mambacheck::impl::cpu
