// Mamba-1's recurrence as one mixing matrix for each channel, quadratic in T:
//
//   y_t = sum_s M[t,s] dt_s x_s       M[t,s] = sum_n C_t[n] exp(A[n] (dt_{s+1} + ... + dt_t))
//   B_s[n]
//
// No state is carried, and it shares no code with the recurrent form.
#pragma once

#include "core/progress.hpp"
#include "reference/numbers/math.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

template <class Real>
Solution<Real> diagonal_parallel_form(const DiagonalRecurrence<Real>& r, Progress& progress) {
  Solution<Real> result{std::vector<Real>(r.T * r.P), std::vector<Real>(r.N * r.P), {}};
  for (Index p = 0; p < r.P; ++p) {
    for (Index t = 0; t < r.T; ++t) {
      Real elapsed(0);  // summed back from t: a difference of running sums would cancel
      // The input state counts as a token before the first, with a weight of 1.
      for (Index s = t; s >= -1; --s) {
        const Real weight = s >= 0 ? Real(r.x[s * r.P + p] * r.dt[s * r.P + p]) : Real(1);
        Real score(0);
        for (Index n = 0; n < r.N; ++n) {
          const Real& key = s >= 0 ? r.B[s * r.N + n] : r.h[n * r.P + p];
          const Real decayed = key * Math<Real>::exp(elapsed * r.A[n * r.P + p]);
          score += decayed * r.C[t * r.N + n];
          if (t == r.T - 1) result.h[n * r.P + p] += decayed * weight;
        }
        result.y[t * r.P + p] += score * weight;
        if (s >= 0) elapsed += r.dt[s * r.P + p];
      }
      progress.advance();
    }
  }
  return result;
}

}  // namespace mambacheck::reference
