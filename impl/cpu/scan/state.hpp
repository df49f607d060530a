// Between the caller's state tensors and a head's state.
#pragma once

#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// One head's part of each state tensor.
struct Slices {
  Slices(StateRef state, Index head)
      : h(slice(state.tensors->h, {state.index, head}, 3, 2)),
        write(slice(state.tensors->write, {state.index, head}, 3, 2)),
        angle(slice(state.tensors->angle, {state.index, head}, 2)),
        k(slice(state.tensors->k, {state.index, head}, 2, 3)),
        v(slice(state.tensors->v, {state.index, head}, 2)) {}

  Slice h, write;  // [N,P]
  Slice angle, k, v;
};

template <class Real>
void read_angle(StateRef from, Head<Real>& head);

// The turned B [R,N] and the weighted x [R,P] of the token that a turned state ends with.
template <class Real>
void read_previous_token(StateRef from, const Head<Real>& head, Real weight, Matrix<Real> B,
                         Matrix<Real> x);

// The angle, K and V of a turned state, after the last chunk.
template <class Real>
void write_last_token(const Chunk<Real>& chunk, const Head<Real>& head, StateRef to);

// For an empty segment.
void copy_state(const Scan& scan, Index head, StateRef from, StateRef to);

// Moves h, which needs some memory of its own.
template <class Real>
class StateTransfer {
 public:
  explicit StateTransfer(const Scan& scan);

  // Also adds the second tap of the first token.
  void read_h(StateRef from, Real tap, Head<Real>& head);
  // After the last chunk. A dense state's write goes with it, and the head's h is spoilt.
  void write_h(const Chunk<Real>& chunk, Head<Real>& head, StateRef to);
  // Turns a dense h, which is stored unturned, into the frame (sign 1) or out of it (-1).
  void turn(const double* angle, double sign, Matrix<Real> h);

 private:
  const Scan& scan_;
  Buffer<Real> B_, x_;    // of one token
  Buffer<Real> write_;    // [N,P], if the scan is dense
  Buffer<double> turns_;  // [2,S]: cosines and sines, likewise
};

}  // namespace mambacheck::impl::cpu
