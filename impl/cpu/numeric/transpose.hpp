#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// to[j][i] = from[i][j], for every element of from. Neither needs padding.
template <class Real>
void transpose(Matrix<Real> from, Matrix<Real> to);

}  // namespace mambacheck::impl::cpu
