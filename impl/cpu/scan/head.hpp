#pragma once

#include "common/problem.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// One head's parameters, and what it carries from chunk to chunk.
template <class Real>
struct Head {
  explicit Head(const Scan& scan);
  void read_parameters(const Scan& scan, Index head);
  // From a row for each token to a row for each token and rank, in a scan that is not dense.
  void spread_over_ranks(Matrix<Real> v, Matrix<Real> x) const;

  Index index = 0;
  Real skip = 0;
  Buffer<Real> B_bias, C_bias;            // [R,N]
  Buffer<Real> mimo_x, mimo_z, mimo_out;  // [R,P]
  Buffer<Real> norm;                      // [1,P]

  // The state lives in a frame turned by the summed angle, where a token only decays it and adds to
  // it. Between chunks, h already holds the second tap of the token to come.
  Buffer<double> angle;  // [1,S], in [-pi, pi]
  Buffer<Real> h;        // [N,P]
};

}  // namespace mambacheck::impl::cpu
