// The backward passes of the recurrences, onto which the profiles' backward passes are mapped.
#pragma once

#include "reference/recurrence.hpp"

namespace mambacheck::reference {

// The gradients on a Solution.
template <class Real>
struct Upstream {
  std::vector<Real> y, h, turn;
};

// The gradients of a Recurrence's operands, in their shapes.
template <class Real>
struct Adjoint {
  std::vector<Real> x, B, C, adt, phi, h, write;
  std::vector<Real> own_tap, previous_tap;  // of lam dt, and of (1 - lam) dt
  std::vector<Real> start_angle;            // zero, but for a kernel's rounding
};

// The entries of one channel's state in a DiagonalRecurrence, each a recurrence of its own.
template <class Real>
struct Entries {
  Index T;
  std::vector<Real> adt, writes;  // [N,T]
  std::vector<Real> reads;        // [N,T], the gradient that y sends to each state
  std::vector<Real> h, on_last;   // [N], the input state, and the gradient on the last one
};

template <class Real>
struct EntriesAdjoint {
  std::vector<Real> states;          // [N,T], the states themselves
  std::vector<Real> writes, adt, h;  // gradients
};

// These take the place of Arithmetic's solvers on the way back. There is at least one token.
template <class Real>
struct AdjointForms {
  std::function<Adjoint<Real>(const Recurrence<Real>&, const Upstream<Real>&)> matrix;
  std::function<EntriesAdjoint<Real>(const Entries<Real>&)> diagonal;
};

}  // namespace mambacheck::reference
