// Mamba-1's recurrence, one token at a time. It shares no code with the parallel form.
#pragma once

#include "core/progress.hpp"
#include "reference/numbers/math.hpp"
#include "reference/numbers/vectorised.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

template <class Real>
Solution<Real> diagonal_recurrent_form(const DiagonalRecurrence<Real>& r, Progress& progress) {
  Solution<Real> result{std::vector<Real>(r.x.size()), r.h, {}};
  for (Index t = 0; t < r.T; ++t) {
    vectorised<Real>([N = r.N, P = r.P, x = &r.x[t * r.P], dt = &r.dt[t * r.P], B = &r.B[t * r.N],
                      C = &r.C[t * r.N], A = r.A.data(), h = result.h.data(),
                      y = &result.y[t * r.P]] {
      for (Index n = 0; n < N; ++n) {
#pragma GCC ivdep
        for (Index p = 0; p < P; ++p) {
          Real& entry = h[n * P + p];
          entry = Math<Real>::exp(dt[p] * A[n * P + p]) * entry + dt[p] * x[p] * B[n];
          y[p] += C[n] * entry;
        }
      }
    });
    progress.advance(r.P);
  }
  return result;
}

}  // namespace mambacheck::reference
