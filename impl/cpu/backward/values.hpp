#pragma once

#include "cpu/backward/pass.hpp"
#include "cpu/runtime/matrix.hpp"

namespace mambacheck::impl::cpu {

// The backward pass of what lies along P: the ranks' factors, the skip and the gate.
template <class Real>
class ReverseValues {
 public:
  ReverseValues(const Scan& scan, Index most_tokens);

  // Whether read_output() needs the chunk's y.
  static bool needs_y(const Scan& scan) { return present(scan.z) || present(scan.mimo_out); }
  // From the output's gradient to dy, and to the gate's gradient.
  void read_output(Pass<Real>& pass);
  // From dx to the caller's tensor. `last_v` is the gradient of a final state's V, if it is next.
  void write_input(Pass<Real>& pass, const Slice& last_v);

 private:
  Buffer<Real> dout_, z_, result_;  // [tokens,P]
};

}  // namespace mambacheck::impl::cpu
