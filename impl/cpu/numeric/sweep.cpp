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

template <int Taps, int Rows, class Real>
void sweep_rows_from(Index first, const Token<Real>& token, const Matrix<Real>& before,
                     const Matrix<Real>& after, Real* y) {
  const Real *B = token.B[0], *later_B = token.B[Taps - 1], *C = token.C, decay = token.decay;
  // A decoder's states come from memory, and the hardware does not foresee interleaved rows.
  constexpr Index kAhead = 4096 / sizeof(Real);
  const Index vectors = before.columns / kLanes<Real>;
  const Index from_stride = before.stride, to_stride = after.stride;
  for (; first + Rows <= before.rows; first += Rows) {
    const Real* from = before[first];
    Real* to = after[first];
    Real x[Rows], later_x[Rows];
    Pack<Real> sums[Rows] = {};
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      x[i] = token.x[0][first + i];
      later_x[i] = token.x[Taps - 1][first + i];
    }
    for (Index j = 0; j < vectors; ++j) {
      const Pack<Real> b = load(B, j), later_b = load(later_B, j), c = load(C, j);
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        Pack<Real> write = x[i] * b;
        if constexpr (Taps == 2) write += later_x[i] * later_b;
        __builtin_prefetch(from + i * from_stride + j * kLanes<Real> + kAhead, 0, 2);
        __builtin_prefetch(to + i * to_stride + j * kLanes<Real> + kAhead, 0, 2);
        const Pack<Real> next = decay * load(from + i * from_stride, j) + write;
        store(next, to + i * to_stride, j);
        sums[i] += c * next;
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) y[first + i] = sum_of_lanes<Real>(sums[i]);
    for (Index n = vectors * kLanes<Real>; n < before.columns; ++n) {
#pragma GCC unroll 4
      for (int i = 0; i < Rows; ++i) {
        Real write = x[i] * B[n];
        if constexpr (Taps == 2) write += later_x[i] * later_B[n];
        const Real next = decay * from[i * from_stride + n] + write;
        to[i * to_stride + n] = next;
        y[first + i] += C[n] * next;
      }
    }
  }
  if constexpr (Rows > 1) sweep_rows_from<Taps, 1>(first, token, before, after, y);
}

}  // namespace

template <class Real>
void sweep_transposed(const Token<Real>& token, Matrix<Real> before, Matrix<Real> after, Real* y) {
  token.B.rows == 1 ? sweep_rows_from<1, 4>(0, token, before, after, y)
                    : sweep_rows_from<2, 4>(0, token, before, after, y);
}

template <class Real>
void sweep(const Token<Real>& token, Matrix<Real> h, Real* y) {
  token.B.rows == 1 ? sweep_from<1, 4>(0, token, h, y) : sweep_from<2, 4>(0, token, h, y);
}

template void sweep_transposed(const Token<float>&, Matrix<float>, Matrix<float>, float*);
template void sweep_transposed(const Token<double>&, Matrix<double>, Matrix<double>, double*);
template void sweep(const Token<float>&, Matrix<float>, float*);
template void sweep(const Token<double>&, Matrix<double>, double*);

}  // namespace mambacheck::impl::cpu
