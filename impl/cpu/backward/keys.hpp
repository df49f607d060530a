#pragma once

#include "cpu/backward/pass.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// The backward pass of what lies along N: the rotation and the biases.
template <class Real>
class ReverseKeys {
 public:
  ReverseKeys(const Scan& scan, Index most_tokens);

  // Turns dB and dC out of the frame. Writes the angles' gradient, and finds dturn.
  void turn_back(Pass<Real>& pass);
  // Adds dB and dC to the biases' sums.
  static void sum_biases(Pass<Real>& pass);

 private:
  template <Index Step>
  void turn_rows(const Pass<Real>& pass, Matrix<Real> keys, Matrix<Real> gradients);

  Buffer<Real> torques_;  // [tokens,S]: the gradient of each token's frame
  Buffer<Real> dinputs_;  // [tokens,S]
};

}  // namespace mambacheck::impl::cpu
