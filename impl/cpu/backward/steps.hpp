#pragma once

#include "cpu/backward/pass.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// The backward pass of a token's scalars: dt, adt and lam.
template <class Real>
class ReverseSteps {
 public:
  explicit ReverseSteps(Index most_tokens);

  // A token's second tap weighs the token before it. So in Mamba-3 this holds back the chunk's
  // first token, and writes that of the chunk after.
  void write_chunk(Pass<Real>& pass);
  // Writes the segment's first token, given the gradient of its second tap.
  void write_first(Pass<Real>& pass, double dtap);

 private:
  void write_mamba2(Pass<Real>& pass);
  void write_tokens(Pass<Real>& pass, Index first, Index count, const double* dtap);

  Buffer<double> dt_, lam_;  // [1,tokens]: first the inputs, then their gradients
  double held_dgamma_ = 0, held_dturn_ = 0;
};

}  // namespace mambacheck::impl::cpu
