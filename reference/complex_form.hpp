// The recurrence one token at a time, with each pair of channels as one complex number:
//
//   h_t = e^{i phi_t} (alpha_t h_{t-1} + beta_t W_{t-1}) + gamma_t W_t      y = Re(conj(C) . h)
//
// It shares no code with the parallel form.
#pragma once

#include "core/progress.hpp"
#include "reference/numbers/math.hpp"
#include "reference/numbers/vectorised.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

template <class Real>
class ComplexForm {
 public:
  explicit ComplexForm(const Recurrence<Real>& r)
      : r_(r), h_(r.h), write_(r.write), cosine_(r.S), sine_(r.S), turn_(r.S) {}

  Solution<Real> solve(Progress& progress) && {
    std::vector<Real> y(r_.x.size());
    for (Index t = 0; t < r_.T; ++t) {
      vectorised<Real>([&] { token(t, &y[t * r_.R * r_.P]); });
      progress.advance();
    }
    return {std::move(y), std::move(h_), std::move(turn_)};
  }

 private:
  // P complex numbers. The operations work in place, as a temporary costs MPFR an allocation.
  struct Row {
    Real* re;
    Real* im;
    Index size;

    // = a * this + b * other. The imaginary parts follow the real ones in memory.
    void blend(const Real a, const Real b, const Row& other) const {
      Real term;
#pragma GCC ivdep
      for (Index p = 0; p < 2 * size; ++p) {
        term = b * other.re[p];
        re[p] *= a;
        re[p] += term;
      }
    }
    // += a * other
    void add(const Real& a, const Row& other) const { add_real(re, a, other.re, 2 * size); }
    // = (a + ib) * x
    void assign(const Real a, const Real b, const Real* x) const {
#pragma GCC ivdep
      for (Index p = 0; p < size; ++p) re[p] = a * x[p], im[p] = b * x[p];
    }
    // += (a + ib) * x
    void add(const Real& a, const Real& b, const Real* x) const {
      add_real(re, a, x, size);
      add_real(im, b, x, size);
    }
    // *= a + ib
    void multiply(const Real a, const Real b) const {
      Real from_re, from_im;
#pragma GCC ivdep
      for (Index p = 0; p < size; ++p) {
        from_re = b * re[p], from_im = b * im[p];
        re[p] *= a, im[p] *= a;
        re[p] -= from_im, im[p] += from_re;
      }
    }
    // y += Re(conj(a + ib) * this)
    void project(const Real& a, const Real& b, Real* y) const {
      add_real(y, a, re, size);
      add_real(y, b, im, size);
    }
  };

  static void add_real(Real* __restrict to, const Real a, const Real* __restrict from, Index size) {
    Real term;
    for (Index p = 0; p < size; ++p) {
      term = a * from[p];
      to[p] += term;
    }
  }

  Row pair(std::vector<Real>& matrix, Index k) const {
    return {&matrix[2 * k * r_.P], &matrix[(2 * k + 1) * r_.P], r_.P};
  }

  void rotations(const Real* __restrict phi, Real* __restrict sine, Real* __restrict cosine,
                 Real* __restrict turn) const {
    for (Index k = 0, count = r_.S; k < count; ++k) {
      Math<Real>::sincos(phi[k], sine[k], cosine[k]);
      turn[k] = Math<Real>::wrap(turn[k] + phi[k]);
    }
  }

  void token(Index t, Real* y) {
    const Real alpha = Math<Real>::exp(r_.adt[t]);
    const Real beta = r_.one_minus_lam[t] * r_.dt[t] * alpha;
    const Real gamma = r_.lam[t] * r_.dt[t];
    rotations(r_.phi.data() + t * r_.S, sine_.data(), cosine_.data(), turn_.data());

    for (Index k = 0; k < r_.N / 2; ++k) {
      const Row h = pair(h_, k), write = pair(write_, k);
      h.blend(alpha, beta, write);
      if (k < r_.S) h.multiply(cosine_[k], sine_[k]);

      for (Index rank = 0; rank < r_.R; ++rank) {
        const Real *b = &r_.B[(t * r_.R + rank) * r_.N + 2 * k],
                   *x = &r_.x[(t * r_.R + rank) * r_.P];
        rank == 0 ? write.assign(b[0], b[1], x) : write.add(b[0], b[1], x);
      }
      h.add(gamma, write);

      for (Index rank = 0; rank < r_.R; ++rank) {
        const Real* c = &r_.C[(t * r_.R + rank) * r_.N + 2 * k];
        h.project(c[0], c[1], y + rank * r_.P);
      }
    }
  }

  const Recurrence<Real>& r_;
  std::vector<Real> h_, write_, cosine_, sine_, turn_;
};

}  // namespace mambacheck::reference
