// The derivative of Mamba-1's recurrence, one entry of the state at a time:
//
//   h_t = alpha_t h_{t-1} + write_t          G_t = alpha_{t+1} G_{t+1} + read_t
#pragma once

#include "reference/gradients/adjoint.hpp"
#include "reference/layers.hpp"

namespace mambacheck::reference {

template <class Real>
EntriesAdjoint<Real> diagonal_adjoint(const Entries<Real>& e) {
  const auto alpha = mapped(e.adt, [](const Real& adt) -> Real { return Math<Real>::exp(adt); });
  EntriesAdjoint<Real> d{e.writes, e.reads, alpha, e.on_last};
  for (Index n = 0; n < std::ssize(e.h); ++n) {
    for (Index first = n * e.T, i = first; i < first + e.T; ++i) {
      d.adt[i] *= i == first ? e.h[n] : d.states[i - 1];
      d.states[i] += d.adt[i];
    }
    for (Index i = (n + 1) * e.T - 1; i >= n * e.T; --i) {
      d.writes[i] += d.h[n];
      d.adt[i] *= d.writes[i];
      d.h[n] = alpha[i] * d.writes[i];
    }
  }
  return d;
}

}  // namespace mambacheck::reference
