// The general matrix product. Eigen is slow to compile, so it stays behind this header.
#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// out = inputs * transpose(weights), on this thread.
template <class Real>
void gemm(Matrix<Real> inputs, Matrix<Real> weights, Matrix<Real> out);

}  // namespace mambacheck::impl::cpu
