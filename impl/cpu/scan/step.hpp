#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// One head's h as the caller stores it, [P,N], in a call to which DirectStep applies.
template <class Real>
Matrix<Real> callers_h(const Scan& scan, StateRef state, Index head) {
  const View& h = state.tensors->h;
  return {static_cast<Real*>(h.data) + state.index * h.stride[0] + head * h.stride[1], scan.P,
          scan.N, h.stride[2]};
}

// One Mamba-3 token, straight from the caller's state to the caller's state. A step's time is that
// of moving h, so this makes no copy of it.
template <class Real>
class DirectStep {
 public:
  // Whether the call has one token, on any path, and both of its h are turned, of type Real, and
  // contiguous along N. Above rank 1, N must also be whole vectors.
  static bool applies(const ScanCall& scan);

  explicit DirectStep(const Scan& scan);
  // Computes the chunk's y, and the final h.
  void advance(Chunk<Real>& chunk, const Head<Real>& head, const Segment& segment);

 private:
  const Scan& scan_;
  Buffer<Real> B_, weighted_x_;  // [2R,N] and [2R,P]: the token before, then this one
};

}  // namespace mambacheck::impl::cpu
