#include "cpu/scan/state.hpp"

#include <cmath>
#include <numbers>

#include "cpu/numeric/functions.hpp"
#include "cpu/numeric/rows.hpp"
#include "cpu/numeric/tiles.hpp"
#include "cpu/runtime/transfer.hpp"
#include "cpu/scan/phase.hpp"

namespace mambacheck::impl::cpu {

template <class Real>
void read_angle(StateRef from, Head<Real>& head) {
  read(Slices(from, head.index).angle, head.angle);
  for (double& angle : std::span(head.angle.data, head.angle.columns)) {
    if (std::abs(angle) > std::numbers::pi) angle = wrap_exactly(angle);
  }
}

template <class Real>
void read_previous_token(StateRef from, const Head<Real>& head, Real weight, Matrix<Real> B,
                         Matrix<Real> x) {
  const Slices state(from, head.index);
  read(state.k, B);
  head.spread_over_ranks(view_or_read(state.v, x.row_range(0, 1)), x);
  scale_rows(x, weight, x);
}

template <class Real>
void write_last_token(const Chunk<Real>& chunk, const Head<Real>& head, StateRef to) {
  const Slices state(to, head.index);
  if (state.k.data == nullptr) return;
  write(head.angle, state.angle);
  write(chunk.rows_of(chunk.B, chunk.tokens() - 1), state.k);
  write(chunk.last_v(), state.v);
}

void copy_state(const Scan& scan, Index head, StateRef from, StateRef to) {
  const auto copy = [&](Slice Slices::*member, Index rows, Index columns) {
    const Slice target = Slices(to, head).*member;
    if (target.data == nullptr) return;
    const Buffer<double> values(rows, columns);
    read(Slices(from, head).*member, values);
    write(values, target);
  };
  copy(&Slices::h, scan.N, scan.P);
  copy(&Slices::write, scan.N, scan.P);
  copy(&Slices::angle, 1, scan.S);
  copy(&Slices::k, scan.R, scan.N);
  copy(&Slices::v, 1, scan.P);
}

template <class Real>
StateTransfer<Real>::StateTransfer(const Scan& scan)
    : scan_(scan),
      B_(scan.R, scan.N),
      x_(scan.R, scan.P),
      write_(scan.dense ? scan.N : 0, scan.P),
      turns_(scan.dense ? 2 : 0, scan.S) {}

template <class Real>
void StateTransfer<Real>::read_h(StateRef from, Real tap, Head<Real>& head) {
  const Slices state(from, head.index);
  read(state.h, head.h);
  if (state.write.data != nullptr) {
    const Matrix<Real> write = view_or_read(state.write, write_);
    for (Index n = 0; n < scan_.N; ++n) {
      const Real* terms = write[n];
      Real* row = head.h[n];
      for_padded<Real>(scan_.P, [=](Index p) { row[p] += tap * terms[p]; });
    }
  } else if (state.k.data != nullptr) {
    read_previous_token(from, head, tap, B_, x_);
    const Real one = 1;
    multiply(transposed(B_), x_, head.h, {head.h, &one});
  }
}

// In f64: stepping does this at every token, where the rounding of an f32 cosine and sine would
// pile up.
template <class Real>
void StateTransfer<Real>::turn(const double* angle, double sign, Matrix<Real> h) {
  double* cosines = turns_[0];
  double* sines = turns_[1];
  for_padded<double>(scan_.S, [=](Index k) { cos_and_sin(angle[k], cosines[k], sines[k]); });
  for (Index k = 0; k < scan_.S; ++k) {
    const double cos = cosines[k], sin = sign * sines[k];
    Real* first = h[2 * k];
    Real* second = h[2 * k + 1];
    for_padded<Real>(scan_.P, [=](Index p) {
      const double a = first[p], b = second[p];
      first[p] = static_cast<Real>(a * cos - b * sin);
      second[p] = static_cast<Real>(b * cos + a * sin);
    });
  }
}

template <class Real>
void StateTransfer<Real>::write_h(const Chunk<Real>& chunk, Head<Real>& head, StateRef to) {
  const Slices state(to, head.index);
  if (scan_.dense && state.h.data != nullptr) turn(head.angle.data, -1, head.h);
  write(head.h, state.h);
  if (state.write.data != nullptr) {
    chunk.last_unturned_B(head, B_);
    multiply(transposed(B_), chunk.rows_of(chunk.x, chunk.tokens() - 1), write_);
    write(write_, state.write);
  }
}

template void read_angle(StateRef, Head<float>&);
template void read_angle(StateRef, Head<double>&);
template void read_previous_token(StateRef, const Head<float>&, float, Matrix<float>,
                                  Matrix<float>);
template void read_previous_token(StateRef, const Head<double>&, double, Matrix<double>,
                                  Matrix<double>);
template void write_last_token(const Chunk<float>&, const Head<float>&, StateRef);
template void write_last_token(const Chunk<double>&, const Head<double>&, StateRef);
template class StateTransfer<float>;
template class StateTransfer<double>;

}  // namespace mambacheck::impl::cpu
