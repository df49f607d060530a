#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// A token of rank 1. B has a row for each tap, one or two.
template <class Real>
struct Token {
  Real decay;
  Matrix<Real> B, x;
  const Real* C;
};

// h = decay * h + B' x and y = C h, in a single pass over h. The rows of h, x and y must be padded.
template <class Real>
void sweep(const Token<Real>& token, Matrix<Real> h, Real* y);

// The same on a transposed h [P,N], from `before` to `after`, which may be one matrix.
template <class Real>
void sweep_transposed(const Token<Real>& token, Matrix<Real> before, Matrix<Real> after, Real* y);

}  // namespace mambacheck::impl::cpu
