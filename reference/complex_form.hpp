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
        const Index wide = strips<kWidest>(0, first, count, y.data());
        strips<1>(strips<4>(wide, first, count, y.data()), first, count, y.data());
      });
      progress.advance(count);
    }
    return {std::move(y), std::move(h_), std::move(turn_)};
  }

 private:
  // Entries of the state do not mix, so a strip of them goes through so many tokens in registers.
  static constexpr Index kBlock = 16;
  static constexpr int kWidest = std::is_trivially_copyable_v<Real> ? 16 : 64;

  struct Token {
    Real alpha, beta, gamma;
    std::vector<Real> cosine, sine;
  };

  // A few complex numbers. The operations work in place, as a temporary costs MPFR an allocation.
  template <int kWidth>
  struct Strip {
    Real re[kWidth], im[kWidth];

    // = a * this + b * other
    void blend(const Real a, const Real b, const Strip& other) {
      each([&](int p) { re[p] *= a, im[p] *= a; });
      add(b, other);
    }
    // += a * other
    void add(const Real& a, const Strip& other) {
      add_real(re, a, other.re);
      add_real(im, a, other.im);
    }
    // = (a + ib) * x
    void assign(const Real a, const Real b, const Real* x) {
      each([&](int p) { re[p] = a * x[p], im[p] = b * x[p]; });
    }
    // += (a + ib) * x
    void add(const Real& a, const Real& b, const Real* x) {
      add_real(re, a, x);
      add_real(im, b, x);
    }
    // *= a + ib
    void multiply(const Real a, const Real b) {
      Real from_re, from_im;
      each([&](int p) {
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

    // From and to one pair of rows of a matrix [N,P].
    void load(const Real* from, Index P) {
      each([&](int p) { re[p] = from[p], im[p] = from[P + p]; });
    }
    void store(Real* to, Index P) const {
      each([&](int p) { to[p] = re[p], to[P + p] = im[p]; });
    }

    // Unrolled only so far that it is vectorised first.
    template <class Body>
    static void each(const Body& body) {
#pragma GCC ivdep
#pragma GCC unroll 4
      for (int p = 0; p < kWidth; ++p) body(p);
    }
    static void add_real(Real* to, const Real a, const Real* from) {
      Real term;
      each([&](int p) { term = a * from[p], to[p] += term; });
    }
  };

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

  // Takes as many strips of this width as fit through the tokens, and returns the next channel.
  template <int kWidth>
  Index strips(Index p, Index first, Index count, Real* y) {
    for (; p + kWidth <= r_.P; p += kWidth) {
      Strip<kWidth> h, write;
      for (Index k = 0; k < r_.N / 2; ++k) {
        const Index at = 2 * k * r_.P + p;
        h.load(&h_[at], r_.P), write.load(&write_[at], r_.P);
        for (Index t = first; t < first + count; ++t) {
          const Token& token = tokens_[t - first];
          h.blend(token.alpha, token.beta, write);
          if (k < r_.S) h.multiply(token.cosine[k], token.sine[k]);

          const Real *b = &r_.B[t * r_.R * r_.N + 2 * k], *x = &r_.x[t * r_.R * r_.P + p];
          write.assign(b[0], b[1], x);
          for (Index rank = 1; rank < r_.R; ++rank)
            write.add(b[rank * r_.N], b[rank * r_.N + 1], x + rank * r_.P);
          h.add(token.gamma, write);

          for (Index row = t * r_.R; row < (t + 1) * r_.R; ++row)
            h.project(r_.C[row * r_.N + 2 * k], r_.C[row * r_.N + 2 * k + 1], y + row * r_.P + p);
        }
        h.store(&h_[at], r_.P), write.store(&write_[at], r_.P);
      }
    }
    return p;
  }

  const Recurrence<Real>& r_;
  std::vector<Real> h_, write_;
  std::vector<Token> tokens_;
  std::vector<Real> turn_;
};

}  // namespace mambacheck::reference
