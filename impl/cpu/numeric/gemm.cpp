#include "cpu/numeric/gemm.hpp"

// GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// Eigen's own threads would split the sums differently for each thread count.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

namespace mambacheck::impl::cpu {
namespace {

template <class Real>
auto mapped(Matrix<Real> matrix) {
  using RowMajor = Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<RowMajor, Eigen::Unaligned, Eigen::OuterStride<>>(
      matrix.data, matrix.rows, matrix.columns, Eigen::OuterStride<>(matrix.stride));
}

}  // namespace

template <class Real>
void gemm(Matrix<Real> inputs, Matrix<Real> weights, Matrix<Real> out) {
  mapped(out).noalias() = mapped(inputs) * mapped(weights).transpose();
}

template void gemm(Matrix<float>, Matrix<float>, Matrix<float>);
template void gemm(Matrix<double>, Matrix<double>, Matrix<double>);

}  // namespace mambacheck::impl::cpu
