// The general matrix product. Eigen is slow to compile, so it stays behind this header.
#pragma once

#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// Inputs in the layout of Eigen's product kernel. They are packed once, for all panels of weights
// and all threads.
template <class Real>
class PackedInputs {
 public:
  explicit PackedInputs(Matrix<Real> inputs);

  // out = inputs * transpose(weights), on this thread.
  void multiply(Matrix<Real> weights, Matrix<Real> out) const;

 private:
  Buffer<Real> blocks_;  // a row for each block of the inputs' columns
};

}  // namespace mambacheck::impl::cpu
