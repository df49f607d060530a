#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// One head's parameters, and what it carries from chunk to chunk.
template <class Real>
struct Head {
  explicit Head(const Scan& scan);
  void read_parameters(const ScanCall& scan, Index head);
  // From a row for each token to a row for each token and rank, in a scan that is not dense.
  void spread_over_ranks(Matrix<Real> v, Matrix<Real> x) const;

  Index index = 0;
  double A = 0, dt_bias = 0;              // of Mamba-2
  Buffer<Real> B_bias, C_bias;            // [R,N]
  Buffer<Real> mimo_x, mimo_z, mimo_out;  // [R,P]
  Buffer<Real> skip, norm;                // [1,P]

  // The state lives in a frame turned by the summed angle, where a token only decays it and adds to
  // it. Between chunks, h already holds the second tap of the token to come.
  Buffer<double> angle;  // [1,S], in [-pi, pi]
  Buffer<Real> h;        // [N,P]
};

}  // namespace mambacheck::impl::cpu
