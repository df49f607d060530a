#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// out = inputs * transpose(weights), for a few inputs. The weights stream from memory once, in
// their own type: Real, or for float also Half or BFloat. Nothing needs padding.
template <class Real, class Weight>
void dot_rows(Matrix<Real> inputs, Matrix<Weight> weights, Matrix<Real> out);

}  // namespace mambacheck::impl::cpu
