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
        Index p = 0;
        if constexpr (std::is_same_v<Real, double>) {
          for (; p + kStrip <= r_.P; p += kStrip) {
            // With the rank a constant, its loops are gone.
            r_.R == 1 ? advance_strip(p, first, count, 1, y.data())
                      : advance_strip(p, first, count, r_.R, y.data());
          }
        }
        if (p < r_.P) advance_rest(p, first, count, y.data());
      });
      progress.advance(count);
    }
    return {std::move(y), std::move(h_), std::move(turn_)};
  }

 private:
  // Pairs do not mix, so each goes through so many tokens in a row, and stays in the first cache.
  static constexpr Index kBlock = 32;
  // So many channels of a pair of doubles fit the registers.
  static constexpr Index kStrip = 16;

  struct Token {
    Real alpha, beta, gamma;
    std::vector<Real> cosine, sine;
  };

  // Some complex numbers. The operations work in place, as a temporary costs MPFR an allocation.
  struct Row {
    Real* re;
    Real* im;
    Index size;

    void assign(const Row& other) const {
      each([&](Index p) { re[p] = other.re[p], im[p] = other.im[p]; });
    }
    // = a * this + b * other
    void blend(const Real a, const Real b, const Row& other) const {
      Real term;
      each([&](Index p) {
        term = b * other.re[p], re[p] *= a, re[p] += term;
        term = b * other.im[p], im[p] *= a, im[p] += term;
      });
    }
    // += a * other
    void add(const Real& a, const Row& other) const {
      add_real(re, a, other.re);
      add_real(im, a, other.im);
    }
    // = (a + ib) * x
    void assign(const Real a, const Real b, const Real* x) const {
      each([&](Index p) { re[p] = a * x[p], im[p] = b * x[p]; });
    }
    // += (a + ib) * x
    void add(const Real& a, const Real& b, const Real* x) const {
      add_real(re, a, x);
      add_real(im, b, x);
    }
    // *= a + ib
    void multiply(const Real a, const Real b) const {
      Real from_re, from_im;
      each([&](Index p) {
        from_re = b * re[p], from_im = b * im[p];
        re[p] *= a, im[p] *= a;
        re[p] -= from_im, im[p] += from_re;
      });
    }
    // y += Re(conj(a + ib) * this)
    void project(const Real& a, const Real& b, Real* y) const {
      add_real(y, a, re);
      add_real(y, b, im);
    }

    // A strip is unrolled only so far that it is vectorised first.
    template <class Body>
    void each(const Body& body) const {
#pragma GCC ivdep
#pragma GCC unroll 4
      for (Index p = 0; p < size; ++p) body(p);
    }
    void add_real(Real* to, const Real a, const Real* from) const {
      Real term;
      each([&](Index p) { term = a * from[p], to[p] += term; });
    }
  };

  Row pair(std::vector<Real>& matrix, Index k, Index p, Index size) const {
    return {&matrix[2 * k * r_.P + p], &matrix[(2 * k + 1) * r_.P + p], size};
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

  // Both take the channels from p on over some tokens. A narrower strip would be unrolled whole,
  // and GCC 12 would then vectorise the loops over ranks, with loads past the end of C.
  void advance_strip(Index p, Index first, Index count, Index R, Real* y) {
    Real parts[4][kStrip];
    const Row h{parts[0], parts[1], kStrip}, write{parts[2], parts[3], kStrip};
    for (Index k = 0; k < r_.N / 2; ++k) {
      const Row stored_h = pair(h_, k, p, kStrip), stored_write = pair(write_, k, p, kStrip);
      h.assign(stored_h), write.assign(stored_write);
      for (Index i = 0; i < count; ++i) advance(h, write, k, p, first + i, R, tokens_[i], y);
      stored_h.assign(h), stored_write.assign(write);
    }
  }

  void advance_rest(Index p, Index first, Index count, Real* y) {
    for (Index k = 0; k < r_.N / 2; ++k) {
      const Row h = pair(h_, k, p, r_.P - p), write = pair(write_, k, p, r_.P - p);
      for (Index i = 0; i < count; ++i) advance(h, write, k, p, first + i, r_.R, tokens_[i], y);
    }
  }

  // Takes some channels of pair k over token t.
  void advance(const Row& h, const Row& write, Index k, Index p, Index t, Index R,
               const Token& token, Real* y) const {
    h.blend(token.alpha, token.beta, write);
    if (k < r_.S) h.multiply(token.cosine[k], token.sine[k]);

    const Real *b = &r_.B[t * R * r_.N + 2 * k], *x = &r_.x[t * R * r_.P + p];
    write.assign(b[0], b[1], x);
    for (Index rank = 1; rank < R; ++rank)
      write.add(b[rank * r_.N], b[rank * r_.N + 1], x + rank * r_.P);
    h.add(token.gamma, write);

    for (Index row = t * R; row < (t + 1) * R; ++row)
      h.project(r_.C[row * r_.N + 2 * k], r_.C[row * r_.N + 2 * k + 1], y + row * r_.P + p);
  }

  const Recurrence<Real>& r_;
  std::vector<Real> h_, write_;
  std::vector<Token> tokens_;
  std::vector<Real> turn_;
};

}  // namespace mambacheck::reference
