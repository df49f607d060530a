#pragma once

#include "cpu/backward/pass.hpp"
#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/state.hpp"

namespace mambacheck::impl::cpu {

// The backward pass of a segment's two ends. `given` holds the gradient of the final state.
template <class Real>
class ReverseStates : public StateTransfer<Real> {
 public:
  explicit ReverseStates(const Scan& scan);

  // Starts dh and dangle. The head's angle and `h` are those after the last token.
  void read_final(Pass<Real>& pass, const Slices& given, Matrix<Real> h);
  // Adds to the last token's dB what a turned state's K gives, before dB is turned back.
  void add_last_key(Pass<Real>& pass, const Slices& given);
  // Adds to its dB and dx what a dense state's write gives, afterwards.
  void add_last_write(Pass<Real>& pass, const Slices& given);
  // After the first chunk. Returns the gradient of its first token's second tap.
  double write_initial(Pass<Real>& pass, const Slices& state, const Slices& wanted);

 private:
  double write_previous_token(Pass<Real>& pass, const Slices& state, const Slices& wanted);

  Buffer<Real> keys_, values_, dvalues_;  // of one token
  Buffer<Real> v_;                        // [2,P]: a V and its gradient
  Buffer<Real> matrix_;                   // [N,P], if the scan is dense
};

}  // namespace mambacheck::impl::cpu
