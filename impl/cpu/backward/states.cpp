#include "cpu/backward/states.hpp"

#include "cpu/numeric/dots.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"

namespace mambacheck::impl::cpu {
namespace {

// Of two matrices of one shape, as vectors.
template <class Real>
[[gnu::noinline]] double inner_product(Matrix<Real> a, Matrix<Real> b) {
  double sum = 0;
  for (Index i = 0; i < a.rows; ++i) sum += dot(a[i], b[i], a.columns);
  return sum;
}

}  // namespace

template <class Real>
ReverseStates<Real>::ReverseStates(const Scan& scan)
    : StateTransfer<Real>(scan),
      keys_(scan.R, scan.N),
      values_(scan.R, scan.P),
      dvalues_(scan.R, scan.P),
      v_(2, scan.P),
      matrix_(scan.dense ? scan.N : 0, scan.P) {}

template <class Real>
void ReverseStates<Real>::read_final(Pass<Real>& pass, const Slices& given, Matrix<Real> h) {
  read(given.h, pass.dh);
  read(given.angle, pass.dangle);
  if (!pass.scan.dense || given.h.data == nullptr) return;
  // A dense state was turned out of the last frame.
  this->turn(pass.head.angle.data, 1, pass.dh);
  for (Index k = 0; k < pass.scan.S; ++k) {
    pass.dangle.data[k] = inner_product(h.row_range(2 * k + 1, 1), pass.dh.row_range(2 * k, 1)) -
                          inner_product(h.row_range(2 * k, 1), pass.dh.row_range(2 * k + 1, 1));
  }
}

template <class Real>
void ReverseStates<Real>::add_last_key(Pass<Real>& pass, const Slices& given) {
  if (given.k.data == nullptr) return;
  const Matrix<Real> dB = pass.chunk.rows_of(pass.dB, pass.chunk.tokens() - 1);
  read(given.k, keys_);
  add_rows(dB, keys_, dB);
}

template <class Real>
void ReverseStates<Real>::add_last_write(Pass<Real>& pass, const Slices& given) {
  if (given.write.data == nullptr) return;
  const Chunk<Real>& chunk = pass.chunk;
  const Index last = chunk.tokens() - 1;
  const Matrix<Real> dB = chunk.rows_of(pass.dB, last), dx = chunk.rows_of(pass.dx, last);
  const Real one = 1;
  read(given.write, matrix_);
  chunk.last_unturned_B(pass.head, keys_);
  multiply(plain(keys_), matrix_, dx, {dx, &one});
  dot_rows(chunk.rows_of(chunk.x, last), matrix_, keys_);
  add_rows(dB, keys_, dB);
}

template <class Real>
double ReverseStates<Real>::write_initial(Pass<Real>& pass, const Slices& state,
                                          const Slices& wanted) {
  write(pass.dh, wanted.h);
  write(pass.dangle, wanted.angle);
  if (state.k.data != nullptr) return write_previous_token(pass, state, wanted);
  if (state.write.data == nullptr) return 0;
  scale_rows(pass.dh, pass.chunk.tap()[0], matrix_);
  write(matrix_, wanted.write);
  read(state.write, matrix_);
  return inner_product(matrix_, pass.dh);
}

template <class Real>
double ReverseStates<Real>::write_previous_token(Pass<Real>& pass, const Slices& state,
                                                 const Slices& wanted) {
  const Real tap = pass.chunk.tap()[0];
  read(state.k, keys_);
  read(state.v, v_.row_range(0, 1));
  pass.head.spread_over_ranks(v_.row_range(0, 1), values_);
  multiply(plain(keys_), pass.dh, dvalues_);
  dot_rows(values_, pass.dh, keys_);
  scale_rows(keys_, tap, keys_);
  write(keys_, wanted.k);

  const Real* v = v_[0];
  Real* dv = v_[1];
  set_zero(v_.row_range(1, 1));
  for (Index r = 0; r < pass.scan.R; ++r) {
    const Real *dx = dvalues_[r], *mimo_x = pass.head.mimo_x[r];
    Real* dmimo_x = pass.sums.mimo_x[r];
    for_padded<Real>(pass.scan.P, [=](Index p) {
      dv[p] += tap * dx[p] * mimo_x[p];
      dmimo_x[p] += tap * dx[p] * v[p];
    });
  }
  write(v_.row_range(1, 1), wanted.v);
  return inner_product(values_, dvalues_);
}

template class ReverseStates<float>;
template class ReverseStates<double>;

}  // namespace mambacheck::impl::cpu
