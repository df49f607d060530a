// Between the caller's state tensors and a head's state.
#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
class StateTransfer {
 public:
  explicit StateTransfer(const Scan& scan);

  void read_angle(StateRef from, Head<Real>& head) const;
  // Reads h, and adds the second tap of the first token.
  void read_h(StateRef from, Real tap, Head<Real>& head);
  // After the last chunk. The head's state is of no use afterwards.
  void write_all(const Chunk<Real>& chunk, Head<Real>& head, StateRef to);

 private:
  const Scan& scan_;
  Buffer<Real> B_, v_, x_;  // of one token
  Buffer<Real> write_;      // [N,P], if the scan is dense
};

// For an empty segment.
void copy_state(const Scan& scan, Index head, StateRef from, StateRef to);

}  // namespace mambacheck::impl::cpu
