// The recurrence one token at a time, with each pair of channels as one complex number:
//
//   h_t = e^{i phi_t} (alpha_t h_{t-1} + beta_t W_{t-1}) + gamma_t W_t      y = Re(conj(C) . h)
//
// It shares no code with the parallel form.
#pragma once

#include <algorithm>

#include "core/progress.hpp"
#include "reference/numbers/math.hpp"
#include "reference/numbers/vectorised.hpp"
#include "reference/recurrence.hpp"

namespace mambacheck::reference {

template <class Real>
class ComplexForm {
 public:
  explicit ComplexForm(const Recurrence<Real>& r)
      : r_(r), h_(r.h), write_(r.write), tokens_(std::min(kBlock, r.T)), turn_(r.S) {
    for (Token& token : tokens_) token.cosine.resize(r.S), token.sine.resize(r.S);
  }

  Solution<Real> solve(Progress& progress) && {
    std::vector<Real> y(r_.x.size());
    for (Index first = 0; first < r_.T; first += kBlock) {
      const Index count = std::min(kBlock, r_.T - first);
      vectorised<Real>([&] {
        for (Index i = 0; i < count; ++i) prepare(first + i, tokens_[i]);
        for (Index k = 0; k < r_.N / 2; ++k) {
          for (Index t = first; t < first + count; ++t)
            advance(k, t, tokens_[t - first], &y[t * r_.R * r_.P]);
        }
      });
      progress.advance(count);
    }
    return {std::move(y), std::move(h_), std::move(turn_)};
  }

 private:
  // Pairs do not mix, so each goes through so many tokens in a row, and stays in the first cache.
  static constexpr Index kBlock = 16;

  struct Token {
    Real alpha, beta, gamma;
    std::vector<Real> cosine, sine;
  };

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

  void prepare(Index t, Token& token) {
    token.alpha = Math<Real>::exp(r_.adt[t]);
    token.beta = r_.one_minus_lam[t] * r_.dt[t] * token.alpha;
    token.gamma = r_.lam[t] * r_.dt[t];
    rotations(r_.phi.data() + t * r_.S, token.sine.data(), token.cosine.data(), turn_.data());
  }

  // Takes pair k over token t.
  void advance(Index k, Index t, const Token& token, Real* y) {
    const Row h = pair(h_, k), write = pair(write_, k);
    h.blend(token.alpha, token.beta, write);
    if (k < r_.S) h.multiply(token.cosine[k], token.sine[k]);

    for (Index rank = 0; rank < r_.R; ++rank) {
      const Real *b = &r_.B[(t * r_.R + rank) * r_.N + 2 * k], *x = &r_.x[(t * r_.R + rank) * r_.P];
      rank == 0 ? write.assign(b[0], b[1], x) : write.add(b[0], b[1], x);
    }
    h.add(token.gamma, write);

    for (Index rank = 0; rank < r_.R; ++rank) {
      const Real* c = &r_.C[(t * r_.R + rank) * r_.N + 2 * k];
      h.project(c[0], c[1], y + rank * r_.P);
    }
  }

  const Recurrence<Real>& r_;
  std::vector<Real> h_, write_;
  std::vector<Token> tokens_;
  std::vector<Real> turn_;
};

}  // namespace mambacheck::reference
