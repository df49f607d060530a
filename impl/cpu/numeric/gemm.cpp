// This drives Eigen's packing and its kernel directly. An expression such as a * b.transpose()
// would pack the inputs again for each panel, or with Eigen's own threads round differently for
// each thread count.
#include "cpu/numeric/gemm.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "cpu/numeric/rows.hpp"

namespace mambacheck::impl::cpu {
namespace {

namespace ei = Eigen::internal;

// The columns in a block: so many that a strip of packed weights fits the first-level cache.
constexpr Index kDepth = 192;

// Eigen's results are column-major, so it sees transpose(out) = weights * transpose(inputs).
template <class Real>
struct Kernels {
  using Traits = ei::gebp_traits<Real, Real>;
  using Weights = ei::const_blas_data_mapper<Real, Index, Eigen::RowMajor>;
  using Inputs = ei::const_blas_data_mapper<Real, Index, Eigen::ColMajor>;
  using Out = ei::blas_data_mapper<Real, Index, Eigen::ColMajor>;

  ei::gemm_pack_lhs<Real, Index, Weights, Traits::mr, Traits::LhsProgress,
                    typename Traits::LhsPacket4Packing, Eigen::RowMajor>
      pack_weights;
  ei::gemm_pack_rhs<Real, Index, Inputs, Traits::nr, Eigen::ColMajor> pack_inputs;
  ei::gebp_kernel<Real, Real, Index, Out, Traits::mr, Traits::nr> add_product;
};

}  // namespace

template <class Real>
PackedInputs<Real>::PackedInputs(Matrix<Real> inputs)
    : blocks_(divide_up(inputs.columns, kDepth), inputs.rows * std::min(kDepth, inputs.columns)) {
  Kernels<Real> eigen;
  for (Index first = 0; first < inputs.columns; first += kDepth) {
    const Index depth = std::min(kDepth, inputs.columns - first);
    eigen.pack_inputs(blocks_[first / kDepth], {inputs.data + first, inputs.stride}, depth,
                      inputs.rows);
  }
}

template <class Real>
void PackedInputs<Real>::multiply(Matrix<Real> weights, Matrix<Real> out) const {
  Kernels<Real> eigen;
  const Buffer<Real> packed(weights.rows, std::min(kDepth, weights.columns));
  set_zero(out);
  for (Index first = 0; first < weights.columns; first += kDepth) {
    const Index depth = std::min(kDepth, weights.columns - first);
    eigen.pack_weights(packed.data, {weights.data + first, weights.stride}, depth, weights.rows);
    eigen.add_product({out.data, out.stride}, packed.data, blocks_[first / kDepth], weights.rows,
                      depth, out.rows, 1);
  }
}

template class PackedInputs<float>;
template class PackedInputs<double>;

}  // namespace mambacheck::impl::cpu
