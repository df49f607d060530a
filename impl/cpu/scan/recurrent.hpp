#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"

namespace mambacheck::impl::cpu {

// The recurrence as it is written, token by token.
template <class Real>
class RecurrentForm {
 public:
  RecurrentForm(const Scan& scan, Index most_tokens);
  // Computes the chunk's y, and moves h past the chunk.
  void advance(Chunk<Real>& chunk, Matrix<Real> h);

 private:
  Buffer<Real> weighted_x_;  // [2R,P]: the two taps
};

}  // namespace mambacheck::impl::cpu
