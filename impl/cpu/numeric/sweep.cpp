#include "cpu/numeric/sweep.hpp"

#include "cpu/numeric/pack.hpp"

namespace mambacheck::impl::cpu {
namespace {

// What the widest strips leave over goes to narrower ones. The token is a copy, which no store can
// alias.
template <int Taps, int Vectors, class Real>
void sweep_from(Index first, const Token<Real> token, Matrix<Real> h, Real* y) {
  for (; first + Vectors <= divide_up(h.columns, kLanes<Real>); first += Vectors) {
    Pack<Real> x[Vectors], later_x[Vectors], sums[Vectors] = {};
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      x[j] = load(token.x[0], first + j);
      later_x[j] = load(token.x[Taps - 1], first + j);
    }
    for (Index n = 0; n < h.rows; ++n) {
      const Real b = token.B[0][n], later_b = token.B[Taps - 1][n], c = token.C[n];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        Pack<Real> write = b * x[j];
        if constexpr (Taps == 2) write += later_b * later_x[j];
        const Pack<Real> next = token.decay * load(h[n], first + j) + write;
        store(next, h[n], first + j);
        sums[j] += c * next;
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) store(sums[j], y, first + j);
  }
  if constexpr (Vectors > 1) sweep_from<Taps, Vectors / 2>(first, token, h, y);
}

}  // namespace

template <class Real>
void sweep(const Token<Real>& token, Matrix<Real> h, Real* y) {
  token.B.rows == 1 ? sweep_from<1, 4>(0, token, h, y) : sweep_from<2, 4>(0, token, h, y);
}

template void sweep(const Token<float>&, Matrix<float>, float*);
template void sweep(const Token<double>&, Matrix<double>, double*);

}  // namespace mambacheck::impl::cpu
