#pragma once

#include "cpu/backward/pass.hpp"
#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/parallel.hpp"

namespace mambacheck::impl::cpu {

// The derivative of the parallel form. With dS = mask * (x dy'):
//
//     dC = decay * (dy h') + dS' B        dB = weight * (x dh') + dS C
//     dh = decay * dh + C' (decay * dy)   dx = weight * (B dh) + (mask * (B C')) dy
//
// The gradient of a token's adt is the sum over the paths from a write to a read that cross it. No
// running sums are subtracted, so it stays accurate where decay makes it tiny.
template <class Real>
class ReverseForm : public ParallelForm<Real> {
 public:
  ReverseForm(const Scan& scan, Index most_tokens);

  // Only moves h past the chunk.
  void skip(Chunk<Real>& chunk, Matrix<Real> h, Matrix<Real> next);
  using ParallelForm<Real>::compute_mask;
  using ParallelForm<Real>::read_out;
  // After compute_mask(): from dy and dh to the gradients of the operands and of the h before.
  void reverse(Pass<Real>& pass, Matrix<Real> h);

 private:
  void reverse_states(Pass<Real>& pass, Matrix<Real> h);
  void reverse_mask(Pass<Real>& pass);
  void sum_paths(Pass<Real>& pass, Real through);

  // With M = tokens * R, the chunk's rows:
  Buffer<Real> x_transposed_, dy_transposed_;  // [P,M]
  Buffer<Real> keys_transposed_;               // [N,M]
  Buffer<Real> dscores_;                       // [M,M]
  Buffer<Real> paths_;                         // [tokens,M]: from a token to each later row
  Buffer<Real> entering_, leaving_;  // [1,M]: the paths from before the chunk, and to after it
  Buffer<Real> weights_;             // [1,M]: with which a row reaches the end of the chunk
  Buffer<Real> scratch_;             // [1, the larger of M and P]
};

}  // namespace mambacheck::impl::cpu
