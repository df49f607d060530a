#pragma once

#include <vector>

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"

namespace mambacheck::impl::cpu {

// The recurrence over a chunk as four matrix products:
//
//     y = decay * (C h) + (mask * (C B')) x        h = decay * h + B' (weight * x)
//
// Every decay is a product of the tokens' own, never the exponential of a difference of sums, so
// one huge decay costs the tokens after it no accuracy.
template <class Real>
class ParallelForm {
 public:
  ParallelForm(const Scan& scan, Index most_tokens);
  // Computes the chunk's y, and moves h past the chunk.
  void advance(Chunk<Real>& chunk, Matrix<Real> h);

 protected:
  // The first two parts of advance().
  void compute_mask(const Chunk<Real>& chunk);
  void read_out(Chunk<Real>& chunk, Matrix<Real> h);

  // out = left * right, but for the vectors that lie wholly before the diagonal.
  void multiply_upper(const Chunk<Real>& chunk, Matrix<Real> left, Matrix<Real> right,
                      Matrix<Real> out) const;
  void apply_mask(const Chunk<Real>& chunk);

  // With M = tokens * R, the chunk's rows:
  Buffer<Real> C_transposed_;   // [N,M]
  Buffer<Real> scores_;         // [M,M]: B C'
  Buffer<Real> masked_;         // [M,M]: what a row gives to each row of the same or a later token
  Buffer<Real> decays_;         // [1,M]: from before the chunk to each row
  Buffer<Real> weighted_x_;     // [M,P]: as it reaches the end of the chunk
  Buffer<Real> token_of_;       // [1,M]
  std::vector<Index> visible_;  // [M]: the number of rows up to the end of each row's token
};

}  // namespace mambacheck::impl::cpu
