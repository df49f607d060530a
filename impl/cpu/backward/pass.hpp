// What the stages of the backward pass share.
#pragma once

#include <algorithm>

#include "common/selective.hpp"
#include "cpu/runtime/matrix.hpp"
#include "cpu/scan/chunk.hpp"
#include "cpu/scan/head.hpp"
#include "cpu/scan/scan.hpp"

namespace mambacheck::impl::cpu {

// The gradients of one head's parameters, as parts of one matrix, which is summed as a whole.
template <class T>
struct ParameterSums {
  static Index rows(const Scan& s) { return 5 * s.R + 3; }
  static Index columns(const Scan& s) { return std::max(s.N, s.P); }

  ParameterSums(const Scan& s, Matrix<T> all)
      : B_bias(all.row_range(0, s.R).column_range(0, s.N)),
        C_bias(all.row_range(s.R, s.R).column_range(0, s.N)),
        mimo_x(all.row_range(2 * s.R, s.R).column_range(0, s.P)),
        mimo_z(all.row_range(3 * s.R, s.R).column_range(0, s.P)),
        mimo_out(all.row_range(4 * s.R, s.R).column_range(0, s.P)),
        skip(all.row_range(5 * s.R, 1).column_range(0, s.P)),
        A(all.row_range(5 * s.R + 1, 1).column_range(0, 1)),
        dt_bias(all.row_range(5 * s.R + 2, 1).column_range(0, 1)) {}

  Matrix<T> B_bias, C_bias, mimo_x, mimo_z, mimo_out, skip, A, dt_bias;
};

// One head at one chunk: its operands as in the forward pass, and their gradients.
template <class Real>
struct Pass {
  Pass(const ScanCall& call, const AnyScan& gradients, Chunk<Real>& shared, Index most_tokens)
      : scan(call),
        gradient(gradients),
        chunk(shared),
        head(call),
        dB(most_tokens * call.R, call.N),
        dC(dB.rows, call.N),
        dx(dB.rows, call.P),
        dy(dB.rows, call.P),
        dh(call.N, call.P),
        dangle(1, call.S),
        dgamma(1, most_tokens + 1),
        dnext_tap(1, most_tokens),
        dadt(1, most_tokens),
        dturn(1, most_tokens + 1),
        all_sums(ParameterSums<Real>::rows(call), ParameterSums<Real>::columns(call)),
        sums(call, all_sums) {}

  const ScanCall& scan;
  const AnyScan& gradient;
  Chunk<Real>& chunk;
  Head<Real> head;

  Buffer<Real> dB, dC, dx, dy;  // like the chunk's
  // Of the head's h and angle: at first after the chunk, in the end before it.
  Buffer<Real> dh;
  Buffer<double> dangle;
  // For each token. dturn is the part of dt's gradient that comes through the angles.
  Buffer<double> dgamma, dnext_tap, dadt, dturn;
  Buffer<Real> all_sums;  // of this chunk
  ParameterSums<Real> sums;
};

}  // namespace mambacheck::impl::cpu
