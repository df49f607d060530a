// The scan's small products, in register tiles. Their operands are already in cache, so unlike a
// general product these pack nothing.
#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

class Prefetcher;

// A product's left operand. It is read one element at a time, so any layout is as good as another.
template <class Real>
struct Left {
  const Real* data;
  Index row_stride, depth_stride;
  // If given, row i ends after depths[i] elements, which must not fall as i rises. What lies
  // beyond, in either operand, is left out and not multiplied by zero: it may be infinite.
  const Index* depths = nullptr;
};

template <class Real>
Left<Real> plain(Matrix<Real> matrix) {
  return {matrix.data, matrix.stride, 1};
}

template <class Real>
Left<Real> transposed(Matrix<Real> matrix, const Index* depths = nullptr) {
  return {matrix.data, 1, matrix.stride, depths};
}

// What is added to a product: row i of the matrix, times factors[i * factor_stride].
template <class Real>
struct Addend {
  Matrix<Real> matrix;
  const Real* factors = nullptr;
  Index factor_stride = 0;
};

// out = left * right + addend, where the addend may be out itself. The rows of right, out and the
// addend must be padded to whole vectors. The prefetcher works along with the tiles.
template <class Real>
void multiply(const Left<Real>& left, Matrix<Real> right, Matrix<Real> out,
              const Addend<Real>& addend = {}, Prefetcher* prefetcher = nullptr);

}  // namespace mambacheck::impl::cpu
