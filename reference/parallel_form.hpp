// The recurrence as masked attention, in real arithmetic and quadratic in T. With B and C turned
// back by the summed angle,
//
//   y_t[i] = sum_s sum_j L[t,s] (C_t[i] . B_s[j]) x_s[j]         L = Decay Band
//
// where Decay[t,k] = exp(adt_{k+1} + ... + adt_t), Band[k,k] = gamma_k and Band[k,k-1] = beta_k.
// It shares no code with the complex form.
#pragma once

#include "core/progress.hpp"
#include "reference/numbers/math.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

template <class Real>
class ParallelForm {
 public:
  explicit ParallelForm(const Recurrence<Real>& r) : in_(r), B_(r.B), C_(r.C), summed_(r.S) {
    for (Index t = 0; t < r.T; ++t) {
      gamma_.push_back(r.dt[t] * r.lam[t]);
      beta_.push_back(Math<Real>::exp(r.adt[t]) * r.dt[t] * r.one_minus_lam[t]);
      for (Index k = 0; k < r.S; ++k) {
        summed_[k] += r.phi[t * r.S + k];
        Real sine, cosine;
        Math<Real>::sincos(-summed_[k], sine, cosine);
        for (Index i = 0; i < r.R; ++i) {
          const Index at = (t * r.R + i) * r.N + 2 * k;
          givens(B_[at], B_[at + 1], cosine, sine);
          givens(C_[at], C_[at + 1], cosine, sine);
        }
      }
    }
  }

  Solution<Real> solve(Progress& progress) && {
    Solution<Real> result{{}, {}, summed_};
    for (Index t = 0; t < in_.T; ++t) {
      const MaskRow mask = mask_row(t);
      for (Index i = 0; i < in_.R; ++i) {
        for (Real& value : attend(&C_[(t * in_.R + i) * in_.N], mask)) result.y.push_back(value);
      }
      progress.advance();
    }

    // A row of the last state is what a query of that one channel would read.
    const MaskRow last = mask_row(in_.T - 1);
    for (Index n = 0; n < in_.N; ++n) {
      std::vector<Real> query(in_.N);
      query[n] = 1.0;
      if (n / 2 < in_.S) {
        Real sine, cosine;
        Math<Real>::sincos(-summed_[n / 2], sine, cosine);
        givens(query[n - n % 2], query[n - n % 2 + 1], cosine, sine);
      }
      for (Real& value : attend(query.data(), last)) result.h.push_back(value);
    }
    return result;
  }

 private:
  struct MaskRow {
    std::vector<Real> tokens;  // L[t,s] for s up to t
    Real state, write;         // the weights of what came before the first token
  };

  static void givens(Real& a, Real& b, const Real& cosine, const Real& sine) {
    const Real first = a * cosine - b * sine;
    b = a * sine + b * cosine;
    a = first;
  }

  [[nodiscard]] MaskRow mask_row(Index t) const {
    MaskRow row{std::vector<Real>(t + 1), Real(0), Real(0)};
    Real exponent(0);  // summed back from t: a difference of running sums would cancel
    for (Index k = t; k >= 0; --k) {
      const Real decay = Math<Real>::exp(exponent);
      row.tokens[k] += decay * gamma_[k];
      (k > 0 ? row.tokens[k - 1] : row.write) += decay * beta_[k];
      exponent += in_.adt[k];
    }
    row.state = Math<Real>::exp(exponent);
    return row;
  }

  std::vector<Real> attend(const Real* query, const MaskRow& mask) const {
    std::vector<Real> y(in_.P);
    for (Index n = 0; n < in_.N; ++n) {
      for (Index p = 0; p < in_.P; ++p) {
        y[p] +=
            query[n] * (mask.state * in_.h[n * in_.P + p] + mask.write * in_.write[n * in_.P + p]);
      }
    }
    for (Index key = 0; key < std::ssize(mask.tokens) * in_.R; ++key) {
      Real score(0);
      for (Index n = 0; n < in_.N; ++n) score += query[n] * B_[key * in_.N + n];
      score *= mask.tokens[key / in_.R];
      for (Index p = 0; p < in_.P; ++p) y[p] += score * in_.x[key * in_.P + p];
    }
    return y;
  }

  const Recurrence<Real>& in_;
  std::vector<Real> B_, C_, summed_, gamma_, beta_;
};

}  // namespace mambacheck::reference
